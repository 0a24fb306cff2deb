/* edit.h: the steps that transactions and images are made of. Each keeps the digest and the totals
 * true, and stamps what it makes with the tree's current sequence number.
 *
 * Thread: the tree's writer. */
#pragma once

#include "core/tree/node.h"

struct node_content {
    struct slice data;
    struct acl *acl; /* borrowed */
    struct stored_stat stat;
    int64_t owner;
    const struct node_sums *sums; /* NULL unless they have been worked out already */
};

/* Where a node would go. It holds until a node is next inserted, removed or collected. */
struct node_place {
    struct slice path; /* as it is stored */
    uint64_t hash;
    struct node *latest; /* the path's last life, living or not; NULL if it has none */
};

struct node_place edit_locate(const struct tree *tree, struct slice path);
/* Likewise, for a path as it is stored and its index_hash. */
struct node_place edit_locate_hash(const struct tree *tree, struct slice path, uint64_t hash);
/* The living node at a path, or NULL. */
struct node *edit_find(const struct tree *tree, struct slice path);
/* Likewise, for a path as it is stored and its index_hash. */
struct node *edit_find_hash(const struct tree *tree, struct slice path, uint64_t hash);
/* Nothing lives there. Adds the root if `parent` is NULL. The parent's Stat is the caller's to
 * update. */
struct node *edit_insert(struct tree *tree, struct node *parent, const struct node_place *place,
                         const struct node_content *content);
/* A NULL `data` or `acl` keeps what the node has, and NULL `sums` are worked out. The
 * Stat's czxid and ctime must be the node's. */
void edit_update(struct tree *tree, struct node *node, const struct stored_stat *stat,
                 const struct slice *data, struct acl *acl, const struct node_sums *sums);
/* For a tree that is not shared: adds one to the node's count of children. */
void edit_count_child(struct tree *tree, struct node *parent);
/* The node has no living children, or if it is a session, owns nothing. */
void edit_remove(struct tree *tree, struct node *node);

void edit_open_session(struct tree *tree, int64_t id, int32_t timeout_ms);
/* Adds those of the system nodes that are missing. */
void edit_add_system_nodes(struct tree *tree);
/* While the tree `defers_indexing`, new nodes cannot be found until this. False if a path came
 * twice, and then the tree is fit only to be destroyed. */
bool edit_index_deferred(struct tree *tree);
/* A tree without even a root. */
struct tree *edit_new_tree(struct tree_options options);

static inline struct node *node_if_living(struct node *node)
{
    return node != NULL && node_death(node) == STILL_ALIVE ? node : NULL;
}

/* The count of creations never falls, and so sticks when it would overflow. */
static inline void stat_add_child(struct stored_stat *parent, int32_t cversion, int64_t zxid)
{
    if (cversion > parent->cversion) {
        parent->cversion = cversion;
        parent->pzxid = zxid;
    }
}

static inline int32_t wrapping_next(int32_t number)
{
    return (int32_t)((uint32_t)number + 1);
}
