#include "core/tree/view.h"

#include "core/tree/node_list.h"
#include "core/tree/path.h"
#include "core/tree/version_index.h"

struct tree_reader *tree_reader_open(struct tree *tree)
{
    return (struct tree_reader *)rcu_reader_open(tree->rcu);
}

void tree_reader_close(struct tree_reader *reader)
{
    rcu_reader_close((struct rcu_reader *)reader);
}

void tree_reader_enter(struct tree_reader *reader)
{
    rcu_read_lock((struct rcu_reader *)reader);
}

void tree_reader_leave(struct tree_reader *reader)
{
    rcu_read_unlock((struct rcu_reader *)reader);
}

static const struct node *find_life(const struct index *index, uint64_t view, struct slice key)
{
    const struct node *node = index_find(index, key, index_hash(key));
    while (node != NULL && node_birth(node) > view)
        node = node_predecessor(node);
    return node != NULL && node_is_visible(node, view) ? node : NULL;
}

const struct node *view_find(const struct tree *tree, uint64_t view, struct slice path)
{
    path = path_as_stored(path);
    return path.size == 0 ? tree->root : find_life(tree->nodes, view, path);
}

const struct node_version *view_version(const struct node *node, uint64_t view)
{
    size_t steps = 0;
    return version_find(node, view, &steps);
}

static const struct node *visible_sibling(const struct node *node, uint64_t view)
{
    size_t steps = 0;
    return node_list_visible(node, NODE_LIST_SIBLINGS, view, &steps);
}

const struct node *view_first_child(const struct node *node, uint64_t view)
{
    return visible_sibling(LOAD_ACQUIRE(node->first_child), view);
}

const struct node *view_next_sibling(const struct node *node, uint64_t view)
{
    return visible_sibling(LOAD_ACQUIRE(node->siblings.next), view);
}

const struct node *view_next_below(const struct tree *tree, uint64_t view, const struct node *top,
                                   const struct node *node)
{
    const struct node *next = view_first_child(node, view);
    while (next == NULL && node != top) {
        next = view_next_sibling(node, view);
        if (next == NULL)
            node = view_find(tree, view, path_parent(node_path(node)));
    }
    return next;
}

struct slice node_path(const struct node *node)
{
    return slice_of(node->path, node->path_bytes);
}

struct slice node_name(const struct node *node)
{
    return path_name(node_path(node));
}

struct slice version_data(const struct node_version *version)
{
    if (version->data_bytes < 0)
        return SLICE_NULL;
    const struct shared_data *shared = version_shared_data(version);
    return slice_of(shared != NULL ? shared->bytes : version_data_room(version),
                    (size_t)version->data_bytes);
}

struct slice version_acl(const struct node_version *version)
{
    return acl_bytes(version->acl);
}

struct zk_stat view_stat(const struct node *node, const struct node_version *version)
{
    const struct stored_stat stored = version_stat(node, version);
    return (struct zk_stat){
        .czxid = stored.czxid,
        .mzxid = stored.mzxid,
        .ctime_ms = stored.ctime_ms,
        .mtime_ms = stored.mtime_ms,
        .version = stored.version,
        .cversion = (int32_t)(2 * (uint32_t)stored.cversion - (uint32_t)stored.child_count),
        .aversion = stored.aversion,
        .ephemeral_owner = node->is_ephemeral ? node_owner(node) : 0,
        .data_bytes = GREATER(version->data_bytes, 0),
        .child_count = stored.child_count,
        .pzxid = stored.pzxid,
    };
}

uint64_t node_birth(const struct node *node)
{
    uint64_t life = LOAD_ACQUIRE(node->life);
    return lifetime_in(life) != NULL ? lifetime_in(life)->born : life >> 1;
}

const struct node *view_find_session(const struct tree *tree, uint64_t view, int64_t id)
{
    return find_life(tree->sessions, view, slice_of(&id, sizeof id));
}

const struct node *view_first_session(const struct tree *tree, uint64_t view)
{
    return visible_sibling(LOAD_ACQUIRE(tree->first_session), view);
}

int64_t session_id(const struct node *session)
{
    int64_t id;
    memcpy(&id, session->path, sizeof id);
    return id;
}

int32_t session_timeout_ms(const struct node *session, uint64_t view)
{
    return version_stat(session, view_version(session, view)).version;
}

static const struct node *visible_owned(const struct node *node, uint64_t view)
{
    size_t steps = 0;
    return node_list_visible(node, NODE_LIST_OWNED, view, &steps);
}

const struct node *view_first_owned(const struct node *session, uint64_t view)
{
    return visible_owned(LOAD_ACQUIRE(session->first_child), view);
}

const struct node *view_next_owned(const struct node *node, uint64_t view)
{
    return visible_owned(LOAD_ACQUIRE(node_ownership(node)->owned.next), view);
}

const struct node *view_first_reapable(const struct tree *tree, uint64_t view)
{
    return visible_owned(LOAD_ACQUIRE(tree->first_reapable), view);
}
