/* overlay.h: the tree as it will be once the prepared transactions are applied. It holds only the
 * facts that checks and digests need, and only for the paths that those transactions name.
 *
 * Thread: the tree's writer. */
#pragma once

#include "core/base/fifo.h"
#include "core/txn/prepared_change.h"

struct node_facts {
    bool exists;
    struct stored_stat stat;
    int32_t data_bytes;
    struct node_sums sums; /* overlay_close fills the share */
    int64_t owner;
    struct acl *acl;
    struct node *in_tree; /* NULL if the overlay has made this life of the path */
};

struct pending_node {
    struct table_link by_path;
    struct list by_age;
    struct list by_owner;
    uint64_t path_hash;
    int64_t zxid; /* the last transaction that named it */
    struct node_facts facts;
    size_t path_bytes;
    uint8_t path[];
};

struct overlay {
    struct tree *tree;
    struct table nodes;
    struct table owners;
    struct list by_age;
    int64_t zxid;
    uint64_t digest;
    struct buffer undo;
    struct fifo changes;         /* a prepared_change for each overlay_open that was kept */
    size_t changes_bytes_before; /* the present transaction */
};

void overlay_init(struct overlay *overlay, struct tree *tree);
void overlay_free(struct overlay *overlay);
/* Forgets what the tree now holds itself. */
void overlay_applied(struct overlay *overlay, int64_t zxid);

/* Each transaction begins, and then is kept or undone. */
void overlay_begin(struct overlay *overlay, int64_t zxid);
void overlay_keep(struct overlay *overlay);
void overlay_undo(struct overlay *overlay);
/* For a transaction that is applied in another order than it was prepared in. */
void overlay_forget_changes(struct overlay *overlay);

/* Never NULL, and valid through this transaction. */
struct pending_node *overlay_at(struct overlay *overlay, struct slice path);
/* Likewise, for a path that is not the root and whose index_hash is known. */
struct pending_node *overlay_at_hash(struct overlay *overlay, struct slice path, uint64_t hash);
/* A node's facts may change between these two. They hold a reference to their ACL. Those of a node
 * that does not exist are zero. */
struct node_facts *overlay_open(struct overlay *overlay, struct pending_node *node);
void overlay_close(struct overlay *overlay, struct pending_node *node);
bool overlay_has(const struct overlay *overlay, struct slice path);
/* One of the session's ephemeral nodes that the overlay has changed, or NULL. */
struct pending_node *overlay_any_owned(const struct overlay *overlay, int64_t session);

static inline struct slice pending_path(const struct pending_node *node)
{
    return slice_of(node->path, node->path_bytes);
}
