#include "io/server/replica/purger.h"

#include "io/server/replica/inspect.h"
#include "io/server/replica/pacing.h"
#include "io/server/replica/worker_job.h"
#include "storage/purge.h"

struct purger {
    struct replica_env *env;
    struct worker *worker;
    struct pacing *pacing;
    const struct snapshot_info *last_snapshot;

    struct timer interval;
    int64_t unchecked_bytes; /* logged since the last finished purge began */
    int64_t checking_bytes;  /* the part of those from before the running one */
    int64_t allowance_bytes; /* at this many the log waits for the running one */
    int64_t checked_ms;
    bool was_failing;

    /* The rest is the history worker's while this is set. */
    bool is_running;
    struct worker_job worker_job;
    struct purge_rules rules;
    struct purge_report report;
    bool failed;
    struct error error;
};

/* With a budget B and snapshots of size S: what must stay is three snapshots, a fourth that is
 * being written, and the four stretches of log that begin with them. Pacing limits a stretch to (B
 * + S) / 5. Older history is cut to 13/16 B + 3 S by each purge, and the log waits before it has
 * grown by B / 8 since. Either way there is room left for a log's preallocated end and for the
 * writes in flight. */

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

static const struct storage_settings *settings_of(const struct purger *p)
{
    return &p->env->settings->storage;
}

static bool has_budget(const struct purger *p)
{
    return settings_of(p)->purge_interval_ms == PURGE_TO_BUDGET;
}

static struct purge_rules rules_for_space(const struct purger *p, int64_t spare_bytes)
{
    return (struct purge_rules){
        .retain_count = settings_of(p)->snapshots_retained,
        .keep_bytes = INT64_MAX,
        .spare_bytes = spare_bytes,
        .spares_inherited = has_budget(p),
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

void purger_make_room(struct purger *p)
{
    if (settings_of(p)->purge_interval_ms == PURGE_NEVER)
        return;
    struct purge_rules rules = rules_for_space(p, START_SPARE_BYTES);
    rules.loads_snapshots = true;
    p->failed = purge_files(p->env->storage, &rules, &p->report, &p->error) < 0;
    log_outcome(&p->report, p->failed ? &p->error : NULL);
    if (has_budget(p) && p->report.log_free_bytes < LEAST_ALLOWANCE_BYTES)
        log_warn("the log's disk is full, and the default purge can free no more. \"paddock "
                 "purge\" also removes the old files from before that default's first start");
}

static void purge(struct worker_job *worker_job)
{
    struct purger *p = CONTAINER_OF(worker_job, struct purger, worker_job);
    /* A full disk may refuse the note, and is then all the more in need of the purge. */
    p->failed = has_budget(p) && storage_note_inherited(p->env->storage, &p->error) < 0;
    p->failed |= purge_files(p->env->storage, &p->rules, &p->report, &p->error) < 0;
}

static void set_limits(struct purger *p)
{
    /* On a small disk the four stretches take two thirds, and a quarter stays free. */
    int64_t interval_bytes = p->report.log_room_bytes / 6;
    int64_t allowance_bytes = p->report.log_free_bytes / 2;
    if (has_budget(p)) {
        int64_t budget_bytes = settings_of(p)->disk_budget_bytes;
        int64_t snapshot_bytes = p->last_snapshot->bytes;
        interval_bytes = LESSER(interval_bytes, budget_bytes / 5 + snapshot_bytes / 5);
        allowance_bytes = LESSER(allowance_bytes, budget_bytes / 8);
    }
    p->pacing->interval_bytes = GREATER(interval_bytes, LEAST_ALLOWANCE_BYTES);
    p->allowance_bytes = GREATER(allowance_bytes, LEAST_ALLOWANCE_BYTES);
}

static void on_purged(struct worker_job *worker_job)
{
    struct purger *p = CONTAINER_OF(worker_job, struct purger, worker_job);
    p->is_running = false;
    p->unchecked_bytes -= p->checking_bytes;
    log_outcome(&p->report, p->failed && !p->was_failing ? &p->error : NULL);
    p->was_failing = p->failed;
    set_limits(p);
}

void purger_request(struct purger *p)
{
    const struct storage_settings *settings = settings_of(p);
    /* One that is running was queued behind whatever the history worker has just finished. */
    if (settings->purge_interval_ms == PURGE_NEVER || p->is_running || p->env->stopping)
        return;
    int64_t snapshot_bytes = p->last_snapshot->bytes;
    p->rules = rules_for_space(p, SPARE_BYTES);
    p->rules.snapshot_spare_bytes = 2 * snapshot_bytes;
    if (has_budget(p)) {
        p->rules.keep_bytes = settings->disk_budget_bytes / 16 * 13 + 3 * snapshot_bytes;
    } else if (!timer_is_armed(&p->interval)) {
        p->rules.keep_bytes = 0;
        loop_set_timer(p->env->loop, &p->interval,
                       loop_now_ms(p->env->loop) + settings->purge_interval_ms);
    }
    p->is_running = true;
    p->checking_bytes = p->unchecked_bytes;
    p->checked_ms = loop_now_ms(p->env->loop);
    worker_job_submit(p->env, p->worker, &p->worker_job, purge, on_purged);
}

void purger_turn(struct purger *p)
{
    bool is_stale = loop_now_ms(p->env->loop) - p->checked_ms >= CHECK_EVERY_MS;
    int64_t due_bytes = LESSER(p->allowance_bytes / CHECKS_PER_ALLOWANCE, CHECK_EVERY_BYTES);
    if (p->unchecked_bytes > (is_stale ? 0 : due_bytes) ||
        (!has_budget(p) && !timer_is_armed(&p->interval)))
        purger_request(p);
}

bool purger_holds_log(const struct purger *p)
{
    return p->is_running && p->unchecked_bytes >= p->allowance_bytes;
}

void purger_start(struct purger *p)
{
    struct error error;
    if (settings_of(p)->purge_interval_ms == PURGE_NEVER) {
        if (storage_forget_inherited(p->env->storage, &error) < 0)
            log_error("%s", error.text);
        return;
    }
    /* Before the first log is begun. If this fails, the first purge tries again and says why. */
    if (has_budget(p))
        storage_note_inherited(p->env->storage, &error);
    p->interval.fire = timer_only_wakes;
    set_limits(p);
    purger_request(p);
}

void purger_note_written(struct purger *p, int64_t bytes)
{
    p->unchecked_bytes += bytes;
}

bool purger_is_running(const struct purger *p)
{
    return p->is_running;
}

struct purger *purger_create(struct replica_env *env, struct worker *worker, struct pacing *pacing,
                             const struct snapshot_info *last_snapshot)
{
    struct purger *p = must_alloc(sizeof *p);
    *p = (struct purger){
        .env = env, .worker = worker, .pacing = pacing, .last_snapshot = last_snapshot};
    return p;
}

void purger_destroy(struct purger *p)
{
    free(p);
}
