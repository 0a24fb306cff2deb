/* replies.c: checks each frame that a client receives against its request and the history. */
#include "tests/simulator/client_path.h"

#include "core/wire/stat.h"

static void check_greeting(struct sim_conn *conn, struct reader *frame)
{
    struct world *w = conn->world;
    struct server_handshake greeting = reader_server_handshake(frame);
    REQUIRE(w, !frame->failed, "connection %zu gets a malformed greeting", conn->number);
    conn->answered++;
    if (greeting.timeout_ms <= 0) {
        REQUIRE(w, conn->session != 0 || conn_request(conn, 0)->applied_error != ZK_OK,
                "a new session is refused as expired");
        w->coverage->wrong_passwords += conn->wrong_password;
        if (!conn->wrong_password)
            client_lose_session(conn);
        return;
    }
    REQUIRE(w, !conn->wrong_password, "connection %zu is let in with a wrong password",
            conn->number);
    REQUIRE(w,
            conn->session != 0 ? greeting.session == conn->session
                               : conn_request(conn, 0)->applied_zxid != 0,
            "connection %zu is given a session that it did not ask for", conn->number);
    conn->session = greeting.session;
    client_greeted(conn, greeting);
}

static bool shows_node(struct reader *body, int32_t opcode, const struct node_state *node)
{
    bool right = true;
    if (opcode == OP_GET_DATA)
        right = token_in(reader_slice(body)) == node->token;
    if (opcode == OP_GET_CHILDREN2) {
        int32_t count = reader_i32(body);
        right = count == node->child_count;
        for (; count > 0 && !body->failed; count--)
            reader_slice(body);
    }
    struct zk_stat stat = reader_stat(body);
    return right && !body->failed && body->left_bytes == 0 && stat.mzxid == node->mzxid &&
           stat.pzxid == node->pzxid && stat.child_count == node->child_count;
}

static void check_read(struct sim_conn *conn, const struct sim_request *r,
                       struct reply_header header, struct reader *body)
{
    struct world *w = conn->world;
    const struct node_state *node = &record_effects(w, header.zxid)->nodes[r->path];
    REQUIRE(w,
            node->exists ? header.error == ZK_OK && shows_node(body, r->opcode, node)
                         : header.error == ZK_NO_NODE,
            "connection %zu reads %s, and not as it was at 0x%" PRIx64, conn->number,
            known_paths[r->path], header.zxid);
    w->coverage->reads_answered++;
    if (!r->watches || (!node->exists && r->opcode != OP_EXISTS))
        return;
    enum watched how = r->opcode == OP_GET_CHILDREN2 ? WATCHED_CHILDREN
                       : node->exists                ? WATCHED_DATA
                                                     : WATCHED_ABSENT;
    conn->watches.paths[how] |= 1U << r->path;
}

static void check_write(struct sim_conn *conn, const struct sim_request *r,
                        struct reply_header header, struct reader *body)
{
    struct world *w = conn->world;
    int32_t error = header.error;
    if (r->opcode == OP_MULTI && error == ZK_OK) {
        /* Of a failed multi, the parts before the failing one say ZK_OK. */
        while (error == ZK_OK && reader_multi_result_header(body).type == OP_ERROR && !body->failed)
            error = reader_i32(body);
        w->coverage->multis += error == ZK_OK;
    }
    REQUIRE(w, header.zxid == r->applied_zxid && error == r->applied_error,
            "connection %zu is answered with error %d at 0x%" PRIx64
            " for a write that ended with %d at 0x%" PRIx64,
            conn->number, error, header.zxid, r->applied_error, r->applied_zxid);
    REQUIRE(w, header.zxid > conn->seen_zxid,
            "connection %zu was shown its write 0x%" PRIx64 " in reply to an earlier request",
            conn->number, header.zxid);
    if (conn->owner != NULL)
        conn->server->process.acked_zxid = GREATER(conn->server->process.acked_zxid, header.zxid);
    if (error == ZK_SESSION_EXPIRED || r->opcode == OP_CLOSE_SESSION)
        client_lose_session(conn);
}

static void check_not_before(const struct sim_conn *conn, int64_t zxid, int64_t floor_zxid,
                             const char *what)
{
    REQUIRE(conn->world, record_precedes(conn->world, floor_zxid, zxid),
            "connection %zu is answered at 0x%" PRIx64 ", though 0x%" PRIx64 " %s", conn->number,
            zxid, floor_zxid, what);
}

static void check_reply(struct sim_conn *conn, struct reply_header header, struct reader *body)
{
    struct world *w = conn->world;
    size_t xid = conn->answered++;
    REQUIRE(w, xid < conn_request_count(conn), "connection %zu gets a reply too many",
            conn->number);
    struct sim_request *r = conn_request(conn, xid);
    r->answered_us = w->now_us;
    int32_t expected = r->opcode == OP_PING           ? XID_PING
                       : r->opcode == OP_SET_WATCHES2 ? XID_SET_WATCHES
                                                      : (int32_t)xid;
    REQUIRE(w, header.xid == expected, "connection %zu gets the reply to %d in place of %d",
            conn->number, header.xid, expected);
    REQUIRE(w, record_effects(w, header.zxid)->has_nodes,
            "connection %zu is shown 0x%" PRIx64 ", which no member has served", conn->number,
            header.zxid);
    check_not_before(conn, header.zxid, conn->seen_zxid, "was shown to its client before");
    check_not_before(conn, header.zxid, r->acked_zxid, "was acknowledged by its member before");
    watches_check_none_due(conn, header.zxid);

    switch (r->opcode) {
    case OP_EXISTS:
    case OP_GET_DATA:
    case OP_GET_CHILDREN2:
        check_read(conn, r, header, body);
        break;
    case OP_SYNC:
        check_not_before(conn, header.zxid, r->newest_zxid, "was seen before its sync began");
        break;
    case OP_ADD_WATCH:
        conn->watches.paths[r->watches ? WATCHED_RECURSIVELY : WATCHED_PERSISTENTLY] |= 1U
                                                                                        << r->path;
        break;
    case OP_SET_WATCHES2:
        watches_check_restored(conn, conn->seen_zxid, header.zxid);
        break;
    case OP_PING:
    case OP_TRANSFER_LEADER:
        break;
    default:
        check_write(conn, r, header, body);
    }
    conn->seen_zxid = header.zxid;
}

static void check_frame(struct sim_conn *conn, struct reader frame)
{
    if (conn->answered == 0) {
        check_greeting(conn, &frame);
        return;
    }
    struct reply_header header = reader_reply_header(&frame);
    REQUIRE(conn->world, !frame.failed, "connection %zu gets a malformed reply", conn->number);
    TRACE(conn->world, "has sent connection %zu xid %d, zxid 0x%" PRIx64 ", error %d", conn->number,
          header.xid, header.zxid, header.error);
    if (header.xid == XID_EVENT)
        watches_check_event(conn, header.zxid, reader_watcher_event(&frame));
    else
        check_reply(conn, header, &frame);
}

void replies_receive(struct sim_conn *conn)
{
    struct reader frames = reader_of(buffer_slice(&conn->received));
    while (frames.left_bytes >= frame_total_bytes(reader_rest(&frames))) {
        conn->heard_us = conn->world->now_us;
        check_frame(conn, reader_of(reader_slice(&frames)));
    }
    if (frames.left_bytes < conn->received.size)
        buffer_consume(&conn->received, conn->received.size - frames.left_bytes);
}
