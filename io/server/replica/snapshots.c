#include "io/server/replica/snapshots.h"

#include "io/os/clock.h"
#include "io/os/random.h"
#include "io/server/replica/blocking_call.h"
#include "io/server/replica/inspect.h"
#include "io/server/replica/pacing.h"
#include "io/server/replica/purger.h"
#include "io/server/replica/worker_job.h"
#include "storage/snapshot.h"
#include "storage/snapshot_rule.h"

struct snapshots {
    struct replica_env *env;
    struct worker *snapshot_worker;
    struct worker *history;
    struct txnlog *log;
    struct pacing *pacing;
    struct purger *purger;
    struct disk_statistics *statistics;

    int64_t base_zxid; /* of the one that this process started from or installed */
    struct timer due;
    enum {
        SNAPSHOT_IDLE,
        SNAPSHOT_WRITING,
        SNAPSHOT_AWAITING_LOG,
        SNAPSHOT_CLOSING, /* being named or discarded */
        SNAPSHOT_PURGING, /* the next one waits for the room */
    } phase;
    struct worker_job worker_job;
    struct tree_pin *pin;
    bool has_rolled;      /* for the next snapshot, */
    int64_t rolled_zxid;  /* with this much appended */
    int64_t rolled_bytes; /* and this much written */
    int64_t needed_zxid;  /* the log must be durable this far */
    int64_t began_ms;
    bool cancelled; /* read by the worker */
    bool failed;
    struct snapshot_draft draft;
    struct error error;
    struct list next_blocking_calls;
    struct list blocking_calls; /* of the snapshot under way */
};

struct snapshot_blocking_call {
    struct blocking_call blocking_call;
    struct snapshots *snapshots;
    struct snapshot_info *info;
};

static bool may_snapshot(const struct snapshots *s)
{
    return !s->env->stopping && !s->env->halted && consensus_is_broadcasting(s->env->consensus);
}

static void settle_all(struct snapshots *s, struct list *blocking_calls, const char *failure)
{
    for (struct list *link; (link = list_take_first(blocking_calls)) != NULL;) {
        struct snapshot_blocking_call *asked =
            CONTAINER_OF(link, struct snapshot_blocking_call, blocking_call.link);
        *asked->info = s->statistics->last_snapshot;
        blocking_call_complete(&asked->blocking_call, failure != NULL ? -1 : 0, failure);
    }
}

static void note_snapshot(struct snapshots *s, int64_t zxid, int64_t bytes)
{
    s->statistics->last_snapshot =
        (struct snapshot_info){.zxid = zxid, .wall_ms = clock_wall_ms(), .bytes = bytes};
}

static void end_snapshot(struct worker_job *worker_job)
{
    struct snapshots *s = CONTAINER_OF(worker_job, struct snapshots, worker_job);
    int64_t took_ms = loop_now_ms(s->env->loop) - s->began_ms;
    s->phase = SNAPSHOT_PURGING;
    pacing_rest(s->pacing, loop_now_ms(s->env->loop), took_ms);
    if (s->cancelled) {
        settle_all(s, &s->blocking_calls, "the snapshot was given up");
    } else if (s->failed) {
        s->statistics->failed_snapshots++;
        log_error("skipping a snapshot, so the next start will replay more of the log: %s",
                  s->error.text);
        settle_all(s, &s->blocking_calls, s->error.text);
    } else {
        summary_add(&s->statistics->snapshot_ms, took_ms, 1);
        note_snapshot(s, s->draft.zxid, s->draft.bytes);
        log_info("wrote the snapshot at zxid 0x%lx: %ld bytes in %ld ms", s->draft.zxid,
                 s->draft.bytes, took_ms);
        settle_all(s, &s->blocking_calls, NULL);
    }
    purger_request(s->purger);
}

static void close_draft(struct worker_job *worker_job)
{
    struct snapshots *s = CONTAINER_OF(worker_job, struct snapshots, worker_job);
    if (LOAD_RELAXED(s->cancelled))
        snapshot_discard(s->env->storage, &s->draft);
    else
        s->failed = snapshot_publish(s->env->storage, &s->draft, &s->error) < 0;
}

static void close_when_logged(struct snapshots *s)
{
    if (s->phase != SNAPSHOT_AWAITING_LOG ||
        (!s->cancelled && !snapshot_may_publish(s->log, s->needed_zxid)))
        return;
    s->phase = SNAPSHOT_CLOSING;
    worker_job_submit(s->env, s->history, &s->worker_job, close_draft, end_snapshot);
}

static void write_draft(struct worker_job *worker_job)
{
    struct snapshots *s = CONTAINER_OF(worker_job, struct snapshots, worker_job);
    s->failed = snapshot_write(s->env->storage, s->pin, &s->cancelled, &s->draft, &s->error) < 0;
    tree_unpin(s->pin);
}

static void on_draft_written(struct worker_job *worker_job)
{
    struct snapshots *s = CONTAINER_OF(worker_job, struct snapshots, worker_job);
    if (s->failed)
        end_snapshot(worker_job);
    else
        s->phase = SNAPSHOT_AWAITING_LOG;
    close_when_logged(s);
}

static void begin_snapshot(struct snapshots *s)
{
    struct tree *tree = consensus_tree(s->env->consensus);
    s->phase = SNAPSHOT_WRITING;
    s->cancelled = false;
    s->began_ms = loop_now_ms(s->env->loop);
    s->pin = tree_pin(tree);
    s->needed_zxid = snapshot_needed_zxid(tree, s->log);
    list_append_all(&s->blocking_calls, &s->next_blocking_calls);
    timer_cancel(&s->due);
    /* The new file's share of the disk began at the roll. */
    int64_t new_file_bytes = GREATER(s->pacing->written_bytes - s->rolled_bytes, 0);
    pacing_restart(s->pacing, random_u32());
    s->pacing->written_bytes = new_file_bytes;
    worker_job_submit(s->env, s->snapshot_worker, &s->worker_job, write_draft, on_draft_written);
}

/* The tree trails the log. Letting it pass the roll first spares a restart the whole older file. */
static void roll_and_begin(struct snapshots *s)
{
    if (!s->has_rolled) {
        txnlog_roll(s->log);
        s->rolled_zxid = txnlog_appended_zxid(s->log);
        s->rolled_bytes = s->pacing->written_bytes;
    }
    s->has_rolled = tree_zxid(consensus_tree(s->env->consensus)) < s->rolled_zxid;
    if (!s->has_rolled)
        begin_snapshot(s);
}

void snapshots_turn(struct snapshots *s, bool has_disk_job)
{
    close_when_logged(s);
    if (s->phase == SNAPSHOT_PURGING && !purger_is_running(s->purger))
        s->phase = SNAPSHOT_IDLE;
    purger_turn(s->purger);
    if (has_disk_job || !may_snapshot(s)) {
        s->has_rolled = false;
        settle_all(s, &s->next_blocking_calls, "this member is not serving");
        return;
    }
    if (s->phase != SNAPSHOT_IDLE)
        return;
    int64_t due_ms = pacing_due_ms(s->pacing, tree_totals(consensus_tree(s->env->consensus)));
    if (due_ms <= loop_now_ms(s->env->loop) || !list_is_empty(&s->next_blocking_calls) ||
        s->has_rolled)
        roll_and_begin(s);
    else if (due_ms < (timer_is_armed(&s->due) ? s->due.deadline_ms : INT64_MAX))
        loop_set_timer(s->env->loop, &s->due, due_ms);
}

bool snapshots_hold_log(struct snapshots *s)
{
    /* A snapshot gets its name only once the log has reached it. */
    if (s->phase == SNAPSHOT_IDLE || s->phase == SNAPSHOT_AWAITING_LOG)
        return false;
    int64_t delay_ms =
        pacing_log_delay_ms(s->pacing, tree_totals(consensus_tree(s->env->consensus)));
    if (delay_ms <= loop_now_ms(s->env->loop) - s->began_ms)
        return false;
    if (delay_ms != INT64_MAX)
        loop_set_timer(s->env->loop, &s->due, s->began_ms + delay_ms);
    return true;
}

void snapshots_abandon(struct snapshots *s)
{
    STORE_RELAXED(s->cancelled, true);
    close_when_logged(s);
}

void snapshots_rebase(struct snapshots *s, int64_t zxid, int64_t bytes)
{
    s->base_zxid = zxid;
    note_snapshot(s, zxid, bytes);
    pacing_restart(s->pacing, random_u32());
    pacing_rest(s->pacing, clock_now_ms(), 0);
}

static void receive_blocking_call(struct task *task)
{
    struct snapshot_blocking_call *asked =
        CONTAINER_OF(task, struct snapshot_blocking_call, blocking_call.task);
    list_append(&asked->snapshots->next_blocking_calls, &asked->blocking_call.link);
}

int snapshots_request(struct snapshots *s, struct snapshot_info *out, struct error *error)
{
    struct snapshot_blocking_call asked = {.snapshots = s, .info = out};
    return blocking_call_run(s->env->loop, &asked.blocking_call, receive_blocking_call, error);
}

void snapshots_start(struct snapshots *s)
{
    list_init(&s->next_blocking_calls);
    list_init(&s->blocking_calls);
    s->due.fire = timer_only_wakes;
    s->pacing->written_bytes = s->pacing->bytes;
    purger_start(s->purger);
}

bool snapshots_are_idle(const struct snapshots *s)
{
    return s->phase == SNAPSHOT_IDLE;
}

int64_t snapshots_base_zxid(const struct snapshots *s)
{
    return s->base_zxid;
}

struct snapshots *snapshots_create(struct replica_env *env, struct worker *snapshot_worker,
                                   struct worker *history, struct txnlog *log,
                                   struct pacing *pacing, struct purger *purger,
                                   struct disk_statistics *statistics)
{
    struct snapshots *s = must_alloc(sizeof *s);
    *s = (struct snapshots){.env = env,
                            .snapshot_worker = snapshot_worker,
                            .history = history,
                            .log = log,
                            .pacing = pacing,
                            .purger = purger,
                            .statistics = statistics};
    return s;
}

void snapshots_destroy(struct snapshots *s)
{
    free(s);
}
