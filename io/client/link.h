/* link.h: one outgoing connection, plain or TLS, that waits with a deadline. Private to io/client.
 *
 * Thread: its owner's. Memory: `input` may move in link_wait. */
#pragma once

#include "io/client/endpoint.h"

enum link_result {
    LINK_OK,
    LINK_TIMED_OUT,
    LINK_INTERRUPTED,
    LINK_CLOSED,  /* by the server, after it had accepted the connection */
    LINK_REFUSED, /* no such host, nobody listening, or TLS failed */
};

struct link {
    int fd;            /* -1 while closed */
    int interrupt_fd;  /* -1 for none */
    bool by_name_only; /* a certificate for the host's address will not do, as in HTTPS */
    struct tls_engine *tls;
    struct buffer input;
    size_t input_taken_bytes;
    struct buffer output;
};

/* Whatever is not LINK_OK comes with its cause in `error`. */
enum link_result link_open(struct link *link, const struct endpoint *server,
                           struct tls_context *tls, int64_t until_ms, struct error *error);
/* Does nothing to a closed link. */
void link_close(struct link *link);

/* Only queues: link_wait writes. */
void link_send(struct link *link, struct slice bytes);
/* Writes what is queued, and returns LINK_OK once the server has sent something. */
enum link_result link_wait(struct link *link, int64_t until_ms, struct error *error);
/* Waits on a closed link. Returns LINK_TIMED_OUT or LINK_INTERRUPTED. */
enum link_result link_pause(struct link *link, int64_t until_ms);

static inline struct slice link_unread(const struct link *link)
{
    return slice_from(buffer_slice(&link->input), link->input_taken_bytes);
}
