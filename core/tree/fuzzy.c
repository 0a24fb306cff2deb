#include "core/tree/fuzzy.h"

#include "core/acl/access.h"
#include "core/tree/edit.h"
#include "core/tree/path.h"

enum {
    /* A client that comes back negotiates its own. */
    UNKNOWN_SESSION_TIMEOUT_MS = 10000
};

static struct node *next_node(const struct tree *tree, const struct node *node)
{
    return (struct node *)view_next_below(tree, tree->sequence, tree->root, node);
}

int64_t fuzzy_latest_zxid(const struct tree *tree)
{
    int64_t zxid = 0;
    for (const struct node *node = tree->root; node != NULL; node = next_node(tree, node)) {
        struct stored_stat stat = node_stat(node);
        zxid = GREATER(GREATER(zxid, stat.czxid), GREATER(stat.mzxid, stat.pzxid));
    }
    return zxid;
}

/* The owner of an ephemeral node may be younger than the list of sessions. Unless it is open it
 * never expires, and its nodes stay for good. */
static void open_missing_sessions(struct tree *tree)
{
    for (const struct node *session = view_first_session(tree, tree->sequence); session != NULL;
         session = view_next_sibling(session, tree->sequence)) {
        if (session_timeout_ms(session, tree->sequence) == SESSION_NOT_OPEN)
            edit_open_session(tree, session_id(session), UNKNOWN_SESSION_TIMEOUT_MS);
    }
}

/* A child may have been deleted and made again after its parent was written. */
static void count_later_children(struct tree *tree, struct node *parent)
{
    struct stored_stat stat = node_stat(parent);
    int64_t written_pzxid = stat.pzxid;
    for (const struct node *child = view_first_child(parent, tree->sequence); child != NULL;
         child = view_next_sibling(child, tree->sequence)) {
        int64_t czxid = child->czxid;
        /* A parent whose count is used up no longer notes new children. */
        if (czxid > written_pzxid && stat.cversion < INT32_MAX) {
            stat.cversion++;
            stat.pzxid = GREATER(stat.pzxid, czxid);
        }
    }
    if (stat.pzxid != written_pzxid)
        edit_update(tree, parent, &stat, NULL, NULL, NULL);
}

/* Loading has already counted children, quotas and the digest from the nodes themselves. */
void fuzzy_repair(struct tree *tree)
{
    ASSERT(!tree->shared);
    open_missing_sessions(tree);
    for (struct node *node = tree->root; node != NULL; node = next_node(tree, node))
        count_later_children(tree, node);
}

void fuzzy_each_closed_node(const struct tree *tree,
                            void (*visit)(void *context, struct slice path), void *context)
{
    struct buffer closed = {0};
    put_world_acl(&closed, 0);
    for (const struct node *node = tree->root; node != NULL; node = next_node(tree, node)) {
        if (slice_equal(version_acl(node->newest), buffer_slice(&closed)))
            visit(context, path_as_shown(node_path(node)));
    }
    buffer_free(&closed);
}
