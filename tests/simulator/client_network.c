/* client_network.c: carries bytes between clients and shards, cut anywhere and at any pace. */
#include "tests/simulator/client_path.h"

struct sim_conn *conn_open(struct server *s, struct client *client)
{
    struct world *w = s->world;
    struct sim_conn *conn = must_alloc(sizeof *conn);
    *conn = (struct sim_conn){
        .world = w,
        .number = conn_count(w),
        .client = client,
        .server = s,
        .heard_us = w->now_us,
        .superseded_zxid = INT64_MAX,
        .reader_us = random_percent(w, 10) ? 50 * MS : w->network_us,
    };
    buffer_append(&w->conns, slice_of(&conn, sizeof conn));
    shards_accept(conn);
    return conn;
}

static void move_piece(struct world *w, struct buffer *from, struct buffer *to)
{
    if (from->size == 0)
        return;
    size_t bytes = random_percent(w, 25) ? 1 + random_below(w, from->size) : from->size;
    buffer_append(to, slice_of(from->data, bytes));
    buffer_consume(from, bytes);
}

static void on_reach_server(struct world *w, void *subject, uint64_t unused)
{
    (void)unused;
    struct sim_conn *conn = subject;
    conn->moving_to_server = false;
    if (conn->owner == NULL)
        return;
    move_piece(w, &conn->to_server, &conn->arrived);
    shards_notice(conn);
    if (conn->to_server.size > 0)
        conn_send(conn);
}

void conn_send(struct sim_conn *conn)
{
    struct world *w = conn->world;
    if (!conn->moving_to_server && conn->owner != NULL) {
        conn->moving_to_server = true;
        world_schedule(w, random_delay_us(w, w->network_us), on_reach_server, conn, 0);
    }
}

static void on_reach_client(struct world *w, void *subject, uint64_t unused)
{
    (void)unused;
    struct sim_conn *conn = subject;
    conn->moving_to_client = false;
    move_piece(w, &conn->to_client, &conn->received);
    if (conn->owner != NULL) {
        conn->client_conn.sending_bytes = conn->to_client.size * w->backlog_scale;
        if (conn->client_conn.wait == CONN_AWAITS_OUTPUT)
            shards_notice(conn);
    }
    w->running = conn->server;
    replies_receive(conn);
    if (conn->to_client.size > 0)
        conn_send_back(conn);
    else if (conn->shut_down)
        client_lose_connection(conn);
}

void conn_send_back(struct sim_conn *conn)
{
    struct world *w = conn->world;
    if (!conn->moving_to_client && !conn->hung_up) {
        conn->moving_to_client = true;
        world_schedule(w, random_delay_us(w, conn->reader_us), on_reach_client, conn, 0);
    }
}

void conn_hang_up(struct sim_conn *conn)
{
    if (conn == NULL || conn->hung_up)
        return;
    conn->hung_up = true;
    conn_send(conn);
}

void client_network_free(struct world *w)
{
    for (size_t i = 0; i < conn_count(w); i++) {
        struct sim_conn *conn = conn_at(w, i);
        struct buffer *buffers[] = {&conn->requests, &conn->received,  &conn->due,
                                    &conn->missed,   &conn->to_server, &conn->to_client,
                                    &conn->arrived,  &conn->input};
        for (size_t each = 0; each < ARRAY_COUNT(buffers); each++)
            buffer_free(buffers[each]);
        free(conn);
    }
    buffer_free(&w->conns);
}
