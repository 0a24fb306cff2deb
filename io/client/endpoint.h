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

/* Sends a four-letter word and appends the whole answer, leaving a NUL after it. `tls` may be NULL.
 * Returns 0 or -1; a refusal that the server sends as text counts as an answer. If the client port
 * refuses, a server on this host is asked over its operator socket. */
int endpoint_ask(const struct endpoint *server, struct tls_context *tls, const char *word,
                 int timeout_ms, struct buffer *answer, struct error *error);
/* Whether the answer is that the word is not in the whitelist. */
bool word_is_refused(struct slice answer, const char *word);
/* The rest of the first line of `answer` that starts with `label`, such as "Mode: "; else null. */
struct slice answer_field(struct slice answer, const char *label);
