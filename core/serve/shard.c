#include "core/serve/internal.h"

static void set_limits(struct shard *shard, bool may_have_zookeeper)
{
    const struct settings *s = shard->settings;
    shard->max_frame_bytes =
        may_have_zookeeper ? s->zookeeper_limits.max_frame_bytes : s->client.max_frame_bytes;
    shard->max_txn_bytes =
        may_have_zookeeper ? s->zookeeper_limits.max_txn_bytes : s->prepare.max_txn_bytes;
}

void shard_init(struct shard *shard, const struct settings *settings, const struct shard_host *host,
                unsigned index, unsigned shard_count)
{
    int32_t limit = settings->client.outstanding_limit;
    memset(shard, 0, sizeof *shard);
    shard->settings = settings;
    shard->host = host;
    shard->index = (uint16_t)index;
    shard->touch_round = 1;
    shard->fair_share = limit > 0 ? (size_t)limit / shard_count : 0;
    set_limits(shard, false);
    list_init(&shard->ready_list);
    event_pacer_init(&shard->pacer);
    list_init(&shard->starved);
    list_init(&shard->held_up);
    list_init(&shard->held);
    list_init(&shard->held_handshakes);
    list_init(&shard->children.by_use);
}

void shard_free(struct shard *shard)
{
    ASSERT(shard->tree == NULL && shard->sessions.count == 0 && shard->submitted == 0);
    table_free(&shard->sessions);
    table_free(&shard->shares.by_address);
    buffer_free(&shard->touches);
    watch_table_free(&shard->watches);
}

void shard_begin_turn(struct shard *shard, int64_t now_us)
{
    shard->now_us = now_us;
    if (shard->reader != NULL)
        tree_reader_enter(shard->reader);
}

void shard_end_turn(struct shard *shard)
{
    if (shard->reader != NULL)
        tree_reader_leave(shard->reader);
}

struct client_conn *shard_find_session(const struct shard *shard, int64_t session)
{
    struct table_link *link = table_find(&shard->sessions, hash_number((uint64_t)session));
    return link != NULL ? CONTAINER_OF(link, struct client_conn, by_session) : NULL;
}

static void close_every_session(struct shard *shard)
{
    /* From the top, since a shrinking table merges its buckets downwards. */
    for (size_t i = shard->sessions.bucket_count; i-- > 0;) {
        while (i < shard->sessions.bucket_count && shard->sessions.buckets[i] != NULL)
            client_conn_close(
                CONTAINER_OF(shard->sessions.buckets[i], struct client_conn, by_session),
                CONN_CLOSING);
    }
    ASSERT(shard->sessions.count == 0);
}

static void move_view(struct shard *shard, const struct tree_position *position)
{
    shard->view = position->view;
    shard->zxid = position->zxid;
    shard->node_count = position->node_count;
}

static void change_service(struct shard *shard, const struct serve_entry *entry)
{
    if (!modes_share_connections(entry->mode, shard->mode) || entry->tree != shard->tree)
        close_every_session(shard);
    if (entry->tree != shard->tree) {
        shard_end_turn(shard);
        if (shard->reader != NULL)
            tree_reader_close(shard->reader);
        shard->reader = entry->tree != NULL ? tree_reader_open(entry->tree) : NULL;
        child_cache_empty(&shard->children);
        shard_begin_turn(shard, shard->now_us);
    }
    shard->mode = entry->mode;
    shard->tree = entry->tree;
    move_view(shard, &entry->position);
}

static void take_transaction(struct shard *shard, const struct applied_entry *entry,
                             struct request *own)
{
    move_view(shard, &entry->position);
    /* First, so that a session that has expired does not hear of its own nodes going. */
    if (entry->type == OP_CLOSE_SESSION) {
        struct client_conn *client = shard_find_session(shard, entry->session);
        if (client != NULL && (own == NULL || own->client != client)) {
            client->drops_output = true;
            client_conn_close(client, CONN_CLOSING);
        }
    }
    events_fire(shard, entry);
    shard->pacer.written_us = shard->now_us;
}

static void close_superseded(struct shard *shard, const struct session_taken_entry *entry)
{
    struct client_conn *client = shard_find_session(shard, entry->session);
    if (client != NULL && client->generation != entry->generation)
        client_conn_close(client, CONN_CLOSING);
}

static void note_moved(struct shard *shard, const struct session_moved_entry *entry)
{
    struct client_conn *client = shard_find_session(shard, entry->session);
    if (client != NULL)
        client->moved = true;
}

void shard_take_entry(struct shard *shard, const struct stream_entry *entry)
{
    struct request *own = entry->shard == shard->index ? entry->own : NULL;
    if (entry->kind == ENTRY_APPLIED)
        take_transaction(shard, &entry->applied, own);
    else if (entry->kind == ENTRY_SERVE)
        change_service(shard, &entry->serve);
    else if (entry->kind == ENTRY_SESSION_TAKEN)
        close_superseded(shard, &entry->taken);
    else if (entry->kind == ENTRY_SESSION_MOVED)
        note_moved(shard, &entry->moved);
    else if (entry->kind == ENTRY_LIMITS)
        set_limits(shard, entry->limits.may_have_zookeeper);
    if (own != NULL)
        queue_complete(own, entry);
}

struct buffer shard_take_touches(struct shard *shard)
{
    struct buffer touches = shard->touches;
    shard->touches = (struct buffer){0};
    shard->touch_round++;
    return touches;
}

void shard_touch_held_up(struct shard *shard)
{
    LIST_EACH (link, &shard->held_up)
        client_conn_touch(CONTAINER_OF(link, struct client_conn, held_up));
}
