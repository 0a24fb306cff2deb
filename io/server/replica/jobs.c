#include "io/server/replica/jobs.h"

#include "io/server/config/config.h"
#include "io/server/replica/digests.h"
#include "io/server/replica/log_driver.h"
#include "io/server/replica/snapshots.h"
#include "io/server/replica/worker_job.h"
#include "storage/startup.h"

struct disk_job {

    struct worker_job worker_job;
    void (*done)(void *context, struct tree *tree);
    void *context;
    void (*rewrite)(struct worker_job *worker_job);
    void (*rewritten)(struct worker_job *worker_job);
    enum epoch_file epoch_file;
    int64_t epoch;
    struct membership *active;
    struct membership *proposed;
    int64_t zxid; /* where the history is to end */
    bool reload;
    bool set_aside;
    int64_t snapshot_bytes;
    struct tree_pin *pin;
    struct tree *tree;
};

struct disk_jobs {
    struct replica_env *env;
    struct worker *disk;
    struct worker *snapshot_worker;
    struct worker *history;
    struct log_driver *driver;
    struct snapshots *snapshots;
    struct digests *digests;

    struct disk_job job; /* consensus has one at a time */
};

static struct disk_jobs *jobs_of(struct worker_job *worker_job)
{
    return CONTAINER_OF(worker_job, struct disk_jobs, job.worker_job);
}

static void tell_consensus(void *env, struct tree *tree)
{
    consensus_job_done(env_consensus(env), tree);
}

static struct disk_job *new_job(struct disk_jobs *jobs)
{
    ASSERT(jobs->job.done == NULL);
    jobs->job = (struct disk_job){.done = tell_consensus, .context = jobs->env};
    return &jobs->job;
}

static void end_job(struct worker_job *worker_job)
{
    struct disk_jobs *jobs = jobs_of(worker_job);
    struct disk_job job = jobs->job;
    jobs->job.done = NULL;
    membership_free(job.active);
    membership_free(job.proposed);
    job.done(job.context, job.tree);
}

static void write_epoch(struct worker_job *worker_job)
{
    struct disk_jobs *jobs = jobs_of(worker_job);
    struct error error;
    if (storage_store_epoch(jobs->env->storage, jobs->job.epoch_file, jobs->job.epoch, &error) < 0)
        fatal(EXIT_DATA_DIRECTORY, "stopping, since an epoch cannot be stored: %s", error.text);
}

void job_store_epoch(struct disk_jobs *jobs, enum stored_epoch file, int64_t epoch)
{
    struct disk_job *job = new_job(jobs);
    job->epoch_file = file == STORED_EPOCH_ACCEPTED ? EPOCH_ACCEPTED : EPOCH_CURRENT;
    job->epoch = epoch;
    worker_job_submit(jobs->env, jobs->disk, &job->worker_job, write_epoch, end_job);
}

static void clear_mark(struct worker_job *worker_job)
{
    struct error error;
    if (storage_clear_mark(worker_job->env->storage, &error) < 0)
        fatal(EXIT_DATA_DIRECTORY, "stopping, since the mark cannot be cleared: %s", error.text);
}

void job_clear_mark(struct disk_jobs *jobs)
{
    worker_job_submit(jobs->env, jobs->disk, &new_job(jobs)->worker_job, clear_mark, end_job);
}

static void write_membership(struct worker_job *worker_job)
{
    const struct disk_job *job = &jobs_of(worker_job)->job;
    const struct settings *s = worker_job->env->settings;
    struct error error;
    if ((job->active != NULL && config_store_committed(s, job->active, &error) < 0) ||
        config_store_proposed(s, job->proposed, &error) < 0)
        fatal(EXIT_UNEXPECTED, "stopping, since the membership cannot be stored: %s", error.text);
}

void job_store_membership(struct disk_jobs *jobs, const struct membership *active,
                          const struct membership *proposed)
{
    struct disk_job *job = new_job(jobs);
    job->active = membership_copy(active);
    job->proposed = membership_copy(proposed);
    worker_job_submit(jobs->env, jobs->disk, &job->worker_job, write_membership, end_job);
}

static void on_snapshot_worker_idle(struct worker_job *worker_job)
{
    struct disk_jobs *jobs = jobs_of(worker_job);
    worker_job_submit(jobs->env, jobs->history, worker_job, jobs->job.rewrite, jobs->job.rewritten);
}

static void rewrite_history(struct disk_jobs *jobs, void (*work)(struct worker_job *worker_job),
                            void (*finish)(struct worker_job *worker_job))
{
    snapshots_abandon(jobs->snapshots);
    log_driver_reset(jobs->driver, log_driver_appended_zxid(jobs->driver));
    digests_clear(jobs->digests);
    jobs->job.rewrite = work;
    jobs->job.rewritten = finish;
    worker_job_submit(jobs->env, jobs->snapshot_worker, &jobs->job.worker_job, NULL,
                      on_snapshot_worker_idle);
}

static void cut_history(struct worker_job *worker_job)
{
    struct disk_job *job = &jobs_of(worker_job)->job;
    struct recovery recovery;
    struct error error;
    enum history_status status = history_truncate(worker_job->env->storage, job->zxid, NULL,
                                                  job->reload ? &recovery : NULL, &error);
    if (status == HISTORY_UNAVAILABLE && job->reload) {
        log_warn("cannot go back to zxid 0x%lx: %s", job->zxid, error.text);
        return;
    }
    if (status != HISTORY_OK)
        fatal(EXIT_DATA_DIRECTORY, "stopping, since the log cannot be cut after zxid 0x%lx: %s",
              job->zxid, error.text);
    if (job->reload)
        job->tree = recovery.tree;
}

static void on_history_cut(struct worker_job *worker_job)
{
    struct disk_jobs *jobs = jobs_of(worker_job);
    if (jobs->job.tree != NULL || !jobs->job.reload)
        log_driver_reset(jobs->driver, jobs->job.zxid);
    end_job(worker_job);
}

void job_truncate(struct disk_jobs *jobs, int64_t zxid, bool reload)
{
    struct disk_job *job = new_job(jobs);
    job->zxid = zxid;
    job->reload = reload;
    rewrite_history(jobs, cut_history, on_history_cut);
}

static void install_snapshot(struct worker_job *worker_job)
{
    struct disk_jobs *jobs = jobs_of(worker_job);
    struct error error;
    struct storage_sizes sizes;
    int result = jobs->job.set_aside
                     ? history_install_aside(jobs->env->storage, jobs->job.pin, &error)
                     : history_install(jobs->env->storage, jobs->job.pin, &error);
    if (result < 0 || storage_measure(jobs->env->storage, &sizes, &error) < 0)
        fatal(EXIT_SNAPSHOT, "stopping, since the snapshot at zxid 0x%lx cannot be stored: %s",
              jobs->job.zxid, error.text);
    jobs->job.snapshot_bytes = sizes.newest_snapshot_bytes;
    tree_unpin(jobs->job.pin);
}

static void on_installed(struct worker_job *worker_job)
{
    struct disk_jobs *jobs = jobs_of(worker_job);
    log_driver_reset(jobs->driver, jobs->job.zxid);
    snapshots_rebase(jobs->snapshots, jobs->job.zxid, jobs->job.snapshot_bytes);
    end_job(worker_job);
}

static void begin_install(struct disk_jobs *jobs, struct disk_job *job, struct tree_pin *pin)
{
    job->pin = pin;
    job->zxid = tree_pin_state(pin)->zxid;
    rewrite_history(jobs, install_snapshot, on_installed);
}

void job_replace_history(struct disk_jobs *jobs, struct tree_pin *pin,
                         void (*done)(void *context, struct tree *unused), void *context)
{
    struct disk_job *job = new_job(jobs);
    job->done = done;
    job->context = context;
    job->set_aside = true;
    begin_install(jobs, job, pin);
}

void job_install(struct disk_jobs *jobs, struct tree_pin *pin, bool set_aside)
{
    struct disk_job *job = new_job(jobs);
    job->set_aside = set_aside;
    begin_install(jobs, job, pin);
}

bool jobs_are_running(const struct disk_jobs *jobs)
{
    return jobs->job.done != NULL;
}

struct disk_jobs *jobs_create(struct replica_env *env, struct worker *disk,
                              struct worker *snapshot_worker, struct worker *history,
                              struct log_driver *driver, struct snapshots *snapshots,
                              struct digests *digests)
{
    struct disk_jobs *jobs = must_alloc(sizeof *jobs);
    *jobs = (struct disk_jobs){.env = env,
                               .disk = disk,
                               .snapshot_worker = snapshot_worker,
                               .history = history,
                               .driver = driver,
                               .snapshots = snapshots,
                               .digests = digests};
    return jobs;
}

void jobs_destroy(struct disk_jobs *jobs)
{
    free(jobs);
}
