/* tcp_conn.h: one TCP connection, with TLS if asked, on a loop.
 *
 * Thread: the loop's. Memory: a closed connection frees itself after its last completion. */
#pragma once

#include "bench/generator/options.h"
#include "core/base/buffer.h"
#include "io/os/loop.h"

struct tcp_conn;
struct tcp_conn_pool;

/* None is called once the connection is closed. */
struct tcp_conn_events {
    /* The connection has opened, or has finished sending. */
    void (*writable)(void *owner);
    /* The bytes are lent for the call. */
    void (*received)(void *owner, struct slice bytes);
    /* The owner must close the connection. */
    void (*lost)(void *owner, const char *reason);
};

/* Receive buffers for `conns` connections that each get about `burst_bytes` at a time. NULL on
 * failure.
 */
struct tcp_conn_pool *tcp_conn_pool_create(struct loop *loop, const struct tcp_conn_events *events,
                                           size_t conns, size_t burst_bytes, struct error *error);
/* After the loop is destroyed. Frees the connections that are left. */
void tcp_conn_pool_free(struct tcp_conn_pool *pool);

/* Connections that expect bulk are read in order of arrival, a few after each turn of the loop, so
 * that the others do not wait for all of them. The first is a `has_work` for loop_turn. */
bool tcp_conn_pool_has_bulk(void *pool);
void tcp_conn_pool_read_bulk(struct tcp_conn_pool *pool);

/* `ordinal` counts the process's connections. NULL, with errno, if no socket can be had. */
struct tcp_conn *tcp_conn_open(struct tcp_conn_pool *pool, const struct server *server,
                               struct tls_context *tls, size_t ordinal, void *owner);
/* For a connection, just opened, that will get long replies. It reads them into one buffer that
 * stays in the CPU's cache, for one more system call each time. */
void tcp_conn_expect_bulk(struct tcp_conn *conn);
void tcp_conn_close(struct tcp_conn *conn);

bool tcp_conn_is_writable(const struct tcp_conn *conn);
/* Takes the bytes and leaves `bytes` empty. A `silent` send has no completion, which halves the
 * system calls of a lone request: the connection is then not writable until tcp_conn_confirm. */
void tcp_conn_send(struct tcp_conn *conn, struct buffer *bytes, bool silent);
/* Tells the connection that the peer has answered, and so has read, its silent send, if there is
 * one. */
void tcp_conn_confirm(struct tcp_conn *conn);
