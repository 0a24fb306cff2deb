/* listener.h: the connections of one HTTP port, and the limits that libevent does not set on them:
 * how many there are, how long a whole request may take, and who may send a large one.
 *
 * Thread: the HTTP thread, or any one while that is not running. */
#pragma once

#include "io/http/http.h"

struct http_listener;
struct event_base;
struct evhttp_request;
struct http_conn;

enum {
    LONGEST_TRANSFER_MS = 60 * 60 * 1000 /* of a snapshot, either way */
};

struct http_listener_callbacks {
    /* Reading stops, and no time limit runs, until http_conn_begin_answer. */
    void (*on_request)(void *context, const struct http_port *port, struct http_conn *conn,
                       struct evhttp_request *request);
    /* The connection of a request that has not been released is gone. */
    void (*on_gone)(void *exchange);
    void *context;
};

struct http_listener *http_listener_open(struct event_base *base, const struct http_port *port,
                                         int32_t timeout_ms,
                                         struct http_listener_callbacks callbacks);
/* Takes over a listening socket in place of the one that it had. */
void http_listener_use_socket(struct http_listener *listener, int fd);
/* Frees the requests of the connections that are still there. */
void http_listener_close(struct http_listener *listener);

/* Its strings last until the connection is gone. */
struct http_client http_conn_client(const struct http_conn *conn);
/* `exchange` is what on_gone gets. NULL releases the request to libevent. */
void http_conn_attach(struct http_conn *conn, void *exchange);
/* Starts the time limit for taking an answer. */
void http_conn_begin_answer(struct http_conn *conn, bool is_transfer);
/* Takes the value of each X-Forwarded-For header in turn. */
void http_note_forwarded_for(struct http_client *client, struct slice header);
