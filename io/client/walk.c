/* The nodes still to visit wait in a list, in visiting order. Each round asks about the first of
 * them together, puts their children in behind them, and visits from the front. */
#include "io/client/walk.h"

#include "core/acl/access.h"
#include "core/base/list.h"

enum {
    ROUND_NODES = 256, /* well under the 1000 outstanding requests at which servers throttle */
    LOOK_AHEAD_NODES = 8192,
    FRUITLESS_ROUNDS = 5,
};

struct entry {
    struct list link;
    struct walk_node node;
    char *path;
    char *acl;
    bool answered;
};

/* Takes over `path`. */
static void add_entry(struct list *before, char *path, int depth, bool last_sibling)
{
    struct entry *entry = must_zalloc(sizeof *entry);
    entry->path = path;
    entry->node = (struct walk_node){.path = path, .depth = depth, .last_sibling = last_sibling};
    list_append(before, &entry->link);
}

static void free_entry(struct entry *entry)
{
    free(entry->path);
    free(entry->acl);
    free(entry);
}

static bool lists_children(const struct walk *walk, const struct entry *entry)
{
    return walk->depth_limit < 0 || entry->node.depth < walk->depth_limit;
}

static int32_t receive_acl(struct client *client, struct entry *entry)
{
    struct reader reply = {0};
    int32_t result = client_receive(client, &reply);
    if (result != ZK_OK)
        return result;
    struct slice acl = reader_acl(&reply);
    free(entry->acl);
    entry->acl = slice_strdup(acl);
    entry->node.acl = reply.failed ? SLICE_NULL : slice_of(entry->acl, acl.size);
    return ZK_OK;
}

/* Returns ZK_OK if the server said what there is to say about the node. */
static int32_t receive_node(struct client *client, const struct walk *walk, struct entry *entry)
{
    struct reader reply = {0};
    int32_t result = walk->with_acls ? receive_acl(client, entry) : ZK_OK;
    if (client_was_answered(result))
        result = client_receive(client, &reply);
    if (!client_was_answered(result))
        return result;
    entry->answered = true;
    entry->node.result = result;
    if (result != ZK_OK)
        return ZK_OK;

    struct names children = {0};
    if (lists_children(walk, entry))
        names_read(&children, &reply);
    entry->node.stat = reader_stat(&reply);
    if (reply.failed)
        entry->node.result = ZK_MARSHALLING_ERROR;
    struct list *after = entry->link.next;
    for (size_t i = 0; i < children.count; i++)
        add_entry(after, path_below(entry->path, children.items[i]), entry->node.depth + 1,
                  i + 1 == children.count);
    names_free(&children);
    return ZK_OK;
}

static int32_t ask_round(struct client *client, const struct walk *walk, struct list *entries)
{
    int32_t result = client_connect(client);
    if (result != ZK_OK)
        return result;

    struct entry *asked[ROUND_NODES];
    size_t count = 0;
    size_t seen = 0;
    LIST_EACH (link, entries) {
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (count == ROUND_NODES || seen++ == LOOK_AHEAD_NODES)
            break;
        if (entry->answered)
            continue;
        if (walk->with_acls)
            client_submit(client, (struct client_request){.op = OP_GET_ACL, .path = entry->path});
        int32_t op = lists_children(walk, entry) ? OP_GET_CHILDREN2 : OP_EXISTS;
        client_submit(client, (struct client_request){.op = op, .path = entry->path});
        asked[count++] = entry;
    }
    for (size_t i = 0; i < count && result == ZK_OK; i++)
        result = receive_node(client, walk, asked[i]);
    return result;
}

int32_t client_walk(struct client *client, const struct walk *walk)
{
    struct list entries;
    list_init(&entries);
    add_entry(&entries, must_strdup(walk->top), 0, true);

    int32_t result = ZK_OK;
    bool wanted = true;
    for (struct list *link; (link = entries.next) != &entries;) {
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        /* A slow visitor can let the session expire; a walk is as good on a new one. */
        for (int round = 1; wanted && !entry->answered; round++) {
            result = ask_round(client, walk, &entries);
            bool passing = result == ZK_CONNECTION_LOSS || result == ZK_SESSION_EXPIRED;
            if (passing && round < FRUITLESS_ROUNDS)
                result = ZK_OK;
            wanted = result == ZK_OK;
        }
        int32_t answer = entry->node.result;
        if (wanted && (answer == ZK_OK || answer == ZK_NO_AUTH)) {
            wanted = walk->visit(walk->context, &entry->node);
        } else if (wanted && (answer != ZK_NO_NODE || entry->node.depth == 0)) {
            result = answer;
            wanted = false;
        }
        list_take_first(&entries);
        free_entry(entry);
    }
    return result;
}
