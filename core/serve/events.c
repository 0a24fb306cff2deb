#include "core/serve/internal.h"

#include "core/tree/path.h"
#include "core/txn/write_op.h"

struct firing {
    enum watch_event event;
    struct slice path;
    struct slice acl;
    int64_t zxid;
    struct shared_bytes *encoded; /* made for the first watcher, and shared with the rest */
};

static void tell(void *context, struct watcher *watcher)
{
    struct firing *firing = context;
    struct client_conn *client = CONTAINER_OF(watcher, struct client_conn, watcher);
    if (!reply_has_room(client) || !access_granted(&client->shard->settings->access, firing->acl,
                                                   PERM_READ, client_conn_identities(client)))
        return;
    if (firing->encoded == NULL) {
        struct buffer bytes = {0};
        put_event(&bytes, firing->event, firing->path, firing->zxid);
        firing->encoded = shared_bytes_of(&bytes);
    }
    output_share(&client->output, firing->encoded);
    count_event(client);
    if (output_unsent_bytes(&client->output) >= PACER_MOST_HELD_BYTES)
        client_conn_set_ready(client);
    else
        event_pacer_join(&client->shard->pacer, &client->in_pacer, client->shard->now_us);
}

static void fire(struct shard *shard, enum watch_event event, struct slice path, struct slice acl)
{
    struct firing firing = {.event = event, .path = path, .acl = acl, .zxid = shard->zxid};
    watch_fire(&shard->watches, event, path, tell, &firing);
    event_pacer_note_event(&shard->pacer, path, firing.encoded != NULL);
    shared_bytes_release(firing.encoded);
}

void events_fire(struct shard *shard, const struct applied_entry *entry)
{
    for (size_t i = 0; i < entry->op_count; i++) {
        const struct op_outcome *op = &entry->ops[i];
        enum watch_event event = opcode_info_of(op->type)->event;
        if (event == 0)
            continue;
        if (shard->index == 0)
            statistics_count_access(&shard->statistics, op->path,
                                    event == WATCH_EVENT_DELETED ? 0 : (size_t)op->stat.data_bytes,
                                    true);
        if (shard->watches.watches.count == 0 && shard->pacer.size == 0)
            continue;
        fire(shard, event, op->path, op->acl);
        if (opcode_changes_parent(op->type))
            fire(shard, WATCH_EVENT_CHILDREN_CHANGED, path_as_shown(path_parent(op->path)),
                 op->parent_acl);
    }
}

void shard_release_events(struct shard *shard)
{
    struct event_pacer *pacer = &shard->pacer;
    if (pacer->size == 0)
        return;
    size_t requesters = 0;
    LIST_EACH (link, &shard->ready_list)
        requesters++;
    for (size_t left = event_pacer_share(pacer, shard->now_us, requesters); left > 0; left--) {
        struct list *first = pacer->clients.next;
        event_pacer_leave(pacer, first);
        client_conn_set_ready(CONTAINER_OF(first, struct client_conn, in_pacer));
    }
}
