#include "core/serve/internal.h"

#include "core/tree/path.h"
#include "core/txn/write_op.h"

enum {
    MOST_RELEASED_PER_TURN = 512
};

struct firing {
    enum watch_event event;
    struct slice path;
    struct slice acl;
    int64_t zxid;
    struct event_log *log; /* that has it, once there is a first watcher */
};

static void count_towards_lag(struct client_conn *client)
{
    struct lag_state *lag = &client->shard->lag;
    client->lag_events = client->lag_period == lag->period ? client->lag_events + 1 : 1;
    client->lag_period = lag->period;
    lag->events++;
}

static void tell(void *context, struct watcher *watcher)
{
    struct firing *firing = context;
    struct client_conn *client = CONTAINER_OF(watcher, struct client_conn, watcher);
    struct shard *shard = client->shard;
    shard->work++;
    if (!reply_has_room(client) || !access_granted(&shard->settings->access, firing->acl, PERM_READ,
                                                   client_conn_identities(client)))
        return;
    if (firing->log == NULL) {
        /* Events for the same watchers then follow one another in the same log. */
        firing->log = &shard->event_logs[hash_number(client->generation) % EVENT_LOGS];
        put_event(&firing->log->encoded, firing->event, firing->path, firing->zxid);
        event_log_append(firing->log, &shard->output_account);
    }
    size_t memory_bytes = output_own_memory_bytes(&client->output);
    event_log_share(firing->log, &client->event_run, &client->output);
    if (output_own_memory_bytes(&client->output) != memory_bytes)
        client_conn_charge_output(client);
    count_event(client, firing->log->last_bytes);
    count_towards_lag(client);
    if (output_unsent_bytes(&client->output) >= PACER_MOST_HELD_BYTES) {
        event_pacer_leave(&shard->pacer, &client->in_pacer);
        turn_send_later(client);
    } else {
        event_pacer_join(&shard->pacer, &client->in_pacer, shard->now_us);
    }
}

static void fire(struct shard *shard, enum watch_event event, struct slice path, struct slice acl,
                 int64_t zxid)
{
    struct firing firing = {.event = event, .path = path, .acl = acl, .zxid = zxid};
    watch_fire(&shard->watches, event, path, tell, &firing);
    event_pacer_note_event(&shard->pacer, path, firing.log != NULL);
}

bool events_fire(struct shard *shard, const struct applied_entry *entry)
{
    for (size_t i = shard->ops_fired; i < entry->op_count; i++, shard->work++) {
        if (i > shard->ops_fired && shard->work >= shard->work_limit) {
            shard->ops_fired = i;
            return false;
        }
        const struct op_outcome *op = &entry->ops[i];
        const struct opcode_info *info = opcode_info_of(op->type);
        if (shard->index == 0 && (info->txn & FIELD_PATH) != 0)
            shard_sample(shard, SAMPLE_WRITE, op->path, entry->session);
        enum watch_event event = info->event;
        if (event == 0)
            continue;
        if (shard->index == 0)
            statistics_count_access(&shard->statistics, op->path,
                                    event == WATCH_EVENT_DELETED ? 0 : (size_t)op->stat.data_bytes,
                                    true);
        if (shard->watches.watches.count == 0 && shard->pacer.size == 0)
            continue;
        fire(shard, event, op->path, op->acl, entry->position.zxid);
        if (opcode_changes_parent(op->type))
            fire(shard, WATCH_EVENT_CHILDREN_CHANGED, path_as_shown(path_parent(op->path)),
                 op->parent_acl, entry->position.zxid);
    }
    shard->ops_fired = 0;
    return true;
}

void shard_release_events(struct shard *shard)
{
    struct event_pacer *pacer = &shard->pacer;
    if (pacer->size == 0)
        return;
    size_t requesters = 0;
    LIST_EACH (link, &shard->ready_list)
        requesters++;
    size_t share = event_pacer_share(pacer, shard->now_us, requesters);
    for (size_t left = LESSER(share, (size_t)MOST_RELEASED_PER_TURN); left > 0; left--) {
        struct list *first = pacer->clients.next;
        event_pacer_leave(pacer, first);
        client_conn_set_ready(CONTAINER_OF(first, struct client_conn, in_pacer));
    }
}
