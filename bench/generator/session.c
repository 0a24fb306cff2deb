#include "bench/generator/session.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_REPLY_BYTES = 1 << 29,
    RECONNECT_PAUSE_MS = 5,
    HEAD_BYTES = FRAME_LENGTH_BYTES + REPLY_HEADER_BYTES,
};

static const struct server *server_of(const struct session *session)
{
    const struct options *options = session->driver->runner->options;
    return &options->servers[(session->index + session->reconnect_count) % options->server_count];
}

void session_fail(struct session *session, const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.text, sizeof error.text, format, arguments);
    va_end(arguments);
    runner_fail(session->driver->runner, "connection %zu to %s: %s", session->index,
                server_of(session)->name, error.text);
}

static void advance(struct session *session)
{
    const struct phase *phase = session->driver->phase;
    if (phase != NULL && phase->advance != NULL && !runner_has_failed(session->driver->runner))
        phase->advance(session);
}

static void set_state(struct session *session, enum session_state state)
{
    session->driver->busy -= session->state == SESSION_CONNECTING;
    session->driver->busy += state == SESSION_CONNECTING;
    session->state = state;
}

void session_drop(struct session *session)
{
    if (session->conn != NULL)
        tcp_conn_close(session->conn);
    session->conn = NULL;
    timer_cancel(&session->reconnect_timer);
    list_remove(&session->unflushed);
    session->driver->busy -= session->in_flight;
    session->in_flight = 0;
    session->output.size = session->partial.size = 0;
    set_state(session, SESSION_CLOSED);
}

static void start_connecting(struct session *session)
{
    struct driver *driver = session->driver;
    const struct options *options = driver->runner->options;
    session->conn =
        tcp_conn_open(driver->conns, server_of(session), options->tls, session->index, session);
    if (session->conn == NULL) {
        session_fail(session, "cannot make a socket: %s", strerror(errno));
        session_drop(session);
        return;
    }
    if (session->take_part != NULL)
        tcp_conn_expect_bulk(session->conn);
    set_state(session, SESSION_CONNECTING);
    session->waiting_since_ns = now_ns();
    put_client_handshake(&session->output,
                         (struct client_handshake){
                             .last_zxid = session->last_zxid,
                             .timeout_ms = (int32_t)options->session_timeout_ms,
                             .session = session->id,
                             .password = slice_of(session->password, PASSWORD_BYTES),
                         });
}

static void on_reconnect_timer(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, reconnect_timer);
    session->reconnect_count++;
    if (runner_is_stopping(session->driver->runner) && was_interrupted())
        session_drop(session);
    else
        start_connecting(session);
}

static void on_lost(void *owner, const char *reason)
{
    struct session *session = owner;
    struct driver *driver = session->driver;
    enum session_state state = session->state;
    /* A server may hang up on a close before its reply is out. */
    bool was_closing = state == SESSION_CLOSING && session->in_flight == 1;
    session_drop(session);
    if (was_closing) {
        advance(session);
    } else if (LOAD_RELAXED(driver->runner->reconnects) && state != SESSION_CLOSING) {
        set_state(session, SESSION_CONNECTING);
        loop_set_timer(driver->loop, &session->reconnect_timer,
                       loop_now_ms(driver->loop) + RECONNECT_PAUSE_MS);
    } else if (state == SESSION_CONNECTING) {
        session_fail(session, "cannot open a session: %s%s", reason,
                     session->index > 0 ? " (is maxClientCnxns too low?)" : "");
    } else {
        session_fail(session, "connection lost: %s", reason);
    }
}

static void count_received(struct session *session)
{
    STORE_RELAXED(session->driver->received_count, session->driver->received_count + 1);
}

static void take_handshake(struct session *session, struct reader *frame)
{
    struct server_handshake granted = reader_server_handshake(frame);
    if (frame->failed || granted.protocol_version != 0) {
        session_fail(session, "wrong content: a malformed handshake");
    } else if (granted.timeout_ms <= 0) {
        session_fail(session, "session 0x%lx has expired", session->id);
    } else if (session->id != 0 && granted.session != session->id) {
        session_fail(session, "wrong content: session 0x%lx resumed as 0x%lx", session->id,
                     granted.session);
    } else {
        session->id = granted.session;
        session->timeout_ms = granted.timeout_ms;
        slice_copy(session->password, granted.password);
        set_state(session, SESSION_OPEN);
    }
}

static void take_event(struct session *session, struct reply *reply)
{
    const struct runner *runner = session->driver->runner;
    struct watcher_event event = reader_watcher_event(&reply->body);
    if (reply->error != ZK_OK || reply->body.failed || reply->body.left_bytes > 0 ||
        event.state != STATE_CONNECTED)
        session_fail(session, "wrong content: a malformed watch event");
    else if (runner->on_event == NULL)
        session_fail(session, "wrong content: an event for %.*s, which it never watched",
                     SLICE_ARGS(event.path));
    else
        runner->on_event(session, (enum watch_event)event.type, event.path);
}

static const char *check_content(struct session *session, const struct request *request,
                                 struct reply *reply)
{
    const char *problem = request->check != NULL ? request->check(session, request, reply) : NULL;
    if (UNLIKELY(reply->body.failed))
        return "the reply is cut short";
    if (UNLIKELY(problem == NULL && reply->body.left_bytes > 0))
        return "the reply has bytes to spare";
    return problem;
}

static void take_reply(struct session *session, int32_t xid, struct reply *reply)
{
    if (UNLIKELY(session->in_flight == 0)) {
        session_fail(session, "wrong order: reply %d answers no request", xid);
        return;
    }
    /* A copy, since the check may send requests and so move the ring. */
    struct request request = session->requests[session->oldest];
    session->oldest = (session->oldest + 1) & (session->capacity - 1);
    session->in_flight--;
    session->driver->busy--;

    const char *problem = NULL;
    if (UNLIKELY(xid != request.xid))
        session_fail(session, "wrong order: reply %d came where %d was due", xid, request.xid);
    else if (UNLIKELY(reply->error != ZK_OK && reply->error != request.tolerated))
        session_fail(session, "wrong error code: %d for request %d (opcode %d)", reply->error, xid,
                     request.opcode);
    else if (UNLIKELY(reply->zxid < session->last_zxid))
        session_fail(session, "wrong order: zxid 0x%lx came after 0x%lx", reply->zxid,
                     session->last_zxid);
    else if (UNLIKELY((problem = check_content(session, &request, reply)) != NULL))
        session_fail(session, "wrong content for request %d (opcode %d): %s", xid, request.opcode,
                     problem);

    session->last_zxid = reply->zxid;
    if (request.since_ns != 0)
        driver_complete(session->driver, request.since_ns);
    if (request.opcode != OP_PING || request.since_ns != 0)
        count_received(session);
    if (request.opcode == OP_CLOSE_SESSION)
        session_drop(session);
}

static void take_frame(struct session *session, struct slice bytes)
{
    struct reply reply = {.body = reader_of(bytes)};
    if (UNLIKELY(session->state == SESSION_CONNECTING)) {
        count_received(session);
        take_handshake(session, &reply.body);
        return;
    }
    struct reply_header header = reader_reply_header(&reply.body);
    reply.zxid = header.zxid;
    reply.error = header.error;
    if (UNLIKELY(reply.body.failed)) {
        session_fail(session, "wrong content: a reply of %zu bytes", bytes.size);
    } else if (header.xid == XID_EVENT) {
        count_received(session);
        take_event(session, &reply);
    } else {
        tcp_conn_confirm(session->conn);
        take_reply(session, header.xid, &reply);
    }
}

static void take_body_part(struct session *session, struct slice part)
{
    int32_t xid = load_i32(session->partial.data + FRAME_LENGTH_BYTES);
    session->body_left_bytes -= part.size;
    const struct request *request =
        session->in_flight > 0 ? &session->requests[session->oldest] : NULL;
    if (request == NULL || request->xid != xid || request->opcode != OP_GET_CHILDREN2) {
        buffer_append(&session->partial, part);
        return;
    }
    const char *problem = session->take_part(session, request, part);
    if (problem != NULL)
        session_fail(session, "wrong content for request %d (opcode %d): %s", xid, request->opcode,
                     problem);
}

/* Returns how many of the bytes it took. */
static size_t take_in_parts(struct session *session, struct slice bytes)
{
    struct buffer *partial = &session->partial;
    bool has_head = partial->size >= HEAD_BYTES;
    bytes.size =
        LESSER(bytes.size, has_head ? session->body_left_bytes : HEAD_BYTES - partial->size);
    if (has_head) {
        take_body_part(session, bytes);
    } else {
        buffer_append(partial, bytes);
        if (partial->size < HEAD_BYTES)
            return bytes.size;
        size_t total = frame_total_bytes(buffer_slice(partial));
        if (total < HEAD_BYTES || total > MAX_REPLY_BYTES)
            session_fail(session, "wrong content: a frame of %zu bytes", total);
        session->body_left_bytes = total - HEAD_BYTES;
    }
    if (session->body_left_bytes == 0) {
        struct slice frame = slice_from(buffer_slice(partial), FRAME_LENGTH_BYTES);
        partial->size = 0;
        take_frame(session, frame);
    }
    return bytes.size;
}

static void on_received(void *owner, struct slice bytes)
{
    struct session *session = owner;
    struct buffer *partial = &session->partial;
    session->waiting_since_ns = session->driver->now_ns = now_ns();
    while (bytes.size > 0 && session->conn != NULL && !runner_has_failed(session->driver->runner)) {
        if (UNLIKELY(session->take_part != NULL) && session->state != SESSION_CONNECTING) {
            bytes = slice_from(bytes, take_in_parts(session, bytes));
            continue;
        }
        size_t wanted = frame_total_bytes(partial->size > 0 ? buffer_slice(partial) : bytes);
        if (LIKELY(partial->size == 0 && wanted <= bytes.size)) {
            take_frame(session,
                       slice_of(bytes.data + FRAME_LENGTH_BYTES, wanted - FRAME_LENGTH_BYTES));
            bytes = slice_from(bytes, wanted);
        } else if (wanted > MAX_REPLY_BYTES) {
            session_fail(session, "wrong content: a frame of %zu bytes (is this a client port?)",
                         wanted);
        } else {
            size_t taken = LESSER(wanted - partial->size, bytes.size);
            buffer_append(partial, slice_of(bytes.data, taken));
            bytes = slice_from(bytes, taken);
            struct slice frame = buffer_slice(partial);
            if (frame.size == frame_total_bytes(frame)) {
                partial->size = 0;
                take_frame(session, slice_from(frame, FRAME_LENGTH_BYTES));
            }
        }
    }
    /* Replies no longer count after a failure, but the close must still get out. */
    if (UNLIKELY(runner_has_failed(session->driver->runner)) && session->conn != NULL)
        tcp_conn_confirm(session->conn);
    advance(session);
    if (session->output.size > 0)
        session_want_flush(session);
}

static void on_writable(void *owner)
{
    struct session *session = owner;
    if (session->output.size > 0)
        session_want_flush(session);
}

const struct tcp_conn_events session_tcp_conn_events = {on_writable, on_received, on_lost};

void session_init(struct session *session, struct driver *driver, size_t index)
{
    *session = (struct session){
        .driver = driver, .index = index, .reconnect_timer.fire = on_reconnect_timer};
}

void session_free(struct session *session)
{
    free(session->requests);
    buffer_free(&session->output);
    buffer_free(&session->partial);
}

void session_grow(struct session *session)
{
    uint32_t capacity = GREATER(2 * session->capacity, 2);
    struct request *requests = must_alloc(capacity * sizeof *requests);
    for (uint32_t i = 0; i < session->in_flight; i++)
        requests[i] = session->requests[(session->oldest + i) & (session->capacity - 1)];
    free(session->requests);
    session->requests = requests;
    session->capacity = capacity;
    session->oldest = 0;
}

void session_flush(struct session *session)
{
    if (session->conn == NULL || !tcp_conn_is_writable(session->conn) || session->output.size == 0)
        return;
    bool is_alone = session->in_flight == 1 && session->driver->runner->options->pipeline == 1;
    session->sent_ns = session->driver->now_ns;
    tcp_conn_send(session->conn, &session->output, is_alone);
}

void session_tick(struct session *session)
{
    const struct driver *driver = session->driver;
    int64_t third_ns = (int64_t)session->timeout_ms * NS_PER_MS / 3;
    bool is_waiting = session->in_flight > 0 || session->state == SESSION_CONNECTING;
    if (LOAD_RELAXED(driver->runner->reconnects) && session->conn != NULL && is_waiting &&
        driver->now_ns - session->waiting_since_ns > third_ns)
        on_lost(session, "no answer");
    else if (session->state == SESSION_OPEN && session->output.size == 0 &&
             driver->now_ns - session->sent_ns > third_ns)
        session_ping(session, 0);
}

void session_open(struct session *session)
{
    ASSERT(session->state == SESSION_CLOSED);
    session->id = session->last_zxid = 0;
    memset(session->password, 0, PASSWORD_BYTES);
    start_connecting(session);
}

void session_close(struct session *session)
{
    session_end_request(session,
                        session_begin_request(session, OP_CLOSE_SESSION, (struct request){0}));
    set_state(session, SESSION_CLOSING);
}
