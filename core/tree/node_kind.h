/* node_kind.h: what kind a node is. A Stat shows that only for an ephemeral one.
 *
 * Thread: as in view.h. */
#pragma once

#include "core/tree/view.h"

struct node_kind {
    const char *name; /* persistent, ephemeral, container or TTL */
    int64_t ttl_ms;   /* 0 for the others */
};

struct node_kind node_kind_of(struct tree_options options, const struct node *node);
