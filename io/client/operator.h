/* operator.h: requests to a server on this host over its operator socket. The kernel says who is
 * asking, so no credential is sent.
 *
 * Thread: any that may block. */
#pragma once

#include "io/client/endpoint.h"

enum {
    OPERATOR_OK = 200
};

/* Returns a connection for operator_get, or -1 if none is available: see operator_socket_connect.
 * `server` is any TCP port of the server. With `tls`, that port must also show a certificate that
 * it accepts: by the rules of HTTPS if `is_http`, else of the client port. */
int operator_connect(const struct endpoint *server, bool is_http, struct tls_context *tls);

struct operator_request {
    const char *path;
    int64_t silence_ms; /* how long to wait for each part of the answer */
    void (*on_head)(void *context, int status, struct slice headers); /* may be NULL */
    int (*on_body)(void *context, struct slice part, struct error *error);
    void *context;
};

/* Closes `fd`. Returns the HTTP status once the whole answer has come, or -1. */
int operator_get(int fd, const struct operator_request *request, struct error *error);
