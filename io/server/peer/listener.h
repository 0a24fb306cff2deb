/* listener.h: a member's peer ports. They follow its addresses from one membership to the next, and
 * stop the server if a needed port cannot be bound at any of them.
 *
 * Thread: the loop's. */
#pragma once

#include "consensus/base/host.h"
#include "io/os/operations.h"
#include "io/server/peer/resolver.h"

/* Fill in the first group and zero the rest. */
struct peer_listener {
    struct loop *loop;
    struct resolver *resolver;
    const struct quorum_settings *settings;
    const char *purpose;
    enum exit_code failure_code;
    bool optional; /* the server goes on without it */
    /* The socket becomes the callee's. */
    void (*accepted)(struct peer_listener *listener, int fd, const union address *peer);

    struct listener_set *set; /* NULL for one that stands alone */
    char host[HOST_NAME_BYTES];
    uint16_t port; /* 0 while no port is wanted */
    bool listening;
    bool accepting; /* an accept is in flight, perhaps on a socket since closed */
    bool overdue;   /* electionPortBindRetry has run out */
    int fd;
    union address bound;
    int64_t failing_since_ms;
    struct name_query query;
    struct timer retry;
    struct completion accept;
    union address peer;
    socklen_t peer_size;
};

/* Does nothing if it is there already. */
void peer_listener_move(struct peer_listener *listener, const char *host, uint16_t port);
/* Its memory is in use until `accepting` is false. */
void peer_listener_close(struct peer_listener *listener);

/* One port, at each of a member's addresses. */
struct listener_set {
    struct peer_listener listeners[MEMBER_MAX_ADDRESSES];
};

void listener_set_init(struct listener_set *set, const struct peer_listener *model);
/* Listens where a dial of `self` would connect. Addresses that stay are not disturbed. */
void listener_set_move(struct listener_set *set, const struct dial_target *self);
void listener_set_close(struct listener_set *set);
/* Whether its memory is still in use. */
bool listener_set_is_accepting(const struct listener_set *set);
