/* requests.c: draws requests, writes their bytes, and notes what their replies must respect. */
#include "tests/simulator/client_path.h"

#include "core/acl/access.h"

#include <stdio.h>

void name_kept(char path[PATH_BYTES], int64_t token)
{
    snprintf(path, PATH_BYTES, "/kept%" PRIx64, token);
}

static struct sim_request *note(struct sim_conn *conn, int32_t opcode)
{
    struct sim_request r = {
        .opcode = opcode,
        .sent_us = conn->world->now_us,
        .newest_zxid = record_newest_zxid(conn->world),
        .acked_zxid = conn->owner != NULL ? conn->server->process.acked_zxid : 0,
    };
    size_t xid = conn_request_count(conn);
    TRACE(conn->world, "connection %zu sends xid %zu, opcode %d", conn->number, xid, opcode);
    buffer_append(&conn->requests, slice_of(&r, sizeof r));
    return conn_request(conn, xid);
}

/* Pass the result to put_length_at after the body. */
static size_t begin(struct sim_conn *conn, int32_t opcode)
{
    note(conn, opcode);
    return put_request_header(&conn->to_server, (int32_t)conn_request_count(conn) - 1, opcode);
}

static struct sim_request *newest(const struct sim_conn *conn)
{
    return conn_request(conn, conn_request_count(conn) - 1);
}

static enum known_path draw_path(struct world *w, enum known_path first)
{
    return first + (enum known_path)random_below(w, KNOWN_PATHS - first);
}

void request_handshake(struct sim_conn *conn, struct client_handshake handshake)
{
    note(conn, OP_CREATE_SESSION);
    conn->session = handshake.session;
    conn->timeout_ms = handshake.timeout_ms;
    conn->seen_zxid = handshake.last_zxid;
    put_client_handshake(&conn->to_server, handshake);
}

void request_set_watches(struct sim_conn *conn)
{
    struct buffer *out = &conn->to_server;
    note(conn, OP_SET_WATCHES2);
    size_t frame = put_request_header(out, XID_SET_WATCHES, OP_SET_WATCHES2);
    put_i64(out, conn->seen_zxid);
    for (enum watched how = 0; how < WATCHED_WAYS; how++) {
        put_i32(out, __builtin_popcount(conn->resent.paths[how]));
        for (enum known_path path = 0; path < KNOWN_PATHS; path++) {
            if (conn->resent.paths[how] >> path & 1)
                put_text(out, known_paths[path]);
        }
    }
    put_length_at(out, frame);
}

void request_ping(struct sim_conn *conn)
{
    note(conn, OP_PING);
    put_ping_request(&conn->to_server);
}

void request_read(struct sim_conn *conn)
{
    static const int32_t opcodes[] = {OP_EXISTS, OP_GET_DATA, OP_GET_CHILDREN2};
    struct world *w = conn->world;
    struct buffer *out = &conn->to_server;
    bool adds = random_percent(w, 12);
    size_t frame =
        begin(conn, adds ? OP_ADD_WATCH : opcodes[random_below(w, ARRAY_COUNT(opcodes))]);
    struct sim_request *r = newest(conn);
    r->watches = random_percent(w, 60);
    /* Below the root are paths that effects.c does not follow. */
    r->path = draw_path(w, adds && r->watches ? PATH_A : PATH_ROOT);
    put_text(out, known_paths[r->path]);
    if (adds)
        put_i32(out, r->watches ? ADD_WATCH_RECURSIVE : ADD_WATCH_PERSISTENT);
    else
        put_bool(out, r->watches);
    put_length_at(out, frame);
}

void request_sync(struct sim_conn *conn)
{
    size_t frame = begin(conn, OP_SYNC);
    put_text(&conn->to_server, "/");
    put_length_at(&conn->to_server, frame);
}

static int64_t newest_token(const struct sim_conn *conn)
{
    return conn_token(conn, conn_request_count(conn) - 1);
}

static void put_path_and_token(struct sim_conn *conn, const char *path)
{
    put_text(&conn->to_server, path);
    put_i32(&conn->to_server, sizeof(int64_t));
    put_i64(&conn->to_server, newest_token(conn));
}

static void put_write(struct sim_conn *conn, int32_t opcode)
{
    struct world *w = conn->world;
    struct buffer *out = &conn->to_server;
    const char *path = known_paths[draw_path(w, PATH_A)];
    if (opcode == OP_DELETE)
        put_text(out, path);
    else
        put_path_and_token(conn, opcode == OP_SET_DATA && random_percent(w, 40) ? "/" : path);
    if (opcode == OP_CREATE_CONTAINER)
        put_create_options(out, acl_open(), CREATE_CONTAINER, 0);
    else if (opcode == OP_CREATE)
        put_create_options(out, acl_open(),
                           random_percent(w, 50) ? CREATE_EPHEMERAL : CREATE_PERSISTENT, 0);
    else
        put_i32(out, ANY_VERSION);
}

static int32_t draw_write_opcode(struct world *w)
{
    static const int32_t opcodes[] = {OP_CREATE,   OP_CREATE,   OP_CREATE_CONTAINER,
                                      OP_DELETE,   OP_DELETE,   OP_SET_DATA,
                                      OP_SET_DATA, OP_SET_DATA, OP_SET_DATA};
    return opcodes[random_below(w, ARRAY_COUNT(opcodes))];
}

static void put_kept_create(struct sim_conn *conn)
{
    char path[PATH_BYTES];
    name_kept(path, newest_token(conn));
    newest(conn)->kept = true;
    put_path_and_token(conn, path);
    put_create_options(&conn->to_server, acl_open(), CREATE_PERSISTENT, 0);
}

/* It ends in a setData, so that whatever it writes is still there to be checked. */
static void put_multi(struct sim_conn *conn)
{
    const int32_t opcodes[] = {draw_write_opcode(conn->world), OP_SET_DATA};
    for (size_t i = 0; i < ARRAY_COUNT(opcodes); i++) {
        put_multi_op_header(&conn->to_server, opcodes[i]);
        put_write(conn, opcodes[i]);
    }
    put_multi_ops_end(&conn->to_server);
}

void request_write(struct sim_conn *conn)
{
    uint64_t choice = random_below(conn->world, 100);
    size_t frame;
    if (choice < 1 && !conn->world->calm) {
        sessions_note_close(conn);
        frame = begin(conn, OP_CLOSE_SESSION);
    } else if (choice < 22) {
        frame = begin(conn, OP_CREATE);
        put_kept_create(conn);
    } else if (choice < 34) {
        frame = begin(conn, OP_MULTI);
        put_multi(conn);
    } else {
        frame = begin(conn, draw_write_opcode(conn->world));
        put_write(conn, newest(conn)->opcode);
    }
    put_length_at(&conn->to_server, frame);
}

static void put_server_line(struct world *w, struct buffer *text, int64_t id)
{
    int port = random_percent(w, 10) ? 2889 : 2888;
    buffer_printf(text, "%sserver.%" PRId64 "=h%" PRId64 ":%d:3888:%s;2181",
                  text->size > 0 ? "," : "", id, id, port,
                  random_percent(w, 20) ? "observer" : "participant");
}

void request_reconfig(struct sim_conn *conn)
{
    struct world *w = conn->world;
    struct buffer joining = {0};
    struct buffer leaving = {0};
    struct buffer whole = {0};
    if (random_percent(w, 30)) {
        for (int64_t id = 1; id <= (int64_t)w->server_count; id++) {
            if (random_percent(w, 70))
                put_server_line(w, &whole, id);
        }
    } else {
        if (random_percent(w, 70))
            put_server_line(w, &joining, random_server(w)->id);
        if (random_percent(w, 50))
            buffer_printf(&leaving, "%" PRId64, random_server(w)->id);
    }
    size_t frame = begin(conn, OP_RECONFIG);
    struct buffer *fields[] = {&joining, &leaving, &whole};
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
        put_slice(&conn->to_server, slice_of(fields[i]->data, fields[i]->size));
        buffer_free(fields[i]);
    }
    put_i64(&conn->to_server, ANY_VERSION);
    put_length_at(&conn->to_server, frame);
}

void request_transfer(struct sim_conn *conn)
{
    size_t frame = begin(conn, OP_TRANSFER_LEADER);
    put_i64(&conn->to_server, random_server(conn->world)->id);
    put_length_at(&conn->to_server, frame);
}
