/* failover.c: the end of a run. A healthy ensemble with busy clients loses its leader, or one
 * member is cut off. The others' clients must notice only a delay, and a member that is left alone
 * must close its own in time. */
#include "tests/simulator/client_path.h"

enum {
    TIMEOUT_MS = 4500,
    BURSTS = 6,
    CHECK_US = 100 * MS,
    LIMIT_US = 10 * 1000 * MS,
    /* For the timers of a hold, and for the close to reach a slow reader. */
    CLOSE_SLACK_US = 250 * MS,
};

static struct server *find_leader(struct world *w)
{
    for (size_t i = 0; i < w->server_count; i++) {
        struct server *s = &w->servers[i];
        if (server_is_up(s) && consensus_is_broadcasting(s->process.consensus) &&
            mode_leads(s->process.serving))
            return s;
    }
    return NULL;
}

static struct server *draw_member(struct world *w)
{
    const struct membership *m = record_newest_membership(w);
    return &w->servers[m->members[random_below(w, m->count)].id - 1];
}

static bool rest_are_a_quorum(const struct server *s)
{
    const struct membership *m = record_newest_membership(s->world);
    voter_set rest = 0;
    for (size_t i = 0; i < m->voter_count; i++)
        rest |= m->members[i].id != s->id ? membership_voter_bit(m, m->members[i].id) : 0;
    return membership_is_quorum(m, rest);
}

static void on_burst(struct world *w, void *subject, uint64_t unused)
{
    (void)unused;
    struct client *client = subject;
    if (client->conn != NULL)
        client_send_requests(w, client);
}

static void cut_off(struct server *s)
{
    struct world *w = s->world;
    for (size_t i = 0; i < w->server_count; i++)
        w->blocked_until_us[server_index(s)][i] = w->blocked_until_us[i][server_index(s)] =
            w->now_us + 2 * LIMIT_US;
    w->failover.closed_by_us =
        w->now_us + (2 * (int64_t)w->settings.quorum.election_timeout_ms + TIMEOUT_MS / 3) * MS +
        CLOSE_SLACK_US;
}

/* Its answer may be lost with the old leader's link, and it cannot be asked again. */
static bool awaits_transfer(const struct sim_conn *conn)
{
    for (size_t xid = conn->answered; xid < conn_request_count(conn); xid++) {
        if (conn_request(conn, xid)->opcode == OP_TRANSFER_LEADER)
            return true;
    }
    return false;
}

/* Returns whether the client has nothing more to show. */
static bool check_client(struct world *w, size_t index)
{
    struct failover *f = &w->failover;
    struct sim_conn *conn = f->conns[index];
    bool is_open = w->clients[index].conn != NULL;
    if (conn->server == f->victim) {
        REQUIRE(w, !is_open || w->now_us < f->closed_by_us,
                "member %" PRId64 " has no quorum, and keeps connection %zu open", f->victim->id,
                conn->number);
        return !is_open || f->closed_by_us == INT64_MAX;
    }
    if (!is_open && awaits_transfer(conn))
        return true;
    REQUIRE(w, is_open, "member %" PRId64 " survived a calm failover, and closed connection %zu",
            conn->server->id, conn->number);
    if (conn->answered < conn_request_count(conn))
        return false;
    if (conn_request(conn, conn->answered - 1)->sent_us > f->bursts_end_us)
        return true;
    request_sync(conn);
    conn_send(conn);
    return false;
}

static void on_check(struct world *w, void *subject, uint64_t since_us)
{
    bool done = true;
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        struct sim_conn *conn = w->clients[i].conn;
        done &= check_client(w, i);
        if (conn != NULL && w->now_us - conn_request(conn, conn_request_count(conn) - 1)->sent_us >
                                TIMEOUT_MS / 3 * MS) {
            request_ping(conn);
            conn_send(conn);
        }
    }
    REQUIRE(w, w->now_us < (int64_t)since_us + LIMIT_US,
            "long after a calm failover, a request is unanswered");
    w->finished = done;
    w->coverage->calm_failovers += done;
    world_schedule(w, CHECK_US, on_check, subject, since_us);
}

static void on_strike(struct world *w, void *subject, uint64_t unused)
{
    (void)unused;
    struct server *leader = subject;
    struct failover *f = &w->failover;
    uint64_t choice = rest_are_a_quorum(leader) ? random_below(w, 10) : 0;
    TRACE(w, "calm failover of kind %" PRIu64 ", under member %" PRId64, choice, leader->id);
    f->victim = choice < 3 ? NULL : leader;
    f->closed_by_us = INT64_MAX;
    if (choice < 3) {
        clients_transfer_leader(w);
    } else if (choice < 6) {
        server_crash(leader, CRASH_KILL, -1);
    } else if (choice < 7) {
        server_stop(leader);
    } else if (choice < 8) {
        leader->paused_until_us = w->now_us + 2 * LIMIT_US;
    } else {
        struct server *other = draw_member(w);
        f->victim = choice == 9 && rest_are_a_quorum(other) ? other : leader;
        /* A member that is a quorum by itself needs nobody. */
        const struct membership *m = record_newest_membership(w);
        ASSERT(!membership_is_quorum(m, membership_voter_bit(m, f->victim->id)));
        cut_off(f->victim);
    }
    world_schedule(w, CHECK_US, on_check, NULL, (uint64_t)w->now_us);
}

static void on_connecting(struct world *w, void *subject, uint64_t since_us)
{
    REQUIRE(w, w->now_us < (int64_t)since_us + LIMIT_US, "a healthy ensemble greets no client");
    struct server *leader = find_leader(w);
    bool ready = leader != NULL;
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        struct client *client = &w->clients[i];
        if (client->conn == NULL)
            client_connect(draw_member(w), client);
        w->failover.conns[i] = client->conn;
        ready &= client->conn->answered > 0;
    }
    if (!ready) {
        world_schedule(w, CHECK_US / 4, on_connecting, subject, since_us);
        return;
    }
    int64_t span_us = 8 * (2 * w->network_us + w->disk_us);
    w->failover.bursts_end_us = w->now_us + span_us;
    for (size_t i = 0; i < (size_t)BURSTS * CLIENT_COUNT; i++)
        world_schedule(w, random_delay_us(w, span_us), on_burst, &w->clients[i % CLIENT_COUNT], 0);
    world_schedule(w, random_delay_us(w, span_us / 2), on_strike, leader, 0);
}

void failover_start(struct world *w)
{
    /* Small limits would add elections and snapshots, which may close connections. */
    const struct consensus_options *limits = &w->servers[0].options;
    if (w->mixed || limits->final_counter != 0 || limits->backlog_bytes != 0 ||
        limits->cache_bytes != 0) {
        w->finished = true;
        return;
    }
    for (size_t i = 0; i < CLIENT_COUNT; i++)
        w->clients[i] = (struct client){.timeout_ms = TIMEOUT_MS};
    on_connecting(w, NULL, (uint64_t)w->now_us);
}
