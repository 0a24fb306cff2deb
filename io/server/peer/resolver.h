/* resolver.h: looks up host names off the loop. Each name gets a thread for as long as its lookup
 * lasts, so a name whose servers are silent delays no other, nor the server's exit.
 *
 * Thread: the loop's. */
#pragma once

#include "io/os/address.h"
#include "io/os/loop.h"

struct resolver;

/* Start with it zeroed but for `done`, which gets an address or else the reason for none. */
struct name_query {
    void (*done)(struct name_query *query, const union address *address, const char *failure);
    uint16_t port;
    struct list link;
};

struct resolver *resolver_create(struct loop *loop);
/* No query may be waiting, and the loop must not turn again. */
void resolver_destroy(struct resolver *resolver);

/* `done` runs before this returns if `host` is a numeric address, or was slow to look up a moment
 * ago. */
void resolver_ask(struct resolver *resolver, struct name_query *query, const char *host,
                  uint16_t port);
/* Does nothing to a query that is not waiting. */
void name_query_cancel(struct name_query *query);
