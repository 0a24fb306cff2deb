/* close_order.h: the order in which a closing session's nodes are deleted. Watchers see it, so it
 * is the one that a ZooKeeper leader picks: that of a Java hash set of the paths. */
#pragma once

#include "core/txn/overlay.h"

struct closing_node {
    struct pending_node *node;
    int64_t czxid;
    uint64_t place; /* close_order_sort fills it */
};

void close_order_sort(struct closing_node *nodes, size_t count);
