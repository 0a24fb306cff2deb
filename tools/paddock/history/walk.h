/* walk.h: reads a subtree as any client can. Unlike client_walk it keeps the nodes still to visit
 * in a spool, so its memory is that of the largest reply. It is exact only if nobody writes. */
#pragma once

#include "io/client/requests.h"
#include "tools/paddock/history/subtree.h"

struct subtree_walk {
    struct client *client;
    const char *top;
    bool without_acls;
    /* If set, only the nodes that this subtree has too are asked about. */
    const struct subtree *only;
};

/* Adds the nodes to `out`. Returns 0, or -1 with the error set: a node that may not be read, or
 * whose ACL is shown only in part, would make a copy that is silently wrong. */
int subtree_walk(const struct subtree_walk *walk, struct subtree *out, struct error *error);
