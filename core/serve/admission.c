#include "core/serve/internal.h"

#include "core/txn/lookahead.h"

/* Cuts a connection's bytes into frames and takes each in, or says why it has to wait. This is the
 * only place where a connection pauses: whatever is admitted runs at its place in the stream. */

enum {
    LENGTH_BYTES = 4,
    NODES_VISITED_PER_TURN = 50000,
    NO_ZXID = -1
};

static void close_after(struct caller *caller, int32_t xid, int64_t zxid, int32_t error)
{
    reply_bare(caller, xid, zxid, error);
    caller_close(caller, CALLER_CLOSING);
}

static void refuse_in_turn(struct caller *caller, int32_t xid, int32_t opcode, int32_t error)
{
    request_enqueue(caller, xid, opcode, SLICE_NULL, 0)->refusal = error;
    queue_serve_ready(caller);
}

static void admit_read(struct caller *caller, int32_t xid, int32_t opcode, struct slice body)
{
    if (caller->first != NULL) {
        request_enqueue(caller, xid, opcode, body, read_estimate_bytes(caller->desk, opcode, body));
        return;
    }
    serve_read(caller, xid, opcode, body, caller_identities(caller));
    caller->untimed_replies++;
}

static void admit_auth(struct caller *caller, int32_t xid, struct slice body)
{
    struct reader r = reader_of(body);
    reader_i32(&r);
    struct slice scheme = reader_slice(&r);
    struct slice credential = reader_slice(&r);
    enum credential_verdict verdict = CREDENTIAL_ENDS_CONNECTION;
    if (!r.failed) {
        verdict = caller->desk->host->add_credential(caller, scheme, credential,
                                                     caller_edit_identities(caller));
        caller_identities_changed(caller);
    }
    if (verdict == CREDENTIAL_ACCEPTED) {
        reply_bare(caller, xid, 0, ZK_OK);
        return;
    }
    caller->desk->statistics.auth_failures++;
    if (verdict == CREDENTIAL_REFUSED)
        reply_bare(caller, xid, 0, ZK_AUTH_FAILED);
    caller_close(caller, CALLER_CLOSING);
}

static void admit_sasl(struct caller *caller, int32_t xid, struct slice body)
{
    struct reader r = reader_of(body);
    struct slice token = reader_slice(&r);
    if (r.failed) {
        caller_close(caller, CALLER_CLOSING);
        return;
    }
    caller->in_sasl = true;
    caller->sasl_xid = xid;
    caller->desk->host->begin_sasl(caller, token);
}

static void admit_sync(struct caller *caller, int32_t xid, struct slice body)
{
    struct reader r = reader_of(body);
    reader_slice(&r);
    if (r.failed)
        refuse_in_turn(caller, xid, OP_SYNC, ZK_MARSHALLING_ERROR);
    else
        request_submit(request_enqueue(caller, xid, OP_SYNC, body, 0), SUBMIT_SYNC);
}

static void admit_transfer(struct caller *caller, int32_t xid, struct slice body)
{
    const struct desk *desk = caller->desk;
    struct reader r = reader_of(body);
    int64_t member = reader_i64(&r);
    const struct node *root = view_find(desk->tree, desk->view, slice_text("/"));
    if (r.failed) {
        refuse_in_turn(caller, xid, OP_TRANSFER_LEADER, ZK_MARSHALLING_ERROR);
    } else if (!access_granted(&desk->settings->access, version_acl(view_version(root, desk->view)),
                               PERM_ADMIN, caller_identities(caller))) {
        refuse_in_turn(caller, xid, OP_TRANSFER_LEADER, ZK_NO_AUTH);
    } else {
        struct request *request = request_enqueue(caller, xid, OP_TRANSFER_LEADER, body, 0);
        request->submission.target_member = member;
        request_submit(request, SUBMIT_TRANSFER_LEADER);
    }
}

static void admit_submission(struct caller *caller, enum request_route route, int32_t xid,
                             int32_t opcode, struct slice body)
{
    if (caller->desk->mode == SERVING_READ_ONLY && opcode != OP_CLOSE_SESSION)
        refuse_in_turn(caller, xid, opcode, ZK_NOT_READ_ONLY);
    else if (route == ROUTE_WRITE)
        write_admit(caller, xid, opcode, body);
    else if (route == ROUTE_SYNC)
        admit_sync(caller, xid, body);
    else
        admit_transfer(caller, xid, body);
}

/* These two are answered outside the order of writes, so they travel alone. */
static bool travels_alone(const struct caller *caller, int32_t opcode)
{
    return opcode == OP_TRANSFER_LEADER || (opcode == OP_CLOSE_SESSION && caller->local_session);
}

/* False if the frame has to wait. */
static bool admit_request(struct caller *caller, struct slice frame)
{
    if (frame.size < REQUEST_HEADER_BYTES || caller->moved) {
        caller_close(caller, CALLER_CLOSING);
        return true;
    }
    int32_t xid = load_i32(frame.data), opcode = load_i32(frame.data + sizeof xid);
    struct slice body = slice_from(frame, REQUEST_HEADER_BYTES);
    enum request_route route = opcode_info_of(opcode)->route;
    if (route == ROUTE_AUTH) {
        admit_auth(caller, xid, body);
        return true;
    }
    if (route == ROUTE_SASL) {
        admit_sasl(caller, xid, body);
        return true;
    }
    if (!caller->sufficient) {
        caller->desk->statistics.auth_failures++;
        close_after(caller, xid, 0, ZK_SESSION_CLOSED_REQUIRE_AUTH);
        return true;
    }

    caller_touch(caller);
    if (route == ROUTE_READ) {
        admit_read(caller, xid, opcode, body);
    } else if (route == ROUTE_UNKNOWN) {
        close_after(caller, xid, NO_ZXID, ZK_UNIMPLEMENTED);
    } else {
        if (caller->first != NULL &&
            (travels_alone(caller, opcode) || travels_alone(caller, caller->first->opcode)))
            return false;
        if (!queue_may_submit(caller))
            return false;
        admit_submission(caller, route, xid, opcode, body);
    }
    return true;
}

static bool is_word(const uint8_t *bytes)
{
    for (int i = 0; i < WORD_BYTES; i++) {
        if (bytes[i] < 'a' || bytes[i] > 'z')
            return false;
    }
    return true;
}

static size_t admit_word(struct caller *caller, struct slice bytes)
{
    struct reader r = reader_of(bytes);
    struct slice word = reader_take(&r, WORD_BYTES);
    bool has_argument =
        slice_is(word, "stmk") && settings_word_allowed(caller->desk->settings, "stmk");
    int64_t argument = has_argument ? reader_i64(&r) : 0;
    if (r.failed)
        return 0;
    caller->stage = CALLER_WORD;
    caller->statistics.packets_received++;
    caller->desk->statistics.packets_received++;
    caller->desk->host->begin_word(caller, word, argument);
    return bytes.size;
}

static enum caller_wait what_it_waits_for(const struct caller *caller)
{
    if (caller->stage == CALLER_NEW)
        return CALLER_WANTS_INPUT;
    if (caller->stage != CALLER_IN_SESSION || caller->in_sasl)
        return CALLER_AWAITS_SERVER;
    if (caller_backlog_bytes(caller) >= PAUSE_AT_OUTPUT_BYTES)
        return CALLER_AWAITS_OUTPUT;
    if (caller->queued >= PAUSE_AT_QUEUED_REQUESTS || caller->queued_bytes >= PAUSE_AT_QUEUED_BYTES)
        return CALLER_AWAITS_SERVER;
    return caller->desk->work < NODES_VISITED_PER_TURN ? CALLER_WANTS_INPUT : CALLER_WANTS_TURN;
}

/* Returns the bytes that it took: 0 if there is no whole frame, or if that has to wait. */
static size_t admit_frame(struct caller *caller, struct slice bytes)
{
    if (bytes.size < LENGTH_BYTES)
        return 0;
    bool is_first = caller->stage == CALLER_NEW;
    if (is_first && is_word(bytes.data))
        return admit_word(caller, bytes);
    int32_t length = load_i32(bytes.data);
    int32_t most = caller->desk->max_frame_bytes;
    if (length < 0 || length > most) {
        bool suspended = most != caller->desk->settings->client.max_frame_bytes;
        log_warn(
            "closing a connection: it announced a frame of %d bytes, and jute.maxbuffer is %d%s",
            length, most, suspended ? " while a member may be a ZooKeeper" : "");
        caller_close(caller, CALLER_CLOSING);
        return bytes.size;
    }
    if (bytes.size - LENGTH_BYTES < (size_t)length)
        return 0;

    struct slice frame = slice_of(bytes.data + LENGTH_BYTES, (size_t)length);
    bool admitted = is_first ? queue_may_submit(caller) : admit_request(caller, frame);
    if (!admitted) {
        caller->wait = CALLER_AWAITS_SERVER;
        return 0;
    }
    if (is_first)
        handshake_receive(caller, frame);
    caller->statistics.packets_received++;
    caller->desk->statistics.packets_received++;
    return LENGTH_BYTES + frame.size;
}

static void look_ahead(const struct caller *caller, struct slice bytes)
{
    const struct tree *tree = caller->desk->tree;
    struct lookahead group;
    group.count = 0;
    struct reader frames = reader_of(bytes);
    for (int i = 0; i < LOOKAHEAD_REQUESTS && !frames.failed; i++) {
        struct reader frame = reader_of(reader_slice(&frames));
        reader_i32(&frame);
        int32_t opcode = reader_i32(&frame);
        lookahead_add_read(&group, tree, opcode, reader_rest(&frame));
    }
    lookahead_fetch(&group, tree);
}

size_t caller_receive(struct caller *caller, struct slice bytes)
{
    size_t taken = 0;
    caller->desk->work = 0;
    for (size_t count = 0; (caller->wait = what_it_waits_for(caller)) == CALLER_WANTS_INPUT;
         count++) {
        /* From the second frame on, so that a lone request pays nothing. */
        if (count % LOOKAHEAD_REQUESTS == 1 && taken < bytes.size &&
            caller->stage == CALLER_IN_SESSION)
            look_ahead(caller, slice_from(bytes, taken));
        size_t frame_bytes = admit_frame(caller, slice_from(bytes, taken));
        if (frame_bytes == 0)
            break;
        taken += frame_bytes;
    }
    if (caller->wait != CALLER_AWAITS_SERVER || caller->stage != CALLER_IN_SESSION)
        list_remove(&caller->held_up);
    else if (!list_is_linked(&caller->held_up))
        list_append(&caller->desk->held_up, &caller->held_up);
    return taken;
}
