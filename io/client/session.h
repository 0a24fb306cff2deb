/* session.h: the inside of a client, and how it gets and keeps a connection. Private to io/client.
 *
 * Thread and memory: as in client.h. */
#pragma once

#include "core/base/list.h"
#include "io/client/client.h"
#include "io/client/link.h"

/* A request that awaits its reply. */
struct pending {
    struct list link;
    int32_t xid;
    int32_t op;
    bool abandoned;     /* its caller was interrupted */
    char *watched_path; /* NULL unless it sets or removes a watch */
    int32_t watch_argument;
};

struct client {
    struct client_state state;
    struct client_options options;
    struct endpoint *servers;
    char *chroot;
    size_t next_server;
    int64_t deadline_ms;

    uint8_t password[PASSWORD_BYTES];
    bool ever_connected;
    bool ever_logged_in; /* by SASL */
    bool login_failed;   /* on the last connection; `cause` says why */
    bool may_own_nodes;  /* so that closing the session is worth a new connection */
    struct buffer auth_frames;
    struct list watches;
    struct buffer events; /* each an i32 type, an i64 zxid and a path */
    size_t events_taken_bytes;
    char *event_path;

    struct link link;
    struct buffer unsent; /* frames gathered for one write */
    struct list pending;
    int32_t last_xid;
    int64_t sent_ms;
    int64_t silent_since_ms; /* INT64_MAX unless the server owes an answer */
    struct error cause;      /* of the last failed or lost connection */
};

/* Tries the servers in turn. Gives ZK_OPERATION_TIMEOUT at `until_ms`. */
int32_t session_connect(struct client *client, int64_t until_ms);
/* The next frame of a connected session, pinging meanwhile. */
int32_t session_read_frame(struct client *client, int64_t until_ms, struct slice *frame);
/* The next frame while a connection is being set up. A longer one is LINK_REFUSED. */
enum link_result session_await_frame(struct client *client, size_t most_bytes, int64_t until_ms,
                                     struct slice *frame);
/* sasl.c: authenticates a connection that has just got its session. */
int32_t session_log_in(struct client *client, const struct endpoint *server, int64_t until_ms);
void session_queue_event(struct client *client, int32_t type, int64_t zxid, struct slice path);
