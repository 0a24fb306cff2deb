/* clients.c: when clients send, and when they move. They know of a server only what their
 * connections tell them. They are rude on purpose: they restart their xids, move on with requests
 * in flight, and go on writing to the connection that they have left. */
#include "tests/simulator/client_path.h"

enum {
    THINK_US = 500 * MS,
};

static bool is_current(const struct sim_conn *conn)
{
    return conn->client != NULL && conn->client->conn == conn;
}

static bool is_connected(const struct client *client)
{
    return client->conn != NULL && client->conn->answered > 0;
}

/* Keeps what the next connection must be told. */
static void leave(struct client *client)
{
    struct sim_conn *conn = client->conn;
    client->conn = NULL;
    client->seen_zxid = conn->seen_zxid;
    if (!conn->awaits_set_watches)
        client->watches = conn->watches;
}

void client_lose_connection(struct sim_conn *conn)
{
    if (is_current(conn))
        leave(conn->client);
    conn_hang_up(conn);
}

void client_lose_session(struct sim_conn *conn)
{
    if (is_current(conn))
        conn->client->session = 0;
    client_lose_connection(conn);
}

void client_greeted(struct sim_conn *conn, struct server_handshake greeting)
{
    struct client *client = conn->client;
    if (client == NULL) {
        conn->world->probed |= 1U << server_index(conn->server);
        conn_hang_up(conn);
        return;
    }
    if (!is_current(conn))
        return;
    client->session = greeting.session;
    slice_copy(client->password, greeting.password);
    if (conn->awaits_set_watches) {
        request_set_watches(conn);
        conn_send(conn);
    }
}

static struct sim_conn *open_with_handshake(struct server *s, struct client *client)
{
    struct sim_conn *conn = conn_open(s, client);
    request_handshake(conn, (struct client_handshake){
                                .last_zxid = client->seen_zxid,
                                .timeout_ms = client->timeout_ms,
                                .session = client->session,
                                .password = slice_of(client->password, PASSWORD_BYTES),
                            });
    conn_send(conn);
    return conn;
}

void client_connect(struct server *s, struct client *client)
{
    client->conn = open_with_handshake(s, client);
    TRACE(s->world, "connection %zu is to member %" PRId64 ", for session 0x%" PRIx64,
          client->conn->number, s->id, client->session);
    client->conn->awaits_set_watches = client->session != 0;
    client->conn->resent = client->watches;
}

/* It must be refused, and must leave the session and its connection alone. */
static void try_wrong_password(struct server *s, struct client *client)
{
    size_t at = random_below(s->world, PASSWORD_BYTES);
    client->password[at] ^= 1;
    open_with_handshake(s, client)->wrong_password = true;
    client->password[at] ^= 1;
}

static void on_late_write(struct world *w, void *subject, uint64_t left)
{
    struct sim_conn *conn = subject;
    if (left == 0 || w->calm || conn->hung_up) {
        conn_hang_up(conn);
        return;
    }
    w->coverage->late_writes++;
    request_write(conn);
    conn_send(conn);
    int64_t usual_us = random_percent(w, 80) ? 3 * w->network_us : THINK_US / 10;
    world_schedule(w, random_delay_us(w, usual_us), on_late_write, conn, left - 1);
}

static void move(struct world *w, struct client *client)
{
    struct sim_conn *old = client->conn;
    struct server *s = old != NULL && random_percent(w, 30) ? old->server : random_server(w);
    if (!server_is_up(s))
        return;
    if (old != NULL) {
        uint64_t late_writes = is_connected(client) ? random_below(w, 5) : 0;
        leave(client);
        world_schedule(w, random_delay_us(w, 2 * w->network_us), on_late_write, old, late_writes);
    }
    if (client->session == 0)
        client->timeout_ms = TICK_MS * (2 + (int32_t)random_below(w, 5));
    client_connect(s, client);
}

void client_send_requests(struct world *w, struct client *client)
{
    /* One client does not write, so that its syncs do not wait behind writes of its own. */
    bool writes = client != &w->clients[0];
    for (uint64_t count = 1 + random_below(w, 7); count > 0; count--) {
        uint64_t choice = random_below(w, 100);
        if (choice < 4)
            request_ping(client->conn);
        else if (choice < 38)
            request_read(client->conn);
        else if (choice < 44 || !writes)
            request_sync(client->conn);
        else
            request_write(client->conn);
    }
    conn_send(client->conn);
}

/* The others fall silent now and then, and their sessions expire under them. */
static bool pings(const struct world *w, const struct client *client)
{
    return client < &w->clients[CLIENT_COUNT / 2];
}

static void act(struct world *w, struct client *client)
{
    const struct sim_conn *conn = client->conn;
    bool gives_up = conn != NULL && conn->answered < conn_request_count(conn) &&
                    w->now_us - conn->heard_us > (int64_t)client->timeout_ms * MS;
    if (w->now_us < client->silent_until_us)
        return;
    if (conn == NULL || (!client->is_stubborn && (gives_up || random_percent(w, 7))))
        move(w, client);
    else if (!pings(w, client) && random_percent(w, 10))
        client->silent_until_us =
            w->now_us + (client->timeout_ms + (int64_t)random_below(w, 2 * TICK_MS)) * MS;
    else if (is_connected(client) && server_is_up(conn->server) && random_percent(w, 1))
        try_wrong_password(conn->server, client);
    else if (is_connected(client))
        client_send_requests(w, client);
}

static void on_client_turn(struct world *w, void *subject, uint64_t again)
{
    struct client *client = subject;
    if (w->calm)
        return;
    act(w, client);
    if (again)
        world_schedule(
            w, 1 + (int64_t)random_below(w, is_connected(client) ? 2 * THINK_US : THINK_US / 2),
            on_client_turn, client, again);
}

static void on_ping_due(struct world *w, void *subject, uint64_t unused)
{
    struct client *client = subject;
    if (w->calm)
        return;
    if (is_connected(client)) {
        request_ping(client->conn);
        conn_send(client->conn);
    }
    world_schedule(w, GREATER(client->timeout_ms, TICK_MS) / 3 * MS, on_ping_due, client, unused);
}

void clients_start(struct world *w)
{
    for (struct client *client = w->clients; client < w->clients + CLIENT_COUNT; client++) {
        client->is_stubborn = random_percent(w, 30);
        if (pings(w, client))
            on_ping_due(w, client, 0);
        world_schedule(w, random_delay_us(w, 50 * MS), on_client_turn, client, true);
    }
}

void clients_burst(struct world *w)
{
    for (uint64_t count = 1 + random_below(w, 5); count > 0; count--) {
        struct client *client = &w->clients[random_below(w, CLIENT_COUNT)];
        world_schedule(w, random_delay_us(w, 2 * w->network_us + w->disk_us), on_client_turn,
                       client, false);
    }
}

static void send_as_operator(struct world *w, void (*request)(struct sim_conn *))
{
    size_t first = random_below(w, CLIENT_COUNT);
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        struct client *client = &w->clients[(first + i) % CLIENT_COUNT];
        if (is_connected(client) && w->now_us >= client->silent_until_us) {
            request(client->conn);
            conn_send(client->conn);
            return;
        }
    }
}

void clients_reconfigure(struct world *w)
{
    send_as_operator(w, request_reconfig);
}

void clients_transfer_leader(struct world *w)
{
    send_as_operator(w, request_transfer);
}

void clients_probe(struct server *s)
{
    static const uint8_t no_password[PASSWORD_BYTES] = {0};
    if (s->process.submitted.size > 0)
        return;
    struct sim_conn *conn = conn_open(s, NULL);
    request_handshake(conn, (struct client_handshake){
                                .timeout_ms = TICK_MS,
                                .password = slice_of(no_password, sizeof no_password),
                            });
    conn_send(conn);
}
