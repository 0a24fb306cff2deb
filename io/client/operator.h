/* operator.h: an operator's requests to a server. One on this host is asked over its operator
 * socket, where the kernel says who is asking, and any other over its admin port.
 *
 * Thread: any that may block. */
#pragma once

#include "io/client/client.h"

#include <jansson.h>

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
    const char *post; /* the body of a POST, which may be empty; NULL for a GET */
};

/* An `on_body` whose context is a struct buffer. It gives up at 1 GiB. */
int operator_append_body(void *buffer, struct slice part, struct error *error);

/* Closes `fd`. Returns the HTTP status once the whole answer has come, or -1. */
int operator_get(int fd, const struct operator_request *request, struct error *error);

/* The same, to the Paddock whose client port is `member`, by whichever way reaches it. The path
 * starts with /commands, wherever the server has those. Only the admin port is sent the credential,
 * once it has shown that it is that member's, and with TLS in `options` never in the clear. */
int operator_ask(const struct client_options *options, const struct endpoint *member,
                 const struct operator_request *request, struct error *error);
/* Words an answer that came in place of a stream. */
void operator_explain(int status, struct slice body, struct error *error);
/* Runs an admin command, given as its name and any query. Returns the answer, or NULL if there is
 * none or it is an error. */
json_t *operator_command(const struct client_options *options, const struct endpoint *member,
                         const char *command, const char *post, struct error *error);
