/* engine.h: one TLS connection, on memory buffers. The caller moves the bytes.
 *
 * Every call takes all of its input, keeping any part of a record for later, and appends to its
 * buffers. Send what it appends to `wire` whatever it returns: a failure leaves an alert there.
 *
 * Thread: one at a time. tls_handshake signs, verifies and may ask DNS, so run it on a worker; the
 * rest is cheap. Memory: no argument is kept but the context. */
#pragma once

#include "core/base/buffer.h"
#include "io/security/tls/context.h"

#include <sys/socket.h>

enum tls_status {
    TLS_OK,
    TLS_NEEDS_INPUT, /* only from tls_handshake */
    TLS_CLOSED,      /* the peer sent close_notify; plaintext may have come before that */
    TLS_FAILED,      /* see tls_failure */
};

enum {
    TLS_SNIFF_BYTES = 5
};

struct tls_engine;

/* For a port that takes both: whether a connection's first TLS_SNIFF_BYTES or more begin TLS. */
bool tls_begins(struct slice first_bytes);

struct tls_engine *tls_accept(struct tls_context *context, const struct sockaddr *peer);
/* `host` is the name or address that was dialled; `peer` may be NULL. */
struct tls_engine *tls_connect(struct tls_context *context, const char *host,
                               const struct sockaddr *peer);
/* Takes NULL too. */
void tls_engine_free(struct tls_engine *engine);

/* Call it with each arrival until it returns other than TLS_NEEDS_INPUT; the dialler begins with
 * no input. After TLS_OK call tls_decrypt at once, with no input: data may have come along. */
enum tls_status tls_handshake(struct tls_engine *engine, struct slice input, struct buffer *wire);
enum tls_status tls_decrypt(struct tls_engine *engine, struct slice input, struct buffer *plain,
                            struct buffer *wire);
/* Each call makes at least one record, so gather small messages first. */
enum tls_status tls_encrypt(struct tls_engine *engine, struct slice plain, struct buffer *wire);
/* Appends a close_notify alert, if the connection's state allows one. */
void tls_shutdown(struct tls_engine *engine, struct buffer *wire);

/* These last as long as the engine. The subject is in Java's RFC 2253 form, or NULL if the peer
 * showed no certificate. */
const char *tls_peer_subject(const struct tls_engine *engine);
const char *tls_failure(const struct tls_engine *engine);

/* After accepting: whether the peer's certificate would pass the checks of another context too.
 * May block, as tls_handshake may. */
bool tls_peer_is_accepted_by(const struct tls_engine *engine, struct tls_context *other);
