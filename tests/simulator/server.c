/* server.c: a server's life: its start, its turns and its end. */
#include "tests/simulator/world.h"

enum {
    MOST_FLUSHES_AT_ONCE = 200
};

struct retired_tree {
    struct tree *tree;
    uint64_t entries_made;
};

static void on_retire_tree(void *context, struct tree *tree)
{
    struct process *p = &((struct server *)context)->process;
    struct retired_tree retired = {tree, gateway_entries_made(p->gateway)};
    buffer_append(&p->retired_trees, slice_of(&retired, sizeof retired));
}

static void destroy_retired_trees(struct process *p, uint64_t entries_seen)
{
    while (p->retired_trees.size > 0) {
        const struct retired_tree *oldest = (const struct retired_tree *)p->retired_trees.data;
        if (oldest->entries_made > entries_seen)
            return;
        tree_destroy(oldest->tree);
        buffer_consume(&p->retired_trees, sizeof *oldest);
    }
}

static void on_membership_changed(void *context, const struct membership *active)
{
    record_membership(context, active);
}

static void on_stopped(void *context, const char *failure)
{
    struct server *s = context;
    REQUIRE(s->world, failure == NULL, "%s", failure);
    s->process.exited = true;
}

static int64_t server_now_ms(const struct server *s)
{
    return s->world->now_us / MS + s->clock_offset_ms;
}

bool server_defers(struct server *s, event_handler *handler, void *subject, uint64_t generation)
{
    struct world *w = s->world;
    if (w->now_us >= s->paused_until_us)
        return false;
    if (handler != NULL)
        world_schedule(w, s->paused_until_us - w->now_us + random_delay_us(w, 100), handler,
                       subject, generation);
    return true;
}

bool server_enter(struct server *s, event_handler *handler, void *subject, uint64_t generation)
{
    struct world *w = s->world;
    if (server_defers(s, handler, subject, generation))
        return false;
    w->running = s;
    consensus_set_time(s->process.consensus, server_now_ms(s), WALL_START_MS + w->now_us / MS);
    gateway_begin_turn(s->process.gateway, server_now_ms(s));
    return true;
}

static void on_timer(struct world *w, void *subject, uint64_t incarnation);

static void set_timer(struct server *s, int64_t at_us)
{
    if (at_us >= s->process.timer_us)
        return;
    s->process.timer_us = at_us;
    world_schedule(s->world, at_us - s->world->now_us, on_timer, s, s->incarnation);
}

void server_wake(struct server *s)
{
    set_timer(s, s->world->now_us + random_delay_us(s->world, 100));
}

static void end_turn(struct server *s)
{
    struct world *w = s->world;
    struct consensus *c = s->process.consensus;
    struct gateway *gateway = s->process.gateway;
    int64_t deadline_ms;
    int flushes = 0;
    do {
        REQUIRE(w, flushes++ < MOST_FLUSHES_AT_ONCE, "consensus asks for turns without end");
        submissions_admit(s);
        consensus_flush(c);
        consensus_check(c);
        deadline_ms = consensus_deadline_ms(c);
    } while (deadline_ms <= server_now_ms(s) || gateway_has_work(gateway, consensus_has_room(c)));
    gateway_publish(gateway);
    deadline_ms = LESSER(deadline_ms, gateway_next_deadline_ms(gateway));

    if (s->process.epoch_unrecorded)
        record_epoch_stored(s, s->process.job_number);
    s->process.epoch_unrecorded = false;
    if (s->process.exited) {
        server_crash(s, CRASH_KILL, random_delay_us(w, 500 * MS));
        return;
    }
    disk_start_writing(s);
    if (random_percent(w, 5))
        tree_collect(consensus_tree(c), gateway_oldest_view(gateway));
    destroy_retired_trees(&s->process, gateway_entries_seen(gateway));
    if (deadline_ms != INT64_MAX)
        set_timer(s, (deadline_ms - s->clock_offset_ms) * MS);
}

static void on_timer(struct world *w, void *subject, uint64_t incarnation)
{
    struct server *s = subject;
    if (incarnation != s->incarnation || w->now_us < s->process.timer_us ||
        !server_enter(s, on_timer, s, incarnation))
        return;
    s->process.timer_us = INT64_MAX;
    end_turn(s);
}

void server_leave(struct server *s)
{
    struct world *w = s->world;
    consensus_check(s->process.consensus);
    if (random_percent(w, 10))
        set_timer(s, w->now_us + random_delay_us(w, w->network_us));
    else
        end_turn(s);
}

static void server_start(struct server *s)
{
    struct world *w = s->world;
    struct process *p = &s->process;
    w->running = s;
    *p = (struct process){.settings = w->settings, .timer_us = INT64_MAX};
    list_init(&p->ends);
    p->settings.my_id = s->id;
    p->settings.membership = s->stored_active;
    p->settings.next_membership = p->proposed_at_start = membership_copy(s->stored_proposed);
    w->coverage->restarts_amid_reconfig += s->stored_proposed != NULL;
    s->clock_offset_ms = (int64_t)random_below(w, 1000 * 1000);
    s->options.settings = &p->settings;
    s->options.random = (uint32_t)random_below(w, UINT32_MAX);

    struct consensus_host host = {
        .context = s,
        .retire_tree = on_retire_tree,
        .membership_changed = on_membership_changed,
        .stopped = on_stopped,
    };
    network_fill_host(&host);
    disk_fill_host(&host);
    submissions_fill_host(&host);
    shards_start(s);
    struct consensus_start start;
    struct buffer recent_txns = {0};
    disk_recover(s, &start, &recent_txns);
    TRACE(w, "starts at 0x%" PRIx64 ", accepted %" PRId64 ", current %" PRId64 ", mark %d%s",
          tree_zxid(start.tree), start.accepted_epoch, start.current_epoch, start.mark.kind,
          s->options.no_extensions ? ", with no extensions" : "");
    passwords_prepare(s, &host, &start);
    p->consensus = consensus_create(&s->options, &host, &start);
    buffer_free(&recent_txns);
    set_timer(s, w->now_us + random_delay_us(w, 10 * MS));
}

static void on_restart(struct world *w, void *subject, uint64_t generation)
{
    (void)w;
    (void)generation;
    server_start(subject);
}

void server_start_after(struct server *s, int64_t delay_us)
{
    world_schedule(s->world, delay_us, on_restart, s, 0);
}

void server_stop(struct server *s)
{
    if (!server_is_up(s) || !server_enter(s, NULL, NULL, 0))
        return;
    TRACE(s->world, "is asked to stop");
    consensus_stop(s->process.consensus);
    server_leave(s);
}

static void collect_counters(struct server *s)
{
    struct consensus_status status;
    consensus_status(s->process.consensus, &status);
    struct coverage *coverage = s->world->coverage;
    coverage->elections += status.counters.lookings;
    coverage->diffs += status.counters.diffs_sent;
    coverage->truncs += status.counters.truncs_sent;
    coverage->snaps += status.counters.snaps_sent;
    coverage->log_reads += status.counters.log_reads;
    coverage->slowdowns += status.counters.slowdowns;
    coverage->refills += status.counters.refills;
    coverage->holds += status.counters.holds;
    coverage->hand_overs += status.counters.hand_overs;
    coverage->rollovers += status.counters.rollovers;
    coverage->sessions_expired += status.counters.sessions_expired;
    REQUIRE(s->world, status.counters.digest_mismatches == 0, "a digest did not match");
}

void server_crash(struct server *s, enum crash how, int64_t down_us)
{
    struct world *w = s->world;
    if (!server_is_up(s))
        return;
    w->running = s;
    TRACE(w, "%s", how == CRASH_KILL ? "ends" : "loses power");
    collect_counters(s);
    passwords_crash(s);
    disk_crash(s, how);
    shards_stop(s);
    consensus_destroy(s->process.consensus);
    s->process.consensus = NULL;
    membership_free(s->process.proposed_at_start);
    submissions_abandon(s);
    shards_free(s);
    destroy_retired_trees(&s->process, UINT64_MAX);
    buffer_free(&s->process.retired_trees);
    s->incarnation++;
    s->paused_until_us = 0;
    network_crash(s, how);
    if (down_us >= 0)
        server_start_after(s, down_us);
}
