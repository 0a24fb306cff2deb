#include "core/serve/internal.h"

#include <inttypes.h>

static int32_t negotiate(const struct session_settings *limits, int32_t timeout_ms)
{
    return LESSER(GREATER(timeout_ms, limits->min_timeout_ms), limits->max_timeout_ms);
}

void handshake_receive(struct caller *caller, struct slice frame)
{
    struct desk *desk = caller->desk;
    struct reader r = reader_of(frame);
    reader_i32(&r);
    int64_t zxid_seen = reader_i64(&r);
    int32_t timeout_ms = reader_i32(&r);
    int64_t session = reader_i64(&r);
    struct slice password = reader_slice(&r);
    caller->wants_read_only_flag = r.left_bytes > 0;
    bool accepts_read_only = caller->wants_read_only_flag && reader_bool(&r);

    /* No reply sends the client on to another member. */
    bool serves =
        desk->mode != SERVING_NOTHING && (desk->mode != SERVING_READ_ONLY || accepts_read_only);
    if (r.failed || !serves || zxid_seen > desk->zxid) {
        if (!r.failed && serves)
            log_info("refusing a client that has seen zxid 0x%" PRIx64 ": ours is 0x%" PRIx64,
                     zxid_seen, desk->zxid);
        caller_close(caller, CALLER_CLOSING);
        return;
    }
    if (desk->mode == SERVING_READ_ONLY && session == 0 && !desk->settings->session.local) {
        reply_bare(caller, 0, desk->zxid, ZK_NOT_READ_ONLY);
        caller_close(caller, CALLER_CLOSING);
        return;
    }

    caller->stage = CALLER_GREETING;
    caller->timeout_ms = negotiate(&desk->settings->session, timeout_ms);
    uint8_t body[HANDSHAKE_BODY_BYTES] = {0};
    store_i32(body, caller->timeout_ms);
    if (password.size == PASSWORD_BYTES)
        slice_copy(body + HANDSHAKE_PASSWORD_AT, password);
    struct request *request =
        request_enqueue(caller, 0, OP_CREATE_SESSION, slice_of(body, sizeof body), 0);
    request->submission.request.session = session;
    request->submission.request.identities = SLICE_NULL;
    request->submission.request.body.size = HANDSHAKE_PASSWORD_AT;
    request_submit(request, session == 0 ? SUBMIT_WRITE : SUBMIT_RESUME);
}

static void put_greeting(struct caller *caller, int32_t timeout_ms, int64_t session,
                         const uint8_t password[PASSWORD_BYTES])
{
    struct buffer *out = &caller->output.own;
    size_t length_at = put_placeholder(out);
    put_i32(out, 0);
    put_i32(out, timeout_ms);
    put_i64(out, session);
    put_slice(out, slice_of(password, PASSWORD_BYTES));
    if (caller->wants_read_only_flag)
        put_bool(out, caller->desk->mode == SERVING_READ_ONLY);
    put_length_at(out, length_at);
    caller->statistics.packets_sent++;
    caller->desk->statistics.packets_sent++;
}

void handshake_complete(const struct request *own, int32_t error)
{
    struct caller *caller = own->caller;
    struct desk *desk = caller->desk;
    if (error != ZK_OK) {
        /* Clients take this greeting as final, so only a certain expiry gets it. */
        if (error == ZK_SESSION_EXPIRED)
            put_greeting(caller, 0, 0, (uint8_t[PASSWORD_BYTES]){0});
        caller_close(caller, CALLER_CLOSING);
        return;
    }
    caller->session = own->submission.request.session;
    caller->local_session = own->submission.local_session;
    caller->stage = CALLER_IN_SESSION;
    struct caller *earlier = desk_find_session(desk, caller->session);
    if (earlier != NULL)
        caller_close(earlier, CALLER_CLOSING);
    table_insert(&desk->sessions, &caller->by_session, hash_number((uint64_t)caller->session));
    desk->local_sessions += caller->local_session;
    put_greeting(caller, caller->timeout_ms, caller->session, own->body + HANDSHAKE_PASSWORD_AT);
    caller_touch(caller);
}
