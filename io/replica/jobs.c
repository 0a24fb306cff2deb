/* jobs.c: the disk jobs that consensus asks for. Its promises rest on them, so a failure is fatal.
 */
#include "io/replica/state.h"

#include "io/config/config.h"
#include "storage/startup.h"
#include "storage/txnlog.h"

static void tell_consensus(struct replica *r, struct tree *tree)
{
    consensus_job_done(host_consensus(r), tree);
}

static struct disk_job *new_job(struct replica *r)
{
    ASSERT(r->job.done == NULL);
    r->job = (struct disk_job){.done = tell_consensus};
    return &r->job;
}

static void end_job(struct errand *errand)
{
    struct replica *r = errand->replica;
    struct disk_job job = r->job;
    r->job.done = NULL;
    membership_free(job.active);
    membership_free(job.proposed);
    job.done(r, job.tree);
}

static void write_epoch(struct errand *errand)
{
    struct replica *r = errand->replica;
    struct error error;
    if (storage_store_epoch(r->storage, r->job.epoch_file, r->job.epoch, &error) < 0)
        fatal(EXIT_DATA_DIRECTORY, "stopping, since an epoch cannot be stored: %s", error.text);
}

void job_store_epoch(void *context, enum stored_epoch file, int64_t epoch)
{
    struct replica *r = context;
    struct disk_job *job = new_job(r);
    job->epoch_file = file == STORED_EPOCH_ACCEPTED ? EPOCH_ACCEPTED : EPOCH_CURRENT;
    job->epoch = epoch;
    errand_send(r, r->disk, &job->errand, write_epoch, end_job);
}

static void clear_mark(struct errand *errand)
{
    struct error error;
    if (storage_clear_mark(errand->replica->storage, &error) < 0)
        fatal(EXIT_DATA_DIRECTORY, "stopping, since the mark cannot be cleared: %s", error.text);
}

void job_clear_mark(void *context)
{
    struct replica *r = context;
    errand_send(r, r->disk, &new_job(r)->errand, clear_mark, end_job);
}

static void write_membership(struct errand *errand)
{
    const struct disk_job *job = &errand->replica->job;
    const struct settings *s = errand->replica->options.settings;
    struct error error;
    if ((job->active != NULL && config_store_committed(s, job->active, &error) < 0) ||
        config_store_proposed(s, job->proposed, &error) < 0)
        fatal(EXIT_UNEXPECTED, "stopping, since the membership cannot be stored: %s", error.text);
}

void job_store_membership(void *context, const struct membership *active,
                          const struct membership *proposed)
{
    struct replica *r = context;
    struct disk_job *job = new_job(r);
    job->active = membership_copy(active);
    job->proposed = membership_copy(proposed);
    errand_send(r, r->disk, &job->errand, write_membership, end_job);
}

static void on_drafter_idle(struct errand *errand)
{
    struct replica *r = errand->replica;
    errand_send(r, r->history, errand, r->job.rewrite, r->job.rewritten);
}

static void rewrite_history(struct replica *r, void (*work)(struct errand *errand),
                            void (*finish)(struct errand *errand))
{
    snapshots_abandon(r);
    log_driver_reset(r, txnlog_appended_zxid(r->driver.log));
    r->digest_count = 0;
    r->job.rewrite = work;
    r->job.rewritten = finish;
    errand_send(r, r->drafter, &r->job.errand, NULL, on_drafter_idle);
}

static void cut_history(struct errand *errand)
{
    struct disk_job *job = &errand->replica->job;
    struct recovery recovery;
    struct error error;
    enum history_status status = history_truncate(errand->replica->storage, job->zxid, NULL,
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

static void on_history_cut(struct errand *errand)
{
    struct replica *r = errand->replica;
    if (r->job.tree != NULL || !r->job.reload)
        log_driver_reset(r, r->job.zxid);
    end_job(errand);
}

void job_truncate(void *context, int64_t zxid, bool reload)
{
    struct replica *r = context;
    struct disk_job *job = new_job(r);
    job->zxid = zxid;
    job->reload = reload;
    rewrite_history(r, cut_history, on_history_cut);
}

static void install_snapshot(struct errand *errand)
{
    struct replica *r = errand->replica;
    struct error error;
    struct storage_sizes sizes;
    int result = r->job.set_aside ? history_install_aside(r->storage, r->job.pin, &error)
                                  : history_install(r->storage, r->job.pin, &error);
    if (result < 0 || storage_measure(r->storage, &sizes, &error) < 0)
        fatal(EXIT_SNAPSHOT, "stopping, since the snapshot at zxid 0x%lx cannot be stored: %s",
              r->job.zxid, error.text);
    r->job.snapshot_bytes = sizes.newest_snapshot_bytes;
    tree_unpin(r->job.pin);
}

static void on_installed(struct errand *errand)
{
    struct replica *r = errand->replica;
    log_driver_reset(r, r->job.zxid);
    snapshots_rebase(r, r->job.zxid, r->job.snapshot_bytes);
    end_job(errand);
}

static void begin_install(struct replica *r, struct disk_job *job, struct tree_pin *pin)
{
    job->pin = pin;
    job->zxid = tree_pin_state(pin)->zxid;
    rewrite_history(r, install_snapshot, on_installed);
}

void job_replace_history(struct replica *r, struct tree_pin *pin,
                         void (*done)(struct replica *r, struct tree *unused))
{
    struct disk_job *job = new_job(r);
    job->done = done;
    job->set_aside = true;
    begin_install(r, job, pin);
}

void job_install(void *context, struct tree_pin *pin, bool set_aside)
{
    struct disk_job *job = new_job(context);
    job->set_aside = set_aside;
    begin_install(context, job, pin);
}
