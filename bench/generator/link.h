/* link.h: one TCP connection, with TLS if asked, on a loop.
 *
 * Thread: the loop's. Memory: a closed link frees itself after its last completion. */
#pragma once

#include "bench/generator/options.h"
#include "core/base/buffer.h"
#include "io/loop/loop.h"

struct link;
struct link_pool;

/* None is called once the link is closed. */
struct link_events {
    /* The link has opened, or has finished sending. */
    void (*writable)(void *owner);
    /* The bytes are lent for the call. */
    void (*received)(void *owner, struct slice bytes);
    /* The owner must close the link. */
    void (*lost)(void *owner, const char *reason);
};

/* Receive buffers for `links` links that each get about `burst_bytes` at a time. NULL on failure.
 */
struct link_pool *link_pool_create(struct loop *loop, const struct link_events *events,
                                   size_t links, size_t burst_bytes, struct error *error);
/* After the loop is destroyed. Frees the links that are left. */
void link_pool_free(struct link_pool *pool);

/* `ordinal` counts the process's connections. NULL, with errno, if no socket can be had. */
struct link *link_open(struct link_pool *pool, const struct server *server, struct tls_context *tls,
                       size_t ordinal, void *owner);
void link_close(struct link *link);

bool link_is_writable(const struct link *link);
/* Takes the bytes and leaves `bytes` empty. A `silent` send has no completion, which halves the
 * system calls of a lone request: the link is then not writable until link_confirm. */
void link_send(struct link *link, struct buffer *bytes, bool silent);
/* Tells the link that the peer has answered, and so has read, its silent send, if there is one. */
void link_confirm(struct link *link);
