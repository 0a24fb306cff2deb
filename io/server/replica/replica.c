#include "io/server/replica/wiring.h"

#include "core/gateway/gateway.h"
#include "io/os/clock.h"
#include "io/server/peer/peers.h"
#include "io/server/replica/digests.h"
#include "io/server/replica/image.h"
#include "io/server/replica/jobs.h"
#include "io/server/replica/log_driver.h"
#include "io/server/replica/passwords.h"
#include "io/server/replica/purger.h"
#include "io/server/replica/restore.h"
#include "io/server/replica/snapshots.h"
#include "io/server/replica/tree_gc.h"
#include "io/server/replica/watermark.h"
#include "storage/txnlog.h"

#include <sys/resource.h>
#include <unistd.h>

enum {
    /* Then the ring is looked at again, so a finished write waits no longer than this many take. */
    SUBMISSIONS_PER_TURN = 256,
    /* Large requests can be slow to check, so after each of them the clock has a say too. */
    HEAVY_REQUEST_BYTES = 2048,
    ADMISSION_US = 20000,
    /* Below the threads that answer clients, yet not so low that a busy server starves it. */
    BACKGROUND_NICENESS = 5,
};

static void step_back(struct task *task)
{
    /* On Linux the value is the thread's own. */
    int own = getpriority(PRIO_PROCESS, (id_t)gettid());
    setpriority(PRIO_PROCESS, (id_t)gettid(), own + BACKGROUND_NICENESS);
    free(task);
}

static struct worker *start_background_worker(const char *name)
{
    struct worker *worker = worker_start(name, 1);
    struct task *task = must_zalloc(sizeof *task);
    task->run = step_back;
    worker_submit(worker, task);
    return worker;
}

/* Once the workers have ended. */
static void free_replica(struct replica *r)
{
    restore_destroy(r->restorer);
    jobs_destroy(r->jobs);
    log_driver_destroy(r->driver);
    snapshots_destroy(r->snapshots);
    purger_destroy(r->purger);
    watermark_driver_destroy(r->watermark);
    incoming_image_destroy(r->image);
    passwords_destroy(r->passwords);
    tree_gc_destroy(r->tree_gc);
    digests_destroy(r->digests);
    free(r);
}

static void stop_disk_workers(struct replica *r)
{
    worker_stop(r->disk);
    worker_stop(r->snapshot_worker);
    worker_stop(r->history);
    worker_stop(r->watermark_writer);
}

static void stop_tree_workers(struct replica *r)
{
    worker_stop(r->images);
    worker_stop(r->free_worker);
}

int replica_open(const struct replica_options *options, struct replica **out, struct error *error)
{
    struct replica *r = must_zalloc(sizeof *r);
    r->options = *options;
    r->env = (struct replica_env){.settings = options->settings, .loop = options->loop};
    r->deadline.fire = timer_only_wakes;
    r->disk = worker_start("disk", 1);
    r->watermark_writer = worker_start("watermark", 1);
    r->images = worker_start("images", 1);
    r->history = worker_start("history", 1);
    r->snapshot_worker = start_background_worker("snapshots");
    r->free_worker = start_background_worker("free");

    r->digests = digests_create();
    r->tree_gc = tree_gc_create(&r->env, r->free_worker);
    r->passwords = passwords_create(&r->env, r->disk);
    r->image = incoming_image_create(&r->env, r->images);
    r->watermark = watermark_driver_create(&r->env, r->watermark_writer);
    r->purger = purger_create(&r->env, r->history, &r->pacing, &r->statistics.last_snapshot);
    int code = recover_replica(r, error);
    if (code != 0) {
        stop_disk_workers(r);
        stop_tree_workers(r);
        storage_close(r->env.storage);
        free_replica(r);
        return code;
    }
    *out = r;
    return 0;
}

void replica_close(struct replica *r)
{
    if (r == NULL)
        return;
    stop_disk_workers(r);
    watermark_driver_flush(r->watermark);
    passwords_note_stop(r->passwords, txnlog_appended_zxid(r->log));
    /* A successor may take the folders while this process frees its memory. */
    txnlog_close(r->log);
    storage_close(r->env.storage);
    stop_tree_workers(r);
    if (r->peers != NULL)
        peers_destroy(r->peers);
    consensus_destroy(r->env.consensus);
    free_replica(r);
}

static bool has_work(void *context)
{
    struct replica *r = context;
    return r->work_left || tree_gc_is_due(r->tree_gc) ||
           (r->peers != NULL && peers_have_events(r->peers)) ||
           gateway_has_work(r->env.gateway, consensus_has_room(r->env.consensus));
}

static void admit(struct replica *r, struct consensus *c)
{
    for (int left = SUBMISSIONS_PER_TURN; left > 0 && consensus_has_room(c); left--) {
        struct submission *submission = gateway_next(r->env.gateway);
        if (submission == NULL)
            break;
        const struct write_request *request = &submission->request;
        bool is_heavy = request->body.size + request->identities.size > HEAVY_REQUEST_BYTES;
        consensus_submit(c, submission);
        if (is_heavy && clock_now_us() - loop_now_us(r->env.loop) > ADMISSION_US)
            break;
    }
    const struct session_touch *touches;
    size_t count = gateway_take_touches(r->env.gateway, &touches);
    if (count > 0)
        consensus_touch(c, touches, count);
    const int64_t *switched;
    count = gateway_take_switched(r->env.gateway, &switched);
    if (count > 0)
        consensus_sessions_switched(c, switched, count);
}

static void plan_next_turn(struct replica *r)
{
    int64_t deadline_ms = consensus_deadline_ms(r->env.consensus);
    int64_t gateway_ms = gateway_next_deadline_ms(r->env.gateway);
    deadline_ms = LESSER(deadline_ms, gateway_ms);
    r->work_left = deadline_ms <= loop_now_ms(r->env.loop);
    if (r->work_left || deadline_ms == INT64_MAX)
        return;
    if (!timer_is_armed(&r->deadline) || deadline_ms != r->deadline.deadline_ms)
        loop_set_timer(r->env.loop, &r->deadline, deadline_ms);
}

static void take_turn(struct replica *r)
{
    loop_turn(r->env.loop, has_work, r);
    struct consensus *c = env_consensus(&r->env);
    if (r->peers != NULL)
        peers_deliver(r->peers, c);
    admit(r, c);
    consensus_flush(c);

    /* The write is only queued: the system call that waits also submits it. */
    log_driver_write(r->driver);
    gateway_publish(r->env.gateway);
    watermark_driver_turn(r->watermark);
    snapshots_turn(r->snapshots, jobs_are_running(r->jobs));
    restore_turn(r->restorer);
    tree_gc_turn(r->tree_gc);
    plan_next_turn(r);
}

static void start_peers(struct replica *r)
{
    const struct peer_options options = {
        .settings = r->options.settings,
        .loop = r->env.loop,
        .encoder = r->images,
        .tls = r->options.quorum_tls,
        .sasl = r->options.quorum_sasl,
    };
    r->peers = peers_create(&options);
    peers_set_membership(r->peers, r->options.settings->membership);
}

static bool is_busy(const struct replica *r)
{
    return r->env.worker_jobs_pending > 0 || !log_driver_is_idle(r->driver) ||
           !snapshots_are_idle(r->snapshots) || (r->peers != NULL && !peers_are_idle(r->peers));
}

void replica_start(struct replica *r, struct gateway *gateway)
{
    r->env.gateway = gateway;
    r->work_left = true;
    loop_attach(r->env.loop);
    snapshots_start(r->snapshots);
    if (!r->options.settings->standalone)
        start_peers(r);
    /* A standalone server is to serve when this returns, and may first have to store a secret. */
    do
        take_turn(r);
    while (passwords_are_storing(r->passwords));
}

void replica_run(struct replica *r)
{
    while (!r->env.stopping || !r->env.halted)
        take_turn(r);
    if (r->peers != NULL)
        peers_shut(r->peers);
    while (!r->released || is_busy(r))
        take_turn(r);
    r->env.gateway = NULL;
}

static void on_stop(struct task *task)
{
    struct replica *r = CONTAINER_OF(task, struct replica, stop_task);
    r->env.stopping = true;
    snapshots_abandon(r->snapshots);
    if (!r->env.halted)
        consensus_stop(env_consensus(&r->env));
}

void replica_stop(struct replica *r)
{
    r->stop_task.run = on_stop;
    loop_post(r->env.loop, &r->stop_task);
}

static void on_release(struct task *task)
{
    CONTAINER_OF(task, struct replica, release_task)->released = true;
}

void replica_release(struct replica *r)
{
    r->release_task.run = on_release;
    loop_post(r->env.loop, &r->release_task);
}
