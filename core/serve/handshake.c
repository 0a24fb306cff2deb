#include "core/serve/internal.h"

#include <inttypes.h>

static int32_t negotiate(const struct session_settings *limits, int32_t timeout_ms)
{
    return LESSER(GREATER(timeout_ms, limits->min_timeout_ms), limits->max_timeout_ms);
}

void handshake_receive(struct client_conn *client, struct slice frame)
{
    struct shard *shard = client->shard;
    struct reader r = reader_of(frame);
    reader_i32(&r);
    int64_t zxid_seen = reader_i64(&r);
    int32_t timeout_ms = reader_i32(&r);
    int64_t session = reader_i64(&r);
    struct slice password = reader_slice(&r);
    client->wants_read_only_flag = r.left_bytes > 0;
    bool accepts_read_only = client->wants_read_only_flag && reader_bool(&r);

    shard->statistics.connect_requests += !r.failed && shard->mode != SERVING_NOTHING;

    /* No reply sends the client on to another member. */
    bool serves = !shard->refuses_sessions && shard->mode != SERVING_NOTHING &&
                  (shard->mode != SERVING_READ_ONLY || accepts_read_only);
    if (r.failed || !serves || zxid_seen > shard->zxid) {
        if (!r.failed && serves)
            log_info("refusing a client that has seen zxid 0x%" PRIx64 ": ours is 0x%" PRIx64,
                     zxid_seen, shard->zxid);
        client_conn_close(client, CONN_CLOSING);
        return;
    }
    if (shard->mode == SERVING_READ_ONLY && session == 0 && !shard->settings->session.local) {
        reply_bare(client, 0, shard->zxid, ZK_NOT_READ_ONLY);
        client_conn_close(client, CONN_CLOSING);
        return;
    }

    if (!rate_admits_handshake(shard, session != 0)) {
        client_conn_close(client, CONN_CLOSING);
        return;
    }

    client->stage = CONN_HANDSHAKING;
    client->timeout_ms = negotiate(&shard->settings->session, timeout_ms);
    uint8_t body[HANDSHAKE_BODY_BYTES] = {0};
    store_i32(body, client->timeout_ms);
    if (password.size == PASSWORD_BYTES)
        slice_copy(body + HANDSHAKE_PASSWORD_AT, password);
    struct request *request =
        request_enqueue(client, 0, OP_CREATE_SESSION, slice_of(body, sizeof body), 0);
    request->submission.request.session = session;
    request->submission.request.identities = SLICE_NULL;
    request->submission.request.body.size = HANDSHAKE_PASSWORD_AT;
    request_submit(request, session == 0 ? SUBMIT_WRITE : SUBMIT_RESUME);
}

static void put_greeting(struct client_conn *client, int32_t timeout_ms, int64_t session,
                         const uint8_t password[PASSWORD_BYTES])
{
    struct buffer *out = &client->output.own;
    size_t length_at = put_placeholder(out);
    put_i32(out, 0);
    put_i32(out, timeout_ms);
    put_i64(out, session);
    put_slice(out, slice_of(password, PASSWORD_BYTES));
    if (client->wants_read_only_flag)
        put_bool(out, client->shard->mode == SERVING_READ_ONLY);
    put_length_at(out, length_at);
    client->statistics.packets_sent++;
    client->shard->statistics.packets_sent++;
}

void handshake_complete(const struct request *own, int32_t error)
{
    struct client_conn *client = own->client;
    struct shard *shard = client->shard;
    if (error != ZK_OK) {
        /* Clients take this greeting as final, so only a certain expiry gets it. */
        if (error == ZK_SESSION_EXPIRED)
            put_greeting(client, 0, 0, (uint8_t[PASSWORD_BYTES]){0});
        client_conn_close(client, CONN_CLOSING);
        return;
    }
    /* The leader's verdict may have been so long on its way that the session has expired since. */
    client->touched_us = own->arrived_us;
    client->longest_silence_us = lease_longest_silence_us(client);
    if (client_conn_is_silent(client)) {
        client_conn_close(client, CONN_CLOSING);
        return;
    }
    client->session = own->submission.request.session;
    client->local_session = own->submission.local_session;
    client->stage = CONN_IN_SESSION;
    struct client_conn *earlier = shard_find_session(shard, client->session);
    if (earlier != NULL)
        client_conn_close(earlier, CONN_CLOSING);
    table_insert(&shard->sessions, &client->by_session, hash_number((uint64_t)client->session));
    shard->local_sessions += client->local_session;
    put_greeting(client, client->timeout_ms, client->session, own->body + HANDSHAKE_PASSWORD_AT);
    client_conn_touch(client);
    log_debug("session 0x%" PRIx64 " from %.*s has %s, with a timeout of %d ms", client->session,
              SLICE_ARGS(client_conn_address(client)),
              own->submission.kind == SUBMIT_RESUME ? "reconnected" : "begun", client->timeout_ms);
}
