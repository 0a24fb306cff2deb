#include "io/server/replica/log_driver.h"

#include "io/os/clock.h"
#include "io/os/operations.h"
#include "io/server/replica/inspect.h"
#include "io/server/replica/pacing.h"
#include "io/server/replica/purger.h"
#include "io/server/replica/snapshots.h"
#include "io/server/replica/worker_job.h"
#include "storage/txnlog.h"

struct log_driver {
    struct replica_env *env;
    struct worker *worker;
    struct txnlog *log;
    struct pacing *pacing;
    struct purger *purger;
    struct snapshots *snapshots;
    struct disk_statistics *statistics;

    struct completion write;
    struct worker_job blocking_step;
    int64_t step_result;
    int64_t write_began_us;
    int64_t unwritten_txns;
    int64_t reported_zxid;
};

void log_driver_append(struct log_driver *driver, struct slice txn)
{
    txnlog_append(driver->log, txn);
    driver->unwritten_txns++;
    driver->pacing->txns++;
    driver->pacing->logged_ms = loop_now_ms(driver->env->loop);
    driver->pacing->bytes += (int64_t)txn.size;
}

static void finish_step(struct log_driver *driver, int64_t result)
{
    struct error error;
    size_t backlog_bytes = txnlog_backlog_bytes(driver->log);
    /* No retry of a failure: the kernel may have dropped the pages, and a second sync would then
     * succeed for writes that are not on the disk. */
    if (txnlog_done(driver->log, result, &error) < 0)
        fatal(EXIT_UNEXPECTED, "stopping, since the log can take no more writes: %s", error.text);
    int64_t written_bytes = (int64_t)(backlog_bytes - txnlog_backlog_bytes(driver->log));
    driver->pacing->written_bytes += written_bytes;
    purger_note_written(driver->purger, written_bytes);

    /* The disk gets its next batch before this one is applied and answered. */
    if (log_driver_write(driver))
        loop_submit(driver->env->loop);
    int64_t durable_zxid = txnlog_durable_zxid(driver->log);
    if (durable_zxid != driver->reported_zxid) {
        driver->reported_zxid = durable_zxid;
        consensus_log_durable(env_consensus(driver->env), durable_zxid);
    }
}

/* Steps of both kinds write a batch, and writes wait for both alike. */
static void time_step(struct log_driver *driver)
{
    int64_t took_us = GREATER(loop_now_us(driver->env->loop) - driver->write_began_us, 0);
    histogram_add(&driver->statistics->fsync_us, took_us, 1);
    if (took_us / 1000 > driver->env->settings->storage.fsync_warning_ms) {
        driver->statistics->slow_fsyncs++;
        log_warn("syncing the log took %ld ms, and every write waited for it", took_us / 1000);
    }
}

static void on_written(struct completion *completion, struct io_result result)
{
    struct log_driver *driver = CONTAINER_OF(completion, struct log_driver, write);
    time_step(driver);
    finish_step(driver, result.value);
}

static void perform_step(struct worker_job *worker_job)
{
    struct log_driver *driver = CONTAINER_OF(worker_job, struct log_driver, blocking_step);
    driver->step_result = txnlog_perform(driver->log);
}

static void on_performed(struct worker_job *worker_job)
{
    struct log_driver *driver = CONTAINER_OF(worker_job, struct log_driver, blocking_step);
    time_step(driver);
    finish_step(driver, driver->step_result);
}

/* The log waits for a snapshot or a purge that has fallen behind it. Consensus sees a slow disk,
 * and admits fewer writes. An election, a sync or a stop is never kept waiting. */
static bool is_held(struct log_driver *driver)
{
    return !log_driver_is_idle(driver) && !driver->env->stopping &&
           (purger_holds_log(driver->purger) || snapshots_hold_log(driver->snapshots)) &&
           consensus_is_broadcasting(driver->env->consensus);
}

bool log_driver_write(struct log_driver *driver)
{
    struct txnlog_step step;
    if (is_held(driver) || !txnlog_next(driver->log, &step))
        return false;
    if (step.kind == TXNLOG_BLOCKING) {
        worker_job_submit(driver->env, driver->worker, &driver->blocking_step, perform_step,
                          on_performed);
    } else {
        driver->write.done = on_written;
        loop_write(driver->env->loop, &driver->write, step.fd, step.bytes, step.offset, step.sync);
    }

    driver->write_began_us = clock_now_us();
    summary_add(&driver->statistics->batch_bytes, (int64_t)step.bytes.size, 1);
    if (driver->unwritten_txns > 0)
        summary_add(&driver->statistics->batch_txns, driver->unwritten_txns, 1);
    driver->unwritten_txns = 0;
    return true;
}

bool log_driver_is_idle(const struct log_driver *driver)
{
    return txnlog_durable_zxid(driver->log) == txnlog_appended_zxid(driver->log);
}

void log_driver_reset(struct log_driver *driver, int64_t last_zxid)
{
    ASSERT(log_driver_is_idle(driver));
    txnlog_reset(driver->log, last_zxid);
    driver->reported_zxid = last_zxid;
}

int64_t log_driver_appended_zxid(const struct log_driver *driver)
{
    return txnlog_appended_zxid(driver->log);
}

struct log_driver *log_driver_create(struct replica_env *env, struct worker *worker,
                                     struct txnlog *log, struct pacing *pacing,
                                     struct purger *purger, struct snapshots *snapshots,
                                     struct disk_statistics *statistics)
{
    struct log_driver *driver = must_alloc(sizeof *driver);
    *driver = (struct log_driver){.env = env,
                                  .worker = worker,
                                  .log = log,
                                  .pacing = pacing,
                                  .purger = purger,
                                  .snapshots = snapshots,
                                  .statistics = statistics};
    driver->reported_zxid = txnlog_durable_zxid(log);
    return driver;
}

void log_driver_destroy(struct log_driver *driver)
{
    free(driver);
}
