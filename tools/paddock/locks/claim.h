/* claim.h: gets an ephemeral node that stands for a lock, leadership or a registration.
 *
 * Memory: release a claim with claim_free; the node goes when the session closes. */
#pragma once

#include "io/client/requests.h"

struct claim {
    struct client *client;
    struct new_node wanted; /* its mode is not used */
    /* The middle of the names that queue under the path; NULL to claim the path itself. */
    const char *queue_tag;

    int64_t session;    /* in which a create was last sent */
    bool create_unsure; /* its answer was lost */
    char *node;         /* set once the claim is won */
    int64_t token;      /* the node's czxid, which grows from each winner to the next */
};

/* Makes what progress it can. On ZK_OK either `node` is set, or a watch is, whose event is the time
 * to try again. ZK_NODE_EXISTS means that a persistent node is in the way. It may be called again
 * after any result. */
int32_t claim_try(struct claim *claim);
void claim_free(struct claim *claim);
