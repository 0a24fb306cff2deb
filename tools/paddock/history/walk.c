#include "tools/paddock/history/walk.h"

#include "core/acl/access.h"
#include "core/tree/path.h"
#include "tools/paddock/history/progress.h"

enum {
    ROUND_NODES = 128, /* of three requests each; servers throttle at 1000 */
    FRUITLESS_ROUNDS = 5,
};

struct walker {
    const struct subtree_walk *walk;
    struct spool queue;
    struct sorter nodes;
    struct buffer data;
    struct buffer acl;
    struct buffer encoded;
};

static void submit_node(const struct subtree_walk *walk, const char *path)
{
    client_submit(walk->client, (struct client_request){.op = OP_GET_DATA, .path = path});
    if (!walk->without_acls)
        client_submit(walk->client, (struct client_request){.op = OP_GET_ACL, .path = path});
    if (walk->only == NULL)
        client_submit(walk->client, (struct client_request){.op = OP_GET_CHILDREN2, .path = path});
}

/* Takes a reply even after a refusal, and keeps the first result that is not ZK_OK. */
static bool receive(struct client *client, struct reader *reply, int32_t *result)
{
    if (!client_was_answered(*result))
        return false;
    int32_t answer = client_receive(client, reply);
    if (*result == ZK_OK || !client_was_answered(answer))
        *result = answer;
    return *result == ZK_OK;
}

static bool is_system_path(const struct client *client, struct slice path)
{
    return client_state(client)->chroot[0] == 0 && path_is_within(path, slice_text(SYSTEM_PATH));
}

static void queue_children(struct walker *walker, const char *parent, struct reader *reply)
{
    for (int32_t left = reader_i32(reply); left > 0 && !reply->failed; left--) {
        struct slice name = reader_slice(reply);
        char *path = must_format("%s/%.*s", parent[1] != 0 ? parent : "", SLICE_ARGS(name));
        reply->failed |= name.size == 0;
        if (!reply->failed && !is_system_path(walker->walk->client, slice_text(path)))
            spool_add(&walker->queue, slice_text(path));
        free(path);
    }
}

static struct subtree_node node_of(const char *path, const struct zk_stat *stat)
{
    return (struct subtree_node){
        .path = slice_text(path),
        .kind = stat->ephemeral_owner != 0 ? KIND_EPHEMERAL : KIND_UNKNOWN,
        .owner = stat->ephemeral_owner,
        /* A Stat's cversion counts creations and deletions, and the sequence only the first. */
        .next_sequence = (int32_t)(((uint32_t)stat->cversion + (uint32_t)stat->child_count) / 2),
        .version = stat->version,
        .aversion = stat->aversion,
        .czxid = stat->czxid,
        .mzxid = stat->mzxid,
    };
}

/* Leaves the ACL in the walker. */
static int32_t receive_node(struct walker *walker, const char *path)
{
    const struct subtree_walk *walk = walker->walk;
    struct subtree_node node = {0};
    struct reader reply;
    int32_t result = ZK_OK;
    bool malformed = false;
    walker->data.size = walker->acl.size = 0;
    if (receive(walk->client, &reply, &result)) {
        struct slice data = reader_slice(&reply);
        struct zk_stat stat = reader_stat(&reply);
        malformed |= reply.failed;
        buffer_append(&walker->data, data);
        node = node_of(path, &stat);
        node.data = slice_is_null(data) ? data : buffer_slice(&walker->data);
    }
    if (!walk->without_acls && receive(walk->client, &reply, &result)) {
        buffer_append(&walker->acl, reader_acl(&reply));
        malformed |= reply.failed;
        node.acl = buffer_slice(&walker->acl);
    }
    if (walk->only == NULL && receive(walk->client, &reply, &result)) {
        queue_children(walker, path, &reply);
        malformed |= reply.failed;
    }
    if (result != ZK_OK || malformed)
        return malformed ? ZK_MARSHALLING_ERROR : result;
    walker->encoded.size = 0;
    put_subtree_entry(&walker->encoded, SLICE_NULL, 0, node);
    sorter_add(&walker->nodes, buffer_slice(&walker->encoded));
    progress_show("read", walker->nodes.count, 0, "nodes");
    return ZK_OK;
}

static int visit_round(struct walker *walker, const struct names *paths, struct error *error)
{
    struct client *client = walker->walk->client;
    size_t done = 0;
    for (int round = 1; done < paths->count; round++) {
        int32_t result = client_connect(client);
        for (size_t i = done; i < paths->count && result == ZK_OK; i++)
            submit_node(walker->walk, paths->items[i]);
        while (result == ZK_OK && done < paths->count) {
            result = receive_node(walker, paths->items[done]);
            if (result == ZK_OK && acl_hides_hashes(buffer_slice(&walker->acl)))
                return error_set(error,
                                 "%s: the server hides the hashes in its ACL; give --auth for an "
                                 "identity that has ADMIN there",
                                 paths->items[done]);
            if (result == ZK_NO_NODE)
                result = ZK_OK;
            done += result == ZK_OK;
        }
        bool may_pass = result == ZK_CONNECTION_LOSS || result == ZK_SESSION_EXPIRED;
        if (result != ZK_OK && (!may_pass || round == FRUITLESS_ROUNDS))
            return error_set(error, "%s: %s", paths->items[done], client_explain(client, result));
    }
    return 0;
}

static void queue_chosen(struct walker *walker)
{
    struct subtree_cursor cursor = subtree_cursor_at(walker->walk->only, walker->walk->top);
    for (const struct subtree_entry *entry; (entry = subtree_next(&cursor)) != NULL;) {
        if (entry->key.size > 0 && !is_system_path(walker->walk->client, entry->node.path))
            spool_add(&walker->queue, entry->node.path);
    }
    subtree_cursor_free(&cursor);
}

int subtree_walk(const struct subtree_walk *walk, struct subtree *out, struct error *error)
{
    struct walker walker = {.walk = walk};
    spool_add(&walker.queue, slice_text(walk->top));
    struct spool_cursor cursor = {.spool = &walker.queue};
    int result = 0;
    for (bool is_top = true; result == 0 && cursor.offset < spool_end(&walker.queue);
         is_top = false) {
        struct names paths = {0};
        for (struct slice path; paths.count < ROUND_NODES && spool_next(&cursor, &path);)
            names_add(&paths, path);
        result = visit_round(&walker, &paths, error);
        names_free(&paths);
        if (is_top && walk->only != NULL && walker.nodes.count > 0)
            queue_chosen(&walker);
    }
    client_abandon(walk->client);
    spool_cursor_free(&cursor);
    spool_free(&walker.queue);
    buffer_free(&walker.data);
    buffer_free(&walker.acl);
    buffer_free(&walker.encoded);
    if (result == 0) {
        out->count = walker.nodes.count;
        out->nodes = sorter_finish(&walker.nodes);
    }
    sorter_free(&walker.nodes);
    return result;
}
