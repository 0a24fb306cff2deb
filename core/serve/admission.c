#include "core/serve/internal.h"

#include "core/txn/lookahead.h"

#include <inttypes.h>

/* Cuts a connection's bytes into frames and takes each in, or says why it has to wait. This is the
 * only place where a connection pauses: whatever is admitted runs at its place in the stream. */

enum {
    LENGTH_BYTES = 4,
    /* Once so much of a frame has come, the rest is read only if the budget has room for it. */
    LARGE_FRAME_BYTES = 8 << 10,
    /* While a budget is tight, a connection that holds so much of it pauses. */
    TIGHT_PAUSE_BYTES = 16 << 10,
    TIGHT_PAUSE_REQUESTS = 16,
    NO_ZXID = -1
};

static void close_after(struct client_conn *client, int32_t xid, int64_t zxid, int32_t error)
{
    reply_bare(client, xid, zxid, error);
    client_conn_close(client, CONN_CLOSING);
}

static void refuse_in_turn(struct client_conn *client, int32_t xid, int32_t opcode, int32_t error)
{
    request_enqueue(client, xid, opcode, SLICE_NULL, 0)->refusal = error;
    queue_serve_ready(client);
}

static void admit_read(struct client_conn *client, int32_t xid, int32_t opcode, struct slice body)
{
    if (client->first != NULL) {
        request_enqueue(client, xid, opcode, body,
                        read_estimate_bytes(client->shard, opcode, body));
        return;
    }
    serve_read(client, xid, opcode, body, client_conn_identities(client));
    client->untimed_replies++;
}

bool shard_may_log_auth_failure(struct shard *shard)
{
    return log_limit_admits(&shard->auth_failure_lines, shard->now_us / 1000, LOG_LEVEL_WARN,
                            "failures to authenticate");
}

void client_conn_log_auth_failure(struct client_conn *client, const char *cause)
{
    if (shard_may_log_auth_failure(client->shard))
        log_warn("session 0x%" PRIx64 " from %.*s failed to authenticate: %s", client->session,
                 SLICE_ARGS(client_conn_address(client)), cause);
}

static void admit_auth(struct client_conn *client, int32_t xid, struct slice body)
{
    struct reader r = reader_of(body);
    reader_i32(&r);
    struct slice scheme = reader_slice(&r);
    struct slice credential = reader_slice(&r);
    enum credential_verdict verdict = CREDENTIAL_ENDS_CONNECTION;
    if (!r.failed) {
        verdict = client->shard->host->add_credential(client, scheme, credential,
                                                      client_conn_edit_identities(client));
        client_conn_identities_changed(client);
    }
    if (verdict == CREDENTIAL_ACCEPTED) {
        reply_bare(client, xid, 0, ZK_OK);
        return;
    }
    client->shard->statistics.auth_failures++;
    client_conn_log_auth_failure(client, "its auth request was refused");
    if (verdict == CREDENTIAL_REFUSED)
        reply_bare(client, xid, 0, ZK_AUTH_FAILED);
    client_conn_close(client, CONN_CLOSING);
}

static void admit_sasl(struct client_conn *client, int32_t xid, struct slice body)
{
    struct reader r = reader_of(body);
    struct slice token = reader_slice(&r);
    if (r.failed) {
        client_conn_close(client, CONN_CLOSING);
        return;
    }
    client->in_sasl = true;
    client->sasl_xid = xid;
    client->shard->host->begin_sasl(client, token);
}

static void admit_sync(struct client_conn *client, int32_t xid, struct slice body)
{
    struct reader r = reader_of(body);
    reader_slice(&r);
    if (r.failed)
        refuse_in_turn(client, xid, OP_SYNC, ZK_MARSHALLING_ERROR);
    else
        request_submit(request_enqueue(client, xid, OP_SYNC, body, 0), SUBMIT_SYNC);
}

static void admit_transfer(struct client_conn *client, int32_t xid, struct slice body)
{
    const struct shard *shard = client->shard;
    struct reader r = reader_of(body);
    int64_t member = reader_i64(&r);
    const struct node *root = view_find(shard->tree, shard->view, slice_text("/"));
    if (r.failed) {
        refuse_in_turn(client, xid, OP_TRANSFER_LEADER, ZK_MARSHALLING_ERROR);
    } else if (!access_granted(&shard->settings->access,
                               version_acl(view_version(root, shard->view)), PERM_ADMIN,
                               client_conn_identities(client))) {
        refuse_in_turn(client, xid, OP_TRANSFER_LEADER, ZK_NO_AUTH);
    } else {
        struct request *request = request_enqueue(client, xid, OP_TRANSFER_LEADER, body, 0);
        request->submission.target_member = member;
        request_submit(request, SUBMIT_TRANSFER_LEADER);
    }
}

static void admit_submission(struct client_conn *client, enum request_route route, int32_t xid,
                             int32_t opcode, struct slice body)
{
    if (client->shard->mode == SERVING_READ_ONLY && opcode != OP_CLOSE_SESSION)
        refuse_in_turn(client, xid, opcode, ZK_NOT_READ_ONLY);
    else if (route == ROUTE_WRITE)
        write_admit(client, xid, opcode, body);
    else if (route == ROUTE_SYNC)
        admit_sync(client, xid, body);
    else
        admit_transfer(client, xid, body);
}

/* These two are answered outside the order of writes, so they travel alone. */
static bool travels_alone(const struct client_conn *client, int32_t opcode)
{
    return opcode == OP_TRANSFER_LEADER || (opcode == OP_CLOSE_SESSION && client->local_session);
}

/* False if the frame has to wait, perhaps in a `line`. */
static bool admit_request(struct client_conn *client, struct slice frame, struct list **line)
{
    if (frame.size < REQUEST_HEADER_BYTES || client->moved) {
        client_conn_close(client, CONN_CLOSING);
        return true;
    }
    int32_t xid = load_i32(frame.data), opcode = load_i32(frame.data + sizeof xid);
    struct slice body = slice_from(frame, REQUEST_HEADER_BYTES);
    enum request_route route = opcode_info_of(opcode)->route;
    if (route == ROUTE_AUTH) {
        admit_auth(client, xid, body);
        return true;
    }
    if (route == ROUTE_SASL) {
        admit_sasl(client, xid, body);
        return true;
    }
    if (!client->sufficient) {
        client->shard->statistics.auth_failures++;
        client_conn_log_auth_failure(client, "it has no identity of a required scheme");
        close_after(client, xid, 0, ZK_SESSION_CLOSED_REQUIRE_AUTH);
        return true;
    }

    client_conn_touch(client);
    if (route == ROUTE_READ) {
        struct shard *shard = client->shard;
        if (UNLIKELY(!list_is_empty(&shard->senders) ||
                     !list_is_empty(&shard->list_batches.by_age)) &&
            (*line = list_batches_line_for(client, opcode, body)) != NULL)
            return false;
        if (!turn_admits_read(client, opcode, body)) {
            *line = &shard->costly_reads;
            return false;
        }
        client->has_batch_turn = false;
        admit_read(client, xid, opcode, body);
    } else if (route == ROUTE_UNKNOWN) {
        close_after(client, xid, NO_ZXID, ZK_UNIMPLEMENTED);
    } else {
        if (client->first != NULL &&
            (travels_alone(client, opcode) || travels_alone(client, client->first->opcode)))
            return false;
        if (!queue_may_submit(client))
            return false;
        admit_submission(client, route, xid, opcode, body);
    }
    return true;
}

static bool admit_within_rate(struct client_conn *client, struct slice frame, struct list **line)
{
    if (UNLIKELY(client->rate.is_limited) && !rate_admits_request(client, frame))
        return false;
    bool admitted = admit_request(client, frame, line);
    if (admitted)
        client->rate.has_reserved = false;
    return admitted;
}

static bool is_word(const uint8_t *bytes)
{
    for (int i = 0; i < WORD_BYTES; i++) {
        if (bytes[i] < 'a' || bytes[i] > 'z')
            return false;
    }
    return true;
}

static size_t admit_word(struct client_conn *client, struct slice bytes)
{
    struct reader r = reader_of(bytes);
    struct slice word = reader_take(&r, WORD_BYTES);
    bool has_argument =
        slice_is(word, "stmk") && settings_word_allowed(client->shard->settings, "stmk");
    int64_t argument = has_argument ? reader_i64(&r) : 0;
    if (r.failed)
        return 0;
    client->stage = CONN_WORD;
    client->statistics.packets_received++;
    client->shard->statistics.packets_received++;
    client->shard->host->begin_word(client, word, argument);
    return bytes.size;
}

static enum client_conn_wait what_it_waits_for(const struct client_conn *client, size_t work_limit)
{
    const struct shard *shard = client->shard;
    if (client->stage == CONN_NEW)
        return CONN_WANTS_INPUT;
    if (client->stage != CONN_IN_SESSION || client->in_sasl || !list_is_empty(&client->gaps))
        return CONN_AWAITS_SERVER;
    if (client_conn_backlog_bytes(client) >=
        (shard->output_account.is_tight ? TIGHT_PAUSE_BYTES : PAUSE_AT_OUTPUT_BYTES))
        return CONN_AWAITS_OUTPUT;
    if (client->queued >= PAUSE_AT_QUEUED_REQUESTS || client->queued_bytes >= PAUSE_AT_QUEUED_BYTES)
        return CONN_AWAITS_SERVER;
    if (shard->request_account.is_tight &&
        (client->queued >= TIGHT_PAUSE_REQUESTS || client->queued_bytes >= TIGHT_PAUSE_BYTES))
        return CONN_AWAITS_SERVER;
    return shard->work < work_limit ? CONN_WANTS_INPUT : CONN_WANTS_TURN;
}

void admission_reserve_frame(struct client_conn *client)
{
    client->receives_large_frame = true;
    budget_recharge(&client->shard->request_account, &client->input_charge_bytes,
                    client->large_frame_bytes);
}

/* Frames that have room finish, whereas all that came at once could each be left half read. */
static void await_large_frame(struct client_conn *client, size_t frame_bytes, struct list **line)
{
    struct shard *shard = client->shard;
    client->large_frame_bytes = frame_bytes;
    if (!shard->request_account.is_tight && list_is_empty(&shard->large_frames)) {
        admission_reserve_frame(client);
        return;
    }
    shard->statistics.budget_pauses += client->line != &shard->large_frames;
    client->wait = CONN_AWAITS_SERVER;
    *line = &shard->large_frames;
}

/* Returns the bytes that it took: 0 if there is no whole frame, or if that has to wait. */
static size_t admit_frame(struct client_conn *client, struct slice bytes, struct list **line)
{
    if (bytes.size < LENGTH_BYTES)
        return 0;
    bool is_first = client->stage == CONN_NEW;
    if (is_first && is_word(bytes.data))
        return admit_word(client, bytes);
    int32_t length = load_i32(bytes.data);
    int32_t most = client->shard->max_frame_bytes;
    if (length < 0 || length > most) {
        bool suspended = most != client->shard->settings->client.max_frame_bytes;
        log_warn(
            "closing a connection: it announced a frame of %d bytes, and jute.maxbuffer is %d%s",
            length, most, suspended ? " while a member may be a ZooKeeper" : "");
        client_conn_close(client, CONN_CLOSING);
        return bytes.size;
    }
    if (bytes.size - LENGTH_BYTES < (size_t)length) {
        if (bytes.size >= LARGE_FRAME_BYTES && !client->receives_large_frame)
            await_large_frame(client, LENGTH_BYTES + (size_t)length, line);
        return 0;
    }
    client->receives_large_frame = false;

    struct slice frame = slice_of(bytes.data + LENGTH_BYTES, (size_t)length);
    bool admitted = false;
    if (UNLIKELY(shard_is_behind(client->shard)) && !lag_admits(client, frame, bytes.size))
        *line = &client->shard->awaiting_entries;
    else
        admitted = is_first ? queue_may_submit(client) : admit_within_rate(client, frame, line);
    if (!admitted) {
        client->wait = CONN_AWAITS_SERVER;
        return 0;
    }
    if (is_first)
        handshake_receive(client, frame);
    client->statistics.packets_received++;
    client->shard->statistics.packets_received++;
    client->awaiting_bytes -= LESSER(client->awaiting_bytes, LENGTH_BYTES + frame.size);
    return LENGTH_BYTES + frame.size;
}

static void look_ahead(const struct client_conn *client, struct slice bytes)
{
    const struct tree *tree = client->shard->tree;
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

size_t client_conn_receive(struct client_conn *client, struct slice bytes)
{
    size_t taken = 0;
    size_t work_limit = client->shard->work + turn_work_left(client->shard);
    struct list *line = NULL;
    if (bytes.size >= LENGTH_BYTES &&
        !lease_admits(client, client->stage == CONN_NEW && is_word(bytes.data))) {
        client->wait = CONN_AWAITS_SERVER;
        return 0;
    }
    for (size_t count = 0;
         (client->wait = what_it_waits_for(client, work_limit)) == CONN_WANTS_INPUT; count++) {
        /* From the second frame on, so that a lone request pays nothing. */
        if (count % LOOKAHEAD_REQUESTS == 1 && taken < bytes.size &&
            client->stage == CONN_IN_SESSION)
            look_ahead(client, slice_from(bytes, taken));
        size_t frame_bytes = admit_frame(client, slice_from(bytes, taken), &line);
        if (frame_bytes == 0)
            break;
        taken += frame_bytes;
    }
    /* One that has been served goes to the back. */
    if (taken > 0)
        turn_wait_in(client, NULL);
    turn_wait_in(client, line);
    if (!client->receives_large_frame)
        budget_recharge(&client->shard->request_account, &client->input_charge_bytes,
                        bytes.size - taken);
    if (client->wait != CONN_AWAITS_SERVER || client->stage != CONN_IN_SESSION)
        list_remove(&client->held_up);
    else if (!list_is_linked(&client->held_up))
        list_append(&client->shard->held_up, &client->held_up);
    return taken;
}
