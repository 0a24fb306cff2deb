/* snapshots.c: takes snapshots from a pin while writes go on. The log alone keeps every write, so a
 * snapshot that fails is only skipped. */
#include "io/replica/state.h"

#include "io/loop/clock.h"
#include "storage/txnlog.h"

struct snapshot_petition {
    struct petition petition;
    struct snapshot_info *info;
};

static bool may_snapshot(const struct replica *r)
{
    return !r->stopping && !r->halted && r->job.done == NULL &&
           consensus_is_broadcasting(r->consensus);
}

static void settle_all(struct replica *r, struct list *petitions, const char *failure)
{
    for (struct list *link; (link = list_take_first(petitions)) != NULL;) {
        struct snapshot_petition *asked =
            CONTAINER_OF(link, struct snapshot_petition, petition.link);
        *asked->info = r->statistics.last_snapshot;
        petition_settle(&asked->petition, failure != NULL ? -1 : 0, failure);
    }
}

static void note_snapshot(struct replica *r, int64_t zxid, int64_t bytes)
{
    r->statistics.last_snapshot =
        (struct snapshot_info){.zxid = zxid, .wall_ms = clock_wall_ms(), .bytes = bytes};
}

static void end_snapshot(struct errand *errand)
{
    struct replica *r = errand->replica;
    struct snapshots *s = &r->snapshots;
    int64_t took_ms = loop_now_ms(r->loop) - s->began_ms;
    s->phase = SNAPSHOT_PURGING;
    pacing_rest(&s->pacing, loop_now_ms(r->loop), took_ms);
    if (s->cancelled) {
        settle_all(r, &s->petitions, "the snapshot was given up");
    } else if (s->failed) {
        r->statistics.failed_snapshots++;
        log_error("skipping a snapshot, so the next start will replay more of the log: %s",
                  s->error.text);
        settle_all(r, &s->petitions, s->error.text);
    } else {
        summary_add(&r->statistics.snapshot_ms, took_ms, 1);
        note_snapshot(r, s->draft.zxid, s->draft.bytes);
        log_info("wrote the snapshot at zxid 0x%lx: %ld bytes in %ld ms", s->draft.zxid,
                 s->draft.bytes, took_ms);
        settle_all(r, &s->petitions, NULL);
    }
    purger_request(r);
}

static void close_draft(struct errand *errand)
{
    struct replica *r = errand->replica;
    struct snapshots *s = &r->snapshots;
    if (LOAD_RELAXED(s->cancelled))
        snapshot_discard(r->storage, &s->draft);
    else
        s->failed = snapshot_publish(r->storage, &s->draft, &s->error) < 0;
}

static void close_when_logged(struct replica *r)
{
    struct snapshots *s = &r->snapshots;
    if (s->phase != SNAPSHOT_AWAITING_LOG ||
        (!s->cancelled && txnlog_durable_zxid(r->driver.log) < s->needed_zxid))
        return;
    s->phase = SNAPSHOT_CLOSING;
    errand_send(r, r->history, &s->errand, close_draft, end_snapshot);
}

static void write_draft(struct errand *errand)
{
    struct replica *r = errand->replica;
    struct snapshots *s = &r->snapshots;
    s->failed = snapshot_write(r->storage, s->pin, &s->cancelled, &s->draft, &s->error) < 0;
    tree_unpin(s->pin);
}

static void on_draft_written(struct errand *errand)
{
    struct replica *r = errand->replica;
    if (r->snapshots.failed)
        end_snapshot(errand);
    else
        r->snapshots.phase = SNAPSHOT_AWAITING_LOG;
    close_when_logged(r);
}

static void begin_snapshot(struct replica *r)
{
    struct snapshots *s = &r->snapshots;
    struct tree *tree = consensus_tree(r->consensus);
    s->phase = SNAPSHOT_WRITING;
    s->cancelled = false;
    s->began_ms = loop_now_ms(r->loop);
    s->pin = tree_pin(tree);
    /* The start of an epoch is a zxid with no record. */
    s->needed_zxid = LESSER(tree_zxid(tree), txnlog_appended_zxid(r->driver.log));
    list_append_all(&s->petitions, &s->next_petitions);
    timer_cancel(&s->due);
    /* The new file's share of the disk began at the roll. */
    int64_t new_file_bytes = GREATER(s->pacing.written_bytes - s->rolled_bytes, 0);
    pacing_restart(&s->pacing, arc4random());
    s->pacing.written_bytes = new_file_bytes;
    errand_send(r, r->drafter, &s->errand, write_draft, on_draft_written);
}

/* The tree trails the log. Letting it pass the roll first spares a restart the whole older file. */
static void roll_and_begin(struct replica *r)
{
    struct snapshots *s = &r->snapshots;
    if (!s->has_rolled) {
        txnlog_roll(r->driver.log);
        s->rolled_zxid = txnlog_appended_zxid(r->driver.log);
        s->rolled_bytes = s->pacing.written_bytes;
    }
    s->has_rolled = tree_zxid(consensus_tree(r->consensus)) < s->rolled_zxid;
    if (!s->has_rolled)
        begin_snapshot(r);
}

void snapshots_turn(struct replica *r)
{
    struct snapshots *s = &r->snapshots;
    close_when_logged(r);
    if (s->phase == SNAPSHOT_PURGING && !r->purger.is_running)
        s->phase = SNAPSHOT_IDLE;
    purger_turn(r);
    if (!may_snapshot(r)) {
        s->has_rolled = false;
        settle_all(r, &s->next_petitions, "this member is not serving");
        return;
    }
    if (s->phase != SNAPSHOT_IDLE)
        return;
    int64_t due_ms = pacing_due_ms(&s->pacing, tree_totals(consensus_tree(r->consensus)));
    if (due_ms <= loop_now_ms(r->loop) || !list_is_empty(&s->next_petitions) || s->has_rolled)
        roll_and_begin(r);
    else if (due_ms < (timer_is_armed(&s->due) ? s->due.deadline_ms : INT64_MAX))
        loop_set_timer(r->loop, &s->due, due_ms);
}

bool snapshots_hold_log(struct replica *r)
{
    struct snapshots *s = &r->snapshots;
    /* A snapshot gets its name only once the log has reached it. */
    if (s->phase == SNAPSHOT_IDLE || s->phase == SNAPSHOT_AWAITING_LOG)
        return false;
    int64_t delay_ms = pacing_log_delay_ms(&s->pacing, tree_totals(consensus_tree(r->consensus)));
    if (delay_ms <= loop_now_ms(r->loop) - s->began_ms)
        return false;
    if (delay_ms != INT64_MAX)
        loop_set_timer(r->loop, &s->due, s->began_ms + delay_ms);
    return true;
}

void snapshots_abandon(struct replica *r)
{
    STORE_RELAXED(r->snapshots.cancelled, true);
    close_when_logged(r);
}

void snapshots_rebase(struct replica *r, int64_t zxid, int64_t bytes)
{
    r->snapshots.base_zxid = zxid;
    note_snapshot(r, zxid, bytes);
    pacing_restart(&r->snapshots.pacing, arc4random());
    pacing_rest(&r->snapshots.pacing, clock_now_ms(), 0);
}

static void receive_petition(struct task *task)
{
    struct petition *petition = CONTAINER_OF(task, struct petition, task);
    list_append(&petition->replica->snapshots.next_petitions, &petition->link);
}

int replica_snapshot(struct replica *replica, struct snapshot_info *out, struct error *error)
{
    struct snapshot_petition asked = {.info = out};
    return petition_make(replica, &asked.petition, receive_petition, error);
}

void snapshots_start(struct replica *r)
{
    struct snapshots *s = &r->snapshots;
    list_init(&s->next_petitions);
    list_init(&s->petitions);
    s->due.fire = timer_only_wakes;
    s->pacing.written_bytes = s->pacing.bytes;
    purger_start(r);
}
