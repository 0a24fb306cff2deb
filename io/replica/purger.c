/* purger.c: decides when to purge and how much, so that the folders stay within the budget B and
 * five snapshots of size S, and the disk does not fill.
 *
 * What must stay is three snapshots, a fourth that is being written, and the four stretches of log
 * that begin with them. Pacing limits a stretch to (B + S) / 5. Older history is cut to
 * 13/16 B + 3 S by each purge, and the log waits before it has grown by B / 8 since. Either way
 * there is room left for a log's preallocated end and for the writes in flight. */
#include "io/replica/state.h"

#define HOUR_MS INT64_C(3600000)

enum {
    SPARE_BYTES = 1 << 30,
    /* Enough to save a torn tail and begin a log. */
    START_SPARE_BYTES = 64 << 20,
    LEAST_ALLOWANCE_BYTES = 2 << 20,
    CHECKS_PER_ALLOWANCE = 8,
    CHECK_EVERY_BYTES = 64 << 20,
    /* Other programs fill disks too. */
    CHECK_EVERY_MS = 10000,
};

static const struct storage_settings *settings_of(const struct replica *r)
{
    return &r->options.settings->storage;
}

static bool has_budget(const struct replica *r)
{
    return settings_of(r)->purge_interval_hours == PURGE_TO_BUDGET;
}

static struct purge_rules rules_for_space(const struct replica *r, int64_t spare_bytes)
{
    return (struct purge_rules){
        .retain_count = settings_of(r)->snapshots_retained,
        .keep_bytes = INT64_MAX,
        .spare_bytes = spare_bytes,
        .spares_inherited = has_budget(r),
    };
}

static void log_outcome(const struct purge_report *report, const struct error *failure)
{
    if (report->removed_files > 0)
        log_info("purged %d old snapshots and logs, of %ld bytes", report->removed_files,
                 report->freed_bytes);
    if (failure != NULL)
        log_error("cannot purge old files: %s", failure->text);
}

void purger_make_room(struct replica *r)
{
    if (settings_of(r)->purge_interval_hours == PURGE_NEVER)
        return;
    struct purge_rules rules = rules_for_space(r, START_SPARE_BYTES);
    rules.loads_snapshots = true;
    struct purger *p = &r->purger;
    p->failed = purge_files(r->storage, &rules, &p->report, &p->error) < 0;
    log_outcome(&p->report, p->failed ? &p->error : NULL);
    if (has_budget(r) && p->report.log_free_bytes < LEAST_ALLOWANCE_BYTES)
        log_warn("the log's disk is full, and the default purge can free no more. \"paddock "
                 "purge\" also removes the old files from before that default's first start");
}

static void purge(struct errand *errand)
{
    struct replica *r = errand->replica;
    struct purger *p = &r->purger;
    /* A full disk may refuse the note, and is then all the more in need of the purge. */
    p->failed = has_budget(r) && storage_note_inherited(r->storage, &p->error) < 0;
    p->failed |= purge_files(r->storage, &p->rules, &p->report, &p->error) < 0;
}

static void set_limits(struct replica *r)
{
    struct purger *p = &r->purger;
    /* On a small disk the four stretches take two thirds, and a quarter stays free. */
    int64_t interval_bytes = p->report.log_room_bytes / 6;
    int64_t allowance_bytes = p->report.log_free_bytes / 2;
    if (has_budget(r)) {
        int64_t budget_bytes = settings_of(r)->disk_budget_bytes;
        int64_t snapshot_bytes = r->statistics.last_snapshot.bytes;
        interval_bytes = LESSER(interval_bytes, budget_bytes / 5 + snapshot_bytes / 5);
        allowance_bytes = LESSER(allowance_bytes, budget_bytes / 8);
    }
    r->snapshots.pacing.interval_bytes = GREATER(interval_bytes, LEAST_ALLOWANCE_BYTES);
    p->allowance_bytes = GREATER(allowance_bytes, LEAST_ALLOWANCE_BYTES);
}

static void on_purged(struct errand *errand)
{
    struct replica *r = errand->replica;
    struct purger *p = &r->purger;
    p->is_running = false;
    p->unchecked_bytes -= p->checking_bytes;
    log_outcome(&p->report, p->failed && !p->was_failing ? &p->error : NULL);
    p->was_failing = p->failed;
    set_limits(r);
}

void purger_request(struct replica *r)
{
    struct purger *p = &r->purger;
    const struct storage_settings *settings = settings_of(r);
    /* One that is running was queued behind whatever the history worker has just finished. */
    if (settings->purge_interval_hours == PURGE_NEVER || p->is_running || r->stopping)
        return;
    int64_t snapshot_bytes = r->statistics.last_snapshot.bytes;
    p->rules = rules_for_space(r, SPARE_BYTES);
    p->rules.snapshot_spare_bytes = 2 * snapshot_bytes;
    if (has_budget(r)) {
        p->rules.keep_bytes = settings->disk_budget_bytes / 16 * 13 + 3 * snapshot_bytes;
    } else if (!timer_is_armed(&p->interval)) {
        p->rules.keep_bytes = 0;
        loop_set_timer(r->loop, &p->interval,
                       loop_now_ms(r->loop) + settings->purge_interval_hours * HOUR_MS);
    }
    p->is_running = true;
    p->checking_bytes = p->unchecked_bytes;
    p->checked_ms = loop_now_ms(r->loop);
    errand_send(r, r->history, &p->errand, purge, on_purged);
}

void purger_turn(struct replica *r)
{
    const struct purger *p = &r->purger;
    bool is_stale = loop_now_ms(r->loop) - p->checked_ms >= CHECK_EVERY_MS;
    int64_t due_bytes = LESSER(p->allowance_bytes / CHECKS_PER_ALLOWANCE, CHECK_EVERY_BYTES);
    if (p->unchecked_bytes > (is_stale ? 0 : due_bytes) ||
        (!has_budget(r) && !timer_is_armed(&p->interval)))
        purger_request(r);
}

bool purger_holds_log(const struct replica *r)
{
    return r->purger.is_running && r->purger.unchecked_bytes >= r->purger.allowance_bytes;
}

void purger_start(struct replica *r)
{
    struct purger *p = &r->purger;
    struct error error;
    if (settings_of(r)->purge_interval_hours == PURGE_NEVER) {
        if (storage_forget_inherited(r->storage, &error) < 0)
            log_error("%s", error.text);
        return;
    }
    /* Before the first log is begun. If this fails, the first purge tries again and says why. */
    if (has_budget(r))
        storage_note_inherited(r->storage, &error);
    p->interval.fire = timer_only_wakes;
    set_limits(r);
    purger_request(r);
}
