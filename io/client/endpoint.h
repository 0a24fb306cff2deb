/* endpoint.h: a server's address, and the four-letter words, which need no session.
 *
 * Thread: any that may block. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

struct tls_context;

enum {
    DEFAULT_CLIENT_PORT = 2181,
    HOST_BYTES = 256
};

struct endpoint {
    char host[HOST_BYTES]; /* no brackets */
    int port;
    char text[HOST_BYTES + 8]; /* host:port, for messages */
};

struct endpoint endpoint_of(const char *host, int port);
/* Takes host, host:port or [IPv6]:port. Returns 0 or -1. */
int endpoint_parse(struct slice text, int default_port, struct endpoint *out, struct error *error);

/* Sends a four-letter word and appends the whole answer, leaving a NUL after it. `tls` may be
 * NULL. Returns 0 or -1; a refusal in words is an answer. */
int endpoint_ask(const struct endpoint *server, struct tls_context *tls, const char *word,
                 int timeout_ms, struct buffer *answer, struct error *error);
/* The rest of the first line of `answer` that starts with `label`, such as "Mode: "; else null. */
struct slice answer_field(struct slice answer, const char *label);
