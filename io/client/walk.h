/* walk.h: visits a subtree, parents first and siblings by name, with many requests in flight. It
 * outlasts lost connections. The walk is not a snapshot: nodes that vanish are left out.
 *
 * Thread: the client's. Memory: a node lasts for its visit. */
#pragma once

#include "io/client/requests.h"

struct walk_node {
    const char *path;
    int depth;         /* 0 for the top */
    bool last_sibling; /* when its parent was listed */
    int32_t result;    /* ZK_OK, or ZK_NO_AUTH: then the Stat is zero and nothing below is seen */
    struct zk_stat stat;
    struct slice acl; /* null unless asked for and readable */
};

struct walk {
    const char *top;
    int depth_limit; /* the deepest level to visit; negative for all */
    bool with_acls;
    /* May use the client. Returns false to end the walk. */
    bool (*visit)(void *context, const struct walk_node *node);
    void *context;
};

/* ZK_NO_NODE only if the top is missing. */
int32_t client_walk(struct client *client, const struct walk *walk);
