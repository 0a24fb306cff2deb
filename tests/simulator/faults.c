/* faults.c: the plot of a run. Faults come one after another, each amid a burst of requests, and
 * overlap. Then all is calm, and the ensemble must recover by itself. */
#include "tests/simulator/world.h"

enum {
    CALM_CHECK_US = 250 * MS,
    OPERATOR_DELAY_US = 10 * 1000 * MS,
    RECOVERY_LIMIT_US = 60 * 1000 * MS,
};

static struct server *draw_victim(struct world *w)
{
    bool wants_leader = random_percent(w, 50);
    for (size_t i = 0; wants_leader && i < w->server_count; i++) {
        struct server *s = &w->servers[i];
        struct consensus_status status;
        if (!server_is_up(s))
            continue;
        consensus_status(s->process.consensus, &status);
        if (status.role == PEER_LEADING)
            return s;
    }
    return random_server(w);
}

/* From a blink to well past every timeout. */
static int64_t draw_duration_us(struct world *w)
{
    static const int64_t scales_ms[] = {5, 50, 300, 1200, 3000};
    int64_t scale_ms = scales_ms[random_below(w, ARRAY_COUNT(scales_ms))];
    return 1 + (int64_t)random_below(w, (uint64_t)(scale_ms * MS));
}

static int64_t round_trip_us(const struct world *w)
{
    return 2 * w->network_us + w->disk_us;
}

static void on_burst(struct world *w, void *subject, uint64_t unused)
{
    (void)subject;
    (void)unused;
    clients_burst(w);
}

static void crash(struct world *w, struct server *s)
{
    enum crash how = random_percent(w, 70) ? CRASH_POWER_CUT : CRASH_KILL;
    *(how == CRASH_KILL ? &w->coverage->kills : &w->coverage->power_cuts) += server_is_up(s);
    server_crash(s, how, draw_duration_us(w));
}

static void crash_one(struct world *w)
{
    crash(w, draw_victim(w));
}

static void crash_many(struct world *w)
{
    int percent = random_percent(w, 50) ? 100 : 60;
    for (size_t i = 0; i < w->server_count; i++) {
        if (random_percent(w, percent))
            crash(w, &w->servers[i]);
    }
}

static void partition(struct world *w)
{
    uint32_t side = 1U << server_index(draw_victim(w));
    if (random_percent(w, 40))
        side |= (uint32_t)random_below(w, 1U << w->server_count);
    int64_t until_us = w->now_us + draw_duration_us(w);
    uint64_t directions = 1 + LESSER(random_below(w, 4), 2);
    int percent = random_percent(w, 75) ? 100 : 50;
    TRACE(w, "partition of 0x%x, directions %" PRIu64 ", until %" PRId64, side, directions,
          until_us / MS);
    for (size_t in = 0; in < w->server_count; in++) {
        for (size_t out = 0; out < w->server_count; out++) {
            if (!(side >> in & 1) || (side >> out & 1) || !random_percent(w, percent))
                continue;
            if (directions & 1)
                w->blocked_until_us[in][out] = until_us;
            if (directions & 2)
                w->blocked_until_us[out][in] = until_us;
        }
    }
    w->coverage->partitions++;
}

/* The leader logs proposals that reach nobody, or only one follower. */
static void strand_leader(struct world *w)
{
    size_t leader = server_index(draw_victim(w));
    size_t companion = server_index(random_server(w));
    int64_t until_us = w->now_us + 2 * MS * TICK_MS + draw_duration_us(w);
    TRACE(w, "member %zu reaches only %zu until %" PRId64, leader + 1, companion + 1,
          until_us / MS);
    for (size_t i = 0; i < w->server_count; i++) {
        if (i != companion)
            w->blocked_until_us[leader][i] = until_us;
    }
    w->coverage->partitions++;
}

/* The others know at once that the leader is gone, and it does not. `spared` may be NULL. */
static void depose(struct world *w, struct server *leader, const struct server *spared)
{
    int64_t until_us = w->now_us + 2 * MS * TICK_MS + draw_duration_us(w);
    TRACE(w, "member %" PRId64 " is cut off until %" PRId64, leader->id, until_us / MS);
    for (size_t i = 0; i < w->server_count; i++) {
        if (&w->servers[i] == spared)
            continue;
        w->blocked_until_us[server_index(leader)][i] = until_us;
        w->blocked_until_us[i][server_index(leader)] = until_us;
        network_break_links(&w->servers[i], leader);
    }
    w->coverage->partitions++;
}

static void depose_leader(struct world *w)
{
    depose(w, draw_victim(w), NULL);
}

static void on_refill_ambush(struct world *w, void *subject, uint64_t leader_index)
{
    if (!w->calm)
        depose(w, &w->servers[leader_index], subject);
}

void faults_ambush_refill(struct server *s, struct server *leader)
{
    struct world *w = s->world;
    if (w->calm || w->ambushes_left == 0 || record_newest_zxid(w) == 0 || !random_percent(w, 25))
        return;
    w->ambushes_left--;
    w->blocked_until_us[server_index(s)][server_index(leader)] =
        w->now_us + (int64_t)random_below(w, TICK_MS * MS);
    world_schedule(w, 0, on_refill_ambush, s, server_index(leader));
}

static void lose_disk(struct world *w)
{
    disk_loss_strike(draw_victim(w), draw_duration_us(w));
}

static void on_sudden_loss(struct world *w, void *subject, uint64_t unused)
{
    (void)unused;
    if (!w->calm)
        disk_loss_strike(subject, random_delay_us(w, 5 * MS));
    for (int i = 1; i <= 8; i++)
        world_schedule(w, i * TICK_MS * MS / 8, on_burst, NULL, 0);
}

/* A member helps to elect a new leader and forgets that, while the last one thinks it still leads.
 * That one's voice is heard again before it hears the others. */
static void depose_and_lose_disk(struct world *w)
{
    struct server *leader = draw_victim(w);
    struct server *victim = random_server(w);
    int64_t loss_us = 1 + (int64_t)random_below(w, 30 * (uint64_t)round_trip_us(w));
    TRACE(w, "member %" PRId64 " is cut off, and %" PRId64 " is to lose a disk", leader->id,
          victim->id);
    for (size_t i = 0; i < w->server_count; i++) {
        int64_t deaf_us = i == server_index(victim) ? 0 : draw_duration_us(w);
        w->blocked_until_us[server_index(leader)][i] = w->now_us + loss_us;
        w->blocked_until_us[i][server_index(leader)] = w->now_us + loss_us + deaf_us;
        network_break_quorum_link(&w->servers[i], leader);
    }
    world_schedule(w, loss_us, on_sudden_loss, victim, 0);
    w->coverage->partitions++;
}

static void pause_one(struct world *w)
{
    struct server *s = draw_victim(w);
    s->paused_until_us = w->now_us + draw_duration_us(w);
    TRACE(w, "member %" PRId64 " is paused until %" PRId64, s->id, s->paused_until_us / MS);
    w->coverage->pauses++;
}

/* Its clients' sessions expire under the next leader before it wakes. */
static void pause_for_long(struct world *w)
{
    struct server *s = draw_victim(w);
    s->paused_until_us = w->now_us + (int64_t)(2000 + random_below(w, 2000)) * MS;
    TRACE(w, "member %" PRId64 " is paused until %" PRId64, s->id, s->paused_until_us / MS);
    w->coverage->pauses++;
}

/* Transactions reach a member late while heartbeats are on time, or the other way round. */
static void delay_one_port(struct world *w)
{
    struct server *s = random_server(w);
    enum peer_port port = random_percent(w, 70) ? PEER_PORT_QUORUM : PEER_PORT_ELECTION;
    if (port == PEER_PORT_QUORUM && w->settings.quorum.observer_master_port != 0 &&
        random_percent(w, 50))
        port = PEER_PORT_MASTER;
    int64_t until_us = w->now_us + (int64_t)(TICK_MS + random_below(w, 2 * TICK_MS)) * MS;
    w->lagging_until_us[server_index(s)][port] = until_us;
    TRACE(w, "member %" PRId64 " hears nothing on port %d until %" PRId64, s->id, port,
          until_us / MS);
    w->coverage->partitions++;
}

static void slow_disk(struct world *w)
{
    draw_victim(w)->slow_disk_until_us = w->now_us + draw_duration_us(w);
}

static void break_links(struct world *w)
{
    network_break_links(draw_victim(w), random_server(w));
}

static void stop_one(struct world *w)
{
    server_stop(draw_victim(w));
}

static void on_fault(struct world *w, void *subject, uint64_t unused)
{
    (void)subject;
    (void)unused;
    static void (*const faults[])(struct world *) = {
        crash_one,      crash_one,     crash_one,   crash_many,     partition,
        partition,      partition,     pause_one,   pause_for_long, delay_one_port,
        delay_one_port, slow_disk,     break_links, break_links,    stop_one,
        depose_leader,  strand_leader, lose_disk,   lose_disk,      depose_and_lose_disk,
    };
    if (w->calm)
        return;
    faults[random_below(w, ARRAY_COUNT(faults))](w);
    clients_burst(w);
}

static void on_ambush(struct world *w, void *subject, uint64_t unused)
{
    (void)unused;
    if (w->calm)
        return;
    if (random_percent(w, 15))
        disk_loss_strike(subject, draw_duration_us(w));
    else if (random_percent(w, 70))
        crash(w, subject);
    if (random_percent(w, 50))
        on_fault(w, NULL, 0);
}

void faults_ambush(struct server *s)
{
    struct world *w = s->world;
    if (w->ambushes_left > 0 && record_newest_zxid(w) > 0 && random_percent(w, w->ambush_percent)) {
        w->ambushes_left--;
        world_schedule(w, random_delay_us(w, w->disk_us), on_ambush, s, 0);
    }
}

/* Returns what is still amiss, or NULL. Clients have left, so their sessions must expire. */
static const char *check_recovered(struct world *w, struct server *s)
{
    if (!server_is_up(s) || !consensus_is_broadcasting(s->process.consensus))
        return "is not in broadcast";
    if (!(w->probed >> server_index(s) & 1)) {
        clients_probe(s);
        return "has completed no write";
    }
    struct consensus_status status;
    consensus_status(s->process.consensus, &status);
    if (status.membership->version != record_newest_membership(w)->version)
        return "has an old membership";
    if (s->process.submitted.size > 0 || s->process.transfers.size > 0)
        return "has left a request unanswered";
    if (!record_precedes(w, record_newest_zxid(w), s->process.shown_zxid))
        return "lags";
    if (s->process.log_step_out)
        return "has not finished writing its log";
    if (s->process.job != SIM_JOB_NONE || s->process.stores_passwords)
        return "has not finished a disk job";
    struct tree_totals totals = tree_totals(consensus_tree(s->process.consensus));
    if (totals.sessions > 0 || totals.ephemerals > 0)
        return "keeps a session that should have expired";
    if (shards_have_connections(s))
        return "keeps a connection whose session has ended";
    submissions_check_kept(s);
    return NULL;
}

static void on_calm(struct world *w, void *subject, uint64_t since_us)
{
    w->calm = true;
    bool recovered = true;
    const struct membership *members = record_newest_membership(w);
    for (size_t i = 0; i < w->server_count; i++) {
        struct server *s = &w->servers[i];
        const char *amiss = membership_find(members, s->id) != NULL ? check_recovered(w, s) : NULL;
        REQUIRE(w, amiss == NULL || w->now_us < (int64_t)since_us + RECOVERY_LIMIT_US,
                "long after the last fault, member %" PRId64 " %s", s->id, amiss);
        recovered &= amiss == NULL;
    }
    if (recovered) {
        failover_start(w);
        return;
    }
    if (w->now_us == (int64_t)since_us + OPERATOR_DELAY_US)
        disk_loss_call_operator(w);
    world_schedule(w, CALM_CHECK_US, on_calm, subject, since_us);
}

static void on_scene(struct world *w, void *subject, uint64_t left)
{
    if (left == 0) {
        TRACE(w, "calm begins");
        on_calm(w, subject, (uint64_t)w->now_us);
        return;
    }
    clients_burst(w);
    uint64_t choice = random_below(w, 100);
    if (choice < 10)
        clients_transfer_leader(w);
    else if (choice < 55 && w->settings.quorum.reconfig_enabled)
        clients_reconfigure(w);
    if (random_percent(w, 80))
        world_schedule(w, random_delay_us(w, 2 * round_trip_us(w)), on_fault, NULL, 0);
    world_schedule(
        w, random_percent(w, 30) ? random_delay_us(w, 8 * round_trip_us(w)) : draw_duration_us(w),
        on_scene, subject, left - 1);
}

void faults_start(struct world *w)
{
    w->ambushes_left = (int)random_below(w, 30);
    world_schedule(w, draw_duration_us(w) + 30 * round_trip_us(w), on_scene, NULL,
                   8 + random_below(w, 20));
}
