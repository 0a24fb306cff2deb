/* session.h: one client session. It checks each reply's place, error code, zxid and length, and
 * leaves the content to the request's own check. An idle session pings.
 *
 * Thread: its driver's. */
#pragma once

#include "bench/generator/runner.h"
#include "core/wire/client_codec.h"
#include "core/wire/stat.h"

struct node_set;
struct request;

struct reply {
    int64_t zxid;
    int32_t error; /* ZK_OK or the request's `tolerated` */
    struct reader body;
};

/* Reads the whole body. Returns NULL, or what is wrong with it. It may send further requests. */
typedef const char *reply_check(struct session *session, const struct request *request,
                                struct reply *reply);

struct request {
    reply_check *check;              /* NULL if the reply has no body */
    int64_t since_ns;                /* 0 unless the request is a timed operation */
    const struct node_set *node_set; /* this, `key` and `version` are for the check */
    uint64_t key;
    int32_t version;
    int32_t tolerated;
    int32_t opcode;
    int32_t xid;
};

enum session_state {
    SESSION_CLOSED,
    SESSION_CONNECTING,
    SESSION_OPEN,
    SESSION_CLOSING,
};

struct session {
    CACHE_ALIGNED struct driver *driver;
    size_t index;
    enum session_state state;
    int32_t last_xid;
    struct request *requests; /* a ring */
    uint32_t capacity;
    uint32_t oldest;
    uint32_t in_flight;
    struct buffer output;
    struct list unflushed;
    struct tcp_conn *conn;
    struct buffer partial; /* the start of a frame */
    /* If set before the session opens, it gets the bodies of getChildren2 replies piece by piece,
     * and their checks get none. That saves copying long lists together. Returns NULL, or what is
     * wrong. */
    const char *(*take_part)(struct session *session, const struct request *request,
                             struct slice bytes);
    size_t body_left_bytes;
    int64_t last_zxid;
    int64_t sent_ns;
    int64_t waiting_since_ns;

    /* The workload's, to count with. */
    uint64_t cursor;
    uint64_t limit;

    int64_t id;
    int32_t timeout_ms;
    uint8_t password[PASSWORD_BYTES];
    size_t reconnect_count;
    struct timer reconnect_timer;
};

extern const struct tcp_conn_events session_tcp_conn_events;

void session_init(struct session *session, struct driver *driver, size_t index);
void session_free(struct session *session);
void session_flush(struct session *session);
void session_tick(struct session *session);

/* Starts a new session on a closed one. */
void session_open(struct session *session);
void session_close(struct session *session);
/* Hangs up and leaves the session for the server to expire. */
void session_drop(struct session *session);
/* Fails the run, naming the session and its server. */
PRINTF_LIKE(2) void session_fail(struct session *session, const char *format, ...);

/* Whether the session should be given another request, to have `depth` in flight. */
static inline bool session_has_room(const struct session *session, int64_t depth)
{
    return session->in_flight < depth && session->state == SESSION_OPEN &&
           !runner_is_stopping(session->driver->runner);
}

void session_grow(struct session *session);

static inline void session_want_flush(struct session *session)
{
    if (!list_is_linked(&session->unflushed))
        list_append(&session->driver->unflushed, &session->unflushed);
}

/* Put the body into `session->output`, then pass the result to session_end_request. */
static inline size_t session_begin_request(struct session *session, enum opcode opcode,
                                           struct request request)
{
    if (UNLIKELY(session->in_flight == session->capacity))
        session_grow(session);
    session->last_xid = xid_after(session->last_xid);
    request.xid = opcode == OP_PING ? XID_PING : session->last_xid;
    request.opcode = opcode;
    if (session->in_flight == 0)
        session->waiting_since_ns = session->driver->now_ns;
    session->requests[(session->oldest + session->in_flight++) & (session->capacity - 1)] = request;
    session->driver->busy++;
    return put_request_header(&session->output, request.xid, opcode);
}

static inline void session_end_request(struct session *session, size_t frame)
{
    put_length_at(&session->output, frame);
    session_want_flush(session);
}

static inline void session_ping(struct session *session, int64_t since_ns)
{
    struct request request = {.since_ns = since_ns};
    session_end_request(session, session_begin_request(session, OP_PING, request));
}
