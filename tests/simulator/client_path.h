/* client_path.h: what the files between a client's bytes and consensus ask of one another. */
#pragma once

#include "tests/simulator/world.h"

#include "core/wire/client_codec.h"

enum {
    PATH_BYTES = 32,
    /* A token names the request that wrote it: its connection's number, and then its xid. */
    TOKEN_XID_BITS = 20,
};

struct sim_request {
    int32_t opcode;
    enum known_path path;
    bool watches; /* for an addWatch: recursively */
    bool kept;    /* it creates a node that nothing deletes */
    int64_t sent_us;
    int64_t answered_us;
    int64_t effect_zxid;  /* the transaction that holds its token, once there is one */
    int64_t newest_zxid;  /* that anyone had seen when it was sent */
    int64_t acked_zxid;   /* the newest write that its member had acknowledged by then */
    int64_t applied_zxid; /* these two are of its transaction, once it has one */
    int32_t applied_error;
};

/* A client's connection, with both its ends. It stays in memory until the run ends. */
struct sim_conn {
    struct world *world;
    size_t number;
    struct client *client; /* NULL for a probe */
    struct server *server;

    /* The client's end. */
    struct buffer requests; /* by xid; the handshake is the first */
    size_t answered;
    struct buffer received;
    bool hung_up;
    bool wrong_password;
    int64_t session;
    int32_t timeout_ms;
    int64_t heard_us;
    int64_t seen_zxid; /* of the last reply; before that, what the handshake said */

    struct watch_set watches;
    int64_t watched_zxid; /* every event through this transaction has come, or is in `due` */
    struct buffer due;
    struct watch_set resent; /* by setWatches; all of them until that is answered */
    struct buffer missed;    /* struct path_event, that came ahead of that answer */
    bool awaits_set_watches;

    int64_t last_effect_zxid; /* of its writes */
    int64_t superseded_zxid;  /* at which a later connection got its session, or INT64_MAX */

    /* The network. */
    struct buffer to_server;
    struct buffer to_client;
    bool moving_to_server;
    bool moving_to_client;
    int64_t reader_us; /* how long the client takes to read */

    /* The server's end. */
    struct sim_shard *owner; /* NULL once that end is gone */
    struct list in_owner;
    int64_t shard_turn_us;
    bool has_had_output;
    bool shut_down; /* it sends no more, though its submissions may keep it in memory */
    struct client_conn client_conn;
    struct buffer arrived; /* since its shard last collected input */
    struct buffer input;
};

static inline size_t conn_request_count(const struct sim_conn *conn)
{
    return conn->requests.size / sizeof(struct sim_request);
}

static inline struct sim_request *conn_request(const struct sim_conn *conn, size_t xid)
{
    ASSERT(xid < conn_request_count(conn));
    return (struct sim_request *)conn->requests.data + xid;
}

static inline int64_t conn_token(const struct sim_conn *conn, size_t xid)
{
    return (int64_t)(conn->number << TOKEN_XID_BITS | xid);
}

static inline size_t conn_count(const struct world *w)
{
    return w->conns.size / sizeof(struct sim_conn *);
}

static inline struct sim_conn *conn_at(const struct world *w, size_t number)
{
    ASSERT(number < conn_count(w));
    return ((struct sim_conn **)w->conns.data)[number];
}

/* client_network.c */

/* The server must be up. */
struct sim_conn *conn_open(struct server *s, struct client *client);
/* Carries `to_server` there, in pieces. */
void conn_send(struct sim_conn *conn);
/* Carries `to_client` there, and then the close if the server's end is gone. */
void conn_send_back(struct sim_conn *conn);
/* The client reads no more. What it has sent still arrives. Accepts NULL. */
void conn_hang_up(struct sim_conn *conn);

/* shards.c */

void shards_accept(struct sim_conn *conn);
/* Bytes have arrived or left, or the client's close has come. */
void shards_notice(struct sim_conn *conn);

/* requests.c: each appends to `to_server`. */

void request_handshake(struct sim_conn *conn, struct client_handshake handshake);
void request_set_watches(struct sim_conn *conn);
void request_ping(struct sim_conn *conn);
void request_read(struct sim_conn *conn);
void request_sync(struct sim_conn *conn);
void request_write(struct sim_conn *conn);
void request_reconfig(struct sim_conn *conn);
void request_transfer(struct sim_conn *conn);
void name_kept(char path[PATH_BYTES], int64_t token);

/* replies.c */

/* Checks and removes the whole frames in `received`. */
void replies_receive(struct sim_conn *conn);

/* watches.c */

void watches_check_event(struct sim_conn *conn, int64_t zxid, struct watcher_event event);
/* A reply has come with this zxid, so no event up to it may be outstanding. */
void watches_check_none_due(struct sim_conn *conn, int64_t zxid);
/* setWatches was answered at `zxid`, for a client that had seen `since_zxid`. */
void watches_check_restored(struct sim_conn *conn, int64_t since_zxid, int64_t zxid);

/* effects.c */

extern const char *const known_paths[KNOWN_PATHS];

/* PATH_OTHER if it is not among them. */
enum known_path known_path_of(struct slice path);
enum known_path known_parent(enum known_path path);
/* Of the server's tree as it is now. `outcome` is NULL at the start of serving. */
void effects_record(struct server *s, const struct txn_outcome *outcome);
/* 0 if the node is missing or holds none. */
int64_t token_at(const struct server *s, struct slice path);
int64_t token_in(struct slice data);

/* sessions.c */

void sessions_note_applied(struct server *s, const struct txn_outcome *outcome);
/* At the start of serving, since what was applied before that is not reported. */
void sessions_note_tree(struct server *s);
/* The client is sending a closeSession. */
void sessions_note_close(const struct sim_conn *conn);
/* Its shard is sending this. */
void sessions_check_output(struct sim_conn *conn, struct slice output);

/* clients.c */

void client_connect(struct server *s, struct client *client);
void client_send_requests(struct world *w, struct client *client);
void client_greeted(struct sim_conn *conn, struct server_handshake greeting);
void client_lose_session(struct sim_conn *conn);
void client_lose_connection(struct sim_conn *conn);
