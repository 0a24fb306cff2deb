/* listen.h: listening sockets. They are non-blocking, and the sockets accepted from them inherit
 * TCP_NODELAY and the keep-alive choice.
 *
 * Thread: any. Memory: the caller closes the descriptor. */
#pragma once

#include "io/os/address.h"

struct listen_options {
    const char *purpose; /* for errors: "client", "election" */
    int backlog;         /* 0 or less: as many as the kernel allows */
    bool keep_alive;
};

/* Returns the descriptor, or -1. A wildcard of either family takes both, as in Java. Port 0 is
 * replaced with the one that the kernel picked. Never blocks. */
int listen_at(union address *address, struct listen_options options, struct error *error);

/* The same for a name or a number; NULL and "" are the wildcard. May block: it resolves the name,
 * and waits briefly for a port that a killed process still holds. `bound` may be NULL. */
int listen_on(const char *host, uint16_t port, struct listen_options options, union address *bound,
              struct error *error);

/* From best to worst. */
enum listen_probe {
    LISTEN_FREE,
    LISTEN_IN_USE,
    LISTEN_IMPOSSIBLE
};

/* Tests whether listen_on would succeed, and gives its error. May block. It waits for a port that
 * is in use only with `wait`. */
enum listen_probe listen_probe(const char *host, uint16_t port, const char *purpose, bool wait,
                               struct error *error);
