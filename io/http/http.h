/* http.h: an HTTP server on its own thread, with bounded connections, sizes and times. Handlers
 * run on worker threads and may block.
 *
 * Thread: as each function says. Memory: an exchange belongs to the server. */
#pragma once

#include "core/base/buffer.h"
#include "io/net/address.h"

struct http_server;
struct tls_context;

/* Each has a thread, so that a request waits only for its own kind. */
enum request_queue {
    QUEUE_QUICK,
    QUEUE_MONITORS,
    QUEUE_LISTS,
    QUEUE_MEMBERS,
    QUEUE_TRANSFERS,
    QUEUE_COUNT
};

enum http_status {
    STATUS_OK = 200,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_CONFLICT = 409,
    STATUS_TOO_OFTEN = 429,
    STATUS_FAILED = 500,
    STATUS_UNAVAILABLE = 503,
};

struct http_client {
    union address peer;
    union address local;       /* the address that it reached */
    const char *subject;       /* of its certificate, or NULL */
    const char *authorization; /* the header, or NULL */
};

struct http_exchange {
    struct http_client client;
    const char *path; /* not decoded */
    bool is_post;
    bool is_head;

    /* The answer, for the handler to fill. */
    enum http_status status;  /* starts as STATUS_OK */
    const char *content_type; /* static; starts as plain text */
    struct buffer body;
};

struct http_route {
    enum request_queue queue;
    void (*handle)(void *context, struct http_exchange *exchange);
};

/* Both callbacks run on the HTTP thread. */
struct http_port {
    int fd;                  /* from listen_on; the server takes it over */
    struct tls_context *tls; /* NULL for plain HTTP only */
    bool tls_only;
    struct http_route (*route)(void *context, const struct http_exchange *exchange);
    /* Whether a POST may have a large body, asked before the body is read. NULL for never. */
    bool (*may_upload)(void *context, const struct http_client *client);
    void *context;
};

/* These two are for any other thread. Stopping drops the answers under way. */
struct http_server *http_start(const struct http_port *ports, size_t count, int32_t timeout_ms);
void http_stop(struct http_server *server);

/* The rest are for handlers. */

/* The decoded value of a query parameter, or NULL. */
const char *http_parameter(struct http_exchange *exchange, const char *name);
struct slice http_request_body(struct http_exchange *exchange);
/* Before any of the answer is sent. */
void http_add_header(struct http_exchange *exchange, const char *name, const char *value);
/* Sends the next part of a long answer in place of `body`, and waits until the socket has taken
 * it. False if the client has gone, or the server is stopping. */
bool http_stream(struct http_exchange *exchange, struct slice bytes);
