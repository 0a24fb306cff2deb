#include "core/serve/internal.h"

#include <inttypes.h>

/* The lists of setWatches2 in wire order; setWatches has the first three. */
enum restored_list {
    LIST_DATA,
    LIST_EXISTS,
    LIST_CHILDREN,
    LIST_PERSISTENT,
    LIST_RECURSIVE
};
enum {
    NO_EVENT = 0,
    NO_ZXID = -1
};

int32_t read_set_watch(const struct read *read, struct slice path, enum watch_kind kind)
{
    struct client_conn *client = read->client;
    if (watch_add(&client->shard->watches, &client->watcher, path, kind))
        return ZK_OK;
    if (!client->warned_of_watches)
        log_warn("refusing watches of session 0x%" PRIx64 ": its connection has %d MiB of them",
                 client->session, LIMIT_WATCH_BYTES >> 20);
    client->warned_of_watches = true;
    return ZK_QUOTA_EXCEEDED;
}

int32_t watch_request_add(struct read *read)
{
    struct slice path = reader_slice(&read->body);
    int32_t mode = reader_i32(&read->body);
    if (read->body.failed || slice_is_null(path) ||
        (mode != ADD_WATCH_PERSISTENT && mode != ADD_WATCH_RECURSIVE))
        return ZK_MARSHALLING_ERROR;
    shard_sample(read->client->shard, SAMPLE_READ, path, read->client->session);
    put_i32(&read->client->output.own, ZK_OK);
    return read_set_watch(read, path,
                          mode == ADD_WATCH_RECURSIVE ? WATCH_RECURSIVE : WATCH_PERSISTENT);
}

static int32_t check_or_remove(struct read *read, bool remove)
{
    static const unsigned kinds[] = {
        [WATCHER_CHILDREN] = WATCH_CHILDREN,
        [WATCHER_DATA] = WATCH_DATA,
        [WATCHER_ANY] = WATCH_ANY,
        [WATCHER_PERSISTENT] = WATCH_PERSISTENT,
        [WATCHER_RECURSIVE] = WATCH_RECURSIVE,
    };
    struct slice path = reader_slice(&read->body);
    int32_t type = reader_i32(&read->body);
    if (read->body.failed || type < WATCHER_CHILDREN || type > WATCHER_RECURSIVE)
        return ZK_MARSHALLING_ERROR;
    struct watch_table *watches = &read->client->shard->watches;
    struct watcher *watcher = &read->client->watcher;
    bool found = remove ? watch_remove(watches, watcher, path, kinds[type])
                        : watch_exists(watches, watcher, path, kinds[type]);
    return found ? ZK_OK : ZK_NO_WATCHER;
}

int32_t watch_request_check(struct read *read)
{
    return check_or_remove(read, false);
}

int32_t watch_request_remove(struct read *read)
{
    return check_or_remove(read, true);
}

static int missed_event(const struct shard *shard, enum restored_list list, struct slice path,
                        int64_t since_zxid)
{
    if (list >= LIST_PERSISTENT)
        return NO_EVENT;
    const struct node *node = view_find(shard->tree, shard->view, path);
    if (list == LIST_EXISTS)
        return node != NULL ? WATCH_EVENT_CREATED : NO_EVENT;
    if (node == NULL)
        return WATCH_EVENT_DELETED;
    struct zk_stat stat = view_stat(node, view_version(node, shard->view));
    if (list == LIST_DATA)
        return stat.mzxid > since_zxid ? WATCH_EVENT_DATA_CHANGED : NO_EVENT;
    return stat.pzxid > since_zxid ? WATCH_EVENT_CHILDREN_CHANGED : NO_EVENT;
}

static bool lists_are_whole(struct reader r, enum restored_list last)
{
    for (enum restored_list list = LIST_DATA; list <= last; list++) {
        int32_t count = reader_i32(&r);
        r.failed |= count < 0;
        for (; count > 0 && !r.failed; count--) {
            if (slice_is_null(reader_slice(&r)))
                return false;
        }
    }
    return !r.failed;
}

static int32_t restore(struct read *read, enum restored_list last)
{
    static const enum watch_kind kinds[] = {WATCH_DATA, WATCH_DATA, WATCH_CHILDREN,
                                            WATCH_PERSISTENT, WATCH_RECURSIVE};
    struct client_conn *client = read->client;
    int64_t since_zxid = reader_i64(&read->body);
    if (!lists_are_whole(read->body, last))
        return ZK_MARSHALLING_ERROR;
    for (enum restored_list list = LIST_DATA; list <= last; list++) {
        for (int32_t left = reader_i32(&read->body); left > 0; left--, client->shard->work++) {
            struct slice path = reader_slice(&read->body);
            int event = missed_event(client->shard, list, path, since_zxid);
            if (event != NO_EVENT) {
                size_t before = client->output.own.size;
                put_event(&client->output.own, event, path, NO_ZXID);
                count_event(client, client->output.own.size - before);
            } else if (read_set_watch(read, path, kinds[list]) != ZK_OK) {
                /* Clients ignore this reply, and would wait for events that never come. */
                client_conn_close(client, CONN_CLOSING);
                return ZK_QUOTA_EXCEEDED;
            }
        }
    }
    return ZK_OK;
}

int32_t watch_request_restore(struct read *read)
{
    return restore(read, LIST_CHILDREN);
}

int32_t watch_request_restore_all(struct read *read)
{
    return restore(read, LIST_RECURSIVE);
}
