/* prepared_change.h: what the leader's checks found out about one node that a transaction changes,
 * so that applying it need not look the node up or work out its checksums again.
 *
 * A transaction's changes are in the order in which apply meets the nodes: a parent before its
 * child.
 *
 * Thread: the tree's writer. */
#pragma once

#include "core/tree/node.h"

struct prepared_change {
    int64_t zxid;
    /* NULL if it was not yet in the tree. Otherwise only a later transaction can remove it. */
    struct node *node;
    uint64_t path_hash;
    struct node_sums sums; /* after the change */
};

struct prepared_changes {
    const struct prepared_change *next;
    size_t count;
};
