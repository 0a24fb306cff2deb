/* http.h: an HTTP server on its own thread, with bounded connections, sizes and times. Handlers
 * run on worker threads and may block.
 *
 * Thread: as each function says. Memory: an exchange belongs to the server. */
#pragma once

#include "core/base/buffer.h"
#include "io/os/address.h"

struct http_server;
struct tls_context;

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

enum http_sender {
    SENDER_TRUSTED,      /* a program, or a browser for a page of ours */
    SENDER_UNKNOWN_PAGE, /* a browser, perhaps for another site. It may read, but must not act */
    SENDER_OTHER_SITE,   /* no handler sees these */
};

struct http_client {
    enum http_sender sender;
    bool is_local; /* root or this user, on a Unix socket; then it has no addresses */
    bool is_tls;
    union address peer;
    union address local;       /* the address that it reached */
    const char *subject;       /* of its certificate, or NULL */
    const char *authorization; /* the header, or NULL; always NULL from an unknown page */
    /* The last address of X-Forwarded-For, as the sender claims it; AF_UNSPEC if it is none. */
    bool is_forwarded;
    union address forwarded_for;
};

struct http_exchange {
    struct http_client client;
    const char *path;  /* these two are not decoded */
    const char *query; /* empty for none */
    bool is_post;
    bool is_head;

    /* The answer, for the handler to fill. */
    enum http_status status;  /* starts as STATUS_OK */
    const char *content_type; /* static; starts as plain text */
    struct buffer body;
};

struct http_route {
    unsigned queue; /* an index into http_options.queue_names */
    void (*handle)(void *context, struct http_exchange *exchange);
};

/* The callbacks run on the HTTP thread, unless they say otherwise. */
struct http_port {
    int fd;                  /* listening; the server takes it over */
    bool is_local;           /* a Unix socket: only root and this user may connect */
    struct tls_context *tls; /* NULL for plain HTTP only */
    bool tls_only;
    /* If set, a client has a subject only if this context would accept its certificate too. */
    struct tls_context *identity_tls;
    bool hides_subjects; /* a certificate lets a client in, but gives it no subject */
    struct http_route (*route)(void *context, const struct http_exchange *exchange);
    /* Whether a POST may have a large body, asked before the body is read. NULL for never. */
    bool (*may_upload)(void *context, const struct http_client *client);
    /* Whether a browser may use this host name, which it has not verified. On the route's queue.
     * If not, it fills in the answer. */
    bool (*admits_name)(void *context, struct http_exchange *exchange, const char *name);
    void *context;
};

struct http_options {
    const struct http_port *ports;
    size_t port_count;
    const char *const *queue_names; /* each queue has one thread, of that name */
    size_t queue_count;
    int32_t timeout_ms; /* to send a whole request, and to take its answer */
};

/* These three are for any other thread. Stopping drops the answers under way. */
struct http_server *http_start(const struct http_options *options);
/* Takes over another listening socket for the port at this index, and closes the old one.
 * Connections stay open. */
void http_replace_socket(struct http_server *server, size_t port, int fd);
void http_stop(struct http_server *server);

/* The rest are for handlers. */

/* The decoded value of a query parameter, or NULL. */
const char *http_parameter(struct http_exchange *exchange, const char *name);
struct slice http_request_body(struct http_exchange *exchange);
/* Before any of the answer is sent. */
void http_add_header(struct http_exchange *exchange, const char *name, const char *value);
/* Sends the next part of a long answer in place of `body`, and waits until the socket has taken
 * it. The connection ends with the answer. False if the client has gone, or the server is stopping.
 */
bool http_stream(struct http_exchange *exchange, struct slice bytes);
