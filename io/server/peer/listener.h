/* listener.h: one of a member's two peer ports. It follows the member's address from one membership
 * to the next, and stops the server if the port cannot be bound.
 *
 * Thread: the loop's. */
#pragma once

#include "core/settings/settings.h"
#include "io/os/operations.h"
#include "io/server/peer/resolver.h"

/* Fill in the first group and zero the rest. */
struct peer_listener {
    struct loop *loop;
    struct resolver *resolver;
    const struct quorum_settings *settings;
    const char *purpose;
    enum exit_code failure_code;
    /* The socket becomes the callee's. */
    void (*accepted)(struct peer_listener *listener, int fd, const union address *peer);

    char host[HOST_NAME_BYTES];
    uint16_t port; /* 0 while no port is wanted */
    bool listening;
    bool accepting; /* an accept is in flight, perhaps on a socket since closed */
    int fd;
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
