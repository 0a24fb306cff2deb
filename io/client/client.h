/* client.h: a small blocking ZooKeeper client for tools. It connects on first use, pings while it
 * waits, and after a lost connection resumes its session on the next server, with its identities
 * and watches. Paths are relative to the chroot. The usual requests are in requests.h.
 *
 * Functions return a zk_error, or CLIENT_INTERRUPTED. ZK_CONNECTION_LOSS means that the request
 * may or may not have been carried out; ZK_OPERATION_TIMEOUT also that the time allowed is over.
 * ZK_SESSION_EXPIRED is returned once: the next request opens a new session.
 *
 * Thread: one at a time, which may block.
 * Memory: whatever a reply or an event points to lasts until the next call on the client. */
#pragma once

#include "core/wire/protocol.h"
#include "core/wire/reader.h"
#include "io/client/endpoint.h"

struct client;
struct sasl_login;

enum {
    CLIENT_INTERRUPTED = -1000,
    /* Not a watch's event: the session is back after a lost connection. */
    CLIENT_EVENT_RESUMED = -1,
};

struct client_options {
    const char *servers;           /* host:port[,host:port...][/chroot] */
    int session_timeout_ms;        /* 0 for 30 s */
    int connect_timeout_ms;        /* how long a request tries to reach a server; 0 for 10 s */
    bool accept_read_only;         /* a member that has no quorum will do */
    struct tls_context *tls;       /* borrowed; NULL for plain text */
    const char *credential;        /* user:password for a digest identity, or NULL */
    const struct sasl_login *sasl; /* borrowed; NULL for no SASL */
    const char *server_principal;  /* _HOST stands for the server; NULL for zookeeper/_HOST */
};

/* Connects to nothing yet. NULL if the server list is malformed. */
struct client *client_create(const struct client_options *options, struct error *error);
/* Closes the session, waiting briefly, and frees the client. Accepts NULL. */
void client_destroy(struct client *client);

/* Does nothing while connected. */
int32_t client_connect(struct client *client);
/* Drops the connection and keeps the session: the next request resumes it on the next server. */
void client_disconnect(struct client *client);
/* Proves an identity, such as ("digest", "user:password"), on this and every later connection. */
int32_t client_add_auth(struct client *client, const char *scheme, struct slice credential);

/* Calls give up at this time on clock_now_ms. INT64_MAX, the default, is never. */
void client_set_deadline(struct client *client, int64_t deadline_ms);
/* Calls return CLIENT_INTERRUPTED rather than wait while `fd` is readable. -1 for none. */
void client_set_interrupt(struct client *client, int fd);

struct client_request {
    int32_t op;
    const char *path;  /* NULL if the body does not start with one */
    bool watch;        /* exists, getData and getChildren2 */
    struct slice rest; /* the encoded fields that follow */
};

/* Sends one request and waits for its reply. It is never sent twice. */
int32_t client_call(struct client *client, struct client_request request, struct reader *reply);
/* Pipelining: after client_connect, submit many, then receive once for each, in order. After a
 * result that is not the server's answer (see client_was_answered) the rest are forgotten. */
void client_submit(struct client *client, struct client_request request);
int32_t client_receive(struct client *client, struct reader *reply);
bool client_was_answered(int32_t result);
/* The replies that are still due will be passed over. */
void client_abandon(struct client *client);

struct client_event {
    int32_t type; /* a watch_event or CLIENT_EVENT_RESUMED */
    int64_t zxid; /* -1 if the server does not say */
    const char *path;
};

/* Keeps the session alive until there is an event, or until `until_ms`, when the result is
 * ZK_OPERATION_TIMEOUT. It goes on reconnecting for as long as that. */
int32_t client_next_event(struct client *client, int64_t until_ms, struct client_event *event);

struct client_state {
    int64_t session; /* 0 before the first connection */
    int32_t session_timeout_ms;
    bool secret_password; /* the password does not follow from the id */
    int64_t last_zxid;
    int64_t handshake_ms;                /* when the latest connection asked for its session */
    const char *chroot;                  /* "" for none */
    const struct endpoint *connected_to; /* NULL while disconnected */
    const struct endpoint *servers;
    size_t server_count;
};

const struct client_state *client_state(const struct client *client);
/* A result in words. For a failed connection it names the last server tried and the cause. */
const char *client_explain(const struct client *client, int32_t result);

/* While the chroot is lifted, paths are absolute. That is for the nodes under /zookeeper. */
void client_lift_chroot(struct client *client, bool lifted);
/* The path as the server knows it, for the caller to free. */
char *client_server_path(const struct client *client, const char *path);
/* The reverse, pointing into `path`. */
struct slice client_own_path(const struct client *client, struct slice path);
