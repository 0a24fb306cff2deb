#include "core/serve/internal.h"

enum {
    WORK_PER_ENTRY = 2
};

static void set_limits(struct shard *shard, bool may_have_zookeeper)
{
    const struct settings *s = shard->settings;
    shard->max_frame_bytes =
        may_have_zookeeper ? s->zookeeper_limits.max_frame_bytes : s->client.max_frame_bytes;
    shard->max_txn_bytes =
        may_have_zookeeper ? s->zookeeper_limits.max_txn_bytes : s->prepare.max_txn_bytes;
}

void shard_init(struct shard *shard, const struct settings *settings, const struct shard_host *host,
                struct budgets *budgets, unsigned index, unsigned shard_count)
{
    memset(shard, 0, sizeof *shard);
    shard->settings = settings;
    shard->host = host;
    shard->index = (uint16_t)index;
    shard->touch_round = 1;
    shares_init(shard, budgets, shard_count);
    set_limits(shard, false);
    list_init(&shard->ready_list);
    event_pacer_init(&shard->pacer);
    list_init(&shard->starved);
    list_init(&shard->held_up);
    list_init(&shard->held);
    list_init(&shard->held_handshakes);
    list_init(&shard->clients);
    list_init(&shard->costly_reads);
    list_init(&shard->list_batches.by_age);
    list_init(&shard->large_frames);
    list_init(&shard->senders);
    list_init(&shard->walks);
    list_init(&shard->awaiting_entries);
    list_init(&shard->replies.by_use);
    budget_account_init(&shard->output_account, &budgets->output, shard_count);
    budget_account_init(&shard->request_account, &budgets->requests, shard_count);
}

void shard_free(struct shard *shard)
{
    list_batches_free(&shard->list_batches);
    prefetched_alloc_free(&shard->request_memory);
    ASSERT(shard->tree == NULL && shard->sessions.count == 0 && shard->submitted == 0);
    ASSERT(shard->output_account.used_bytes == 0 && shard->request_account.used_bytes == 0);
    for (size_t i = 0; i < EVENT_LOGS; i++)
        event_log_free(&shard->event_logs[i]);
    table_free(&shard->sessions);
    table_free(&shard->shares.by_address);
    buffer_free(&shard->touches);
    watch_table_free(&shard->watches);
    sampler_free(&shard->sampler);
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
        long_reads_cancel(shard);
        reply_cache_empty(&shard->replies);
        if (shard->reader != NULL) {
            tree_reader_leave(shard->reader);
            tree_reader_close(shard->reader);
        }
        shard->reader = entry->tree != NULL ? tree_reader_open(entry->tree) : NULL;
        if (shard->reader != NULL)
            tree_reader_enter(shard->reader);
    }
    shard->mode = entry->mode;
    shard->tree = entry->tree;
    move_view(shard, &entry->position);
}

/* False if it has to go on in another turn. */
static bool take_transaction(struct shard *shard, const struct applied_entry *entry,
                             struct request *own)
{
    /* First, so that a session that has expired does not hear of its own nodes going. */
    if (entry->type == OP_CLOSE_SESSION) {
        struct client_conn *client = shard_find_session(shard, entry->session);
        if (client != NULL && (own == NULL || own->client != client)) {
            client->drops_output = true;
            client_conn_close(client, CONN_CLOSING);
        }
    }
    shard->pacer.written_us = shard->now_us;
    if (!events_fire(shard, entry))
        return false;
    move_view(shard, &entry->position);
    return true;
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

bool shard_take_entry(struct shard *shard, const struct stream_entry *entry)
{
    struct request *own = entry->shard == shard->index ? entry->own : NULL;
    /* Requests that wait for entries can only be served between two transactions. */
    bool was_half_taken = shard->ops_fired > 0;
    if (entry->kind == ENTRY_APPLIED && !take_transaction(shard, &entry->applied, own))
        return false;
    if (entry->kind == ENTRY_SERVE)
        change_service(shard, &entry->serve);
    else if (entry->kind == ENTRY_SESSION_TAKEN)
        close_superseded(shard, &entry->taken);
    else if (entry->kind == ENTRY_SESSION_MOVED)
        note_moved(shard, &entry->moved);
    else if (entry->kind == ENTRY_LIMITS)
        set_limits(shard, entry->limits.may_have_zookeeper);
    if (own != NULL)
        queue_complete(own, entry);
    shard->entries_taken++;
    shard->work += WORK_PER_ENTRY;
    return !was_half_taken && shard->work < shard->work_limit;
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
