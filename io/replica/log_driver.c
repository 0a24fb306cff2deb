/* log_driver.c: drives the transaction log from the loop, one synced write at a time. */
#include "io/replica/state.h"

#include "io/loop/clock.h"
#include "storage/txnlog.h"

void log_driver_append(void *context, int64_t zxid, struct slice txn)
{
    (void)zxid;
    struct replica *r = context;
    txnlog_append(r->driver.log, txn);
    r->driver.unwritten_txns++;
    r->snapshots.pacing.txns++;
    r->snapshots.pacing.logged_ms = loop_now_ms(r->loop);
    r->snapshots.pacing.bytes += (int64_t)txn.size;
}

static void finish_step(struct replica *r, int64_t result)
{
    struct log_driver *driver = &r->driver;
    struct error error;
    size_t backlog_bytes = txnlog_backlog_bytes(driver->log);
    /* No retry of a failure: the kernel may have dropped the pages, and a second sync would then
     * succeed for writes that are not on the disk. */
    if (txnlog_done(driver->log, result, &error) < 0)
        fatal(EXIT_UNEXPECTED, "stopping, since the log can take no more writes: %s", error.text);
    int64_t written_bytes = (int64_t)(backlog_bytes - txnlog_backlog_bytes(driver->log));
    r->snapshots.pacing.written_bytes += written_bytes;
    r->purger.unchecked_bytes += written_bytes;

    /* The disk gets its next batch before this one is applied and answered. */
    if (log_driver_write(r))
        loop_submit(r->loop);
    int64_t durable_zxid = txnlog_durable_zxid(driver->log);
    if (durable_zxid != driver->reported_zxid) {
        driver->reported_zxid = durable_zxid;
        consensus_log_durable(host_consensus(r), durable_zxid);
    }
}

static void on_written(struct completion *completion, struct io_result result)
{
    struct replica *r = CONTAINER_OF(completion, struct replica, driver.write);
    int64_t took_us = GREATER(loop_now_us(r->loop) - r->driver.write_began_us, 0);
    histogram_add(&r->statistics.fsync_us, took_us, 1);
    if (took_us / 1000 > r->options.settings->storage.fsync_warning_ms) {
        r->statistics.slow_fsyncs++;
        log_warn("syncing the log took %ld ms, and every write waited for it", took_us / 1000);
    }
    finish_step(r, result.value);
}

static void perform_step(struct errand *errand)
{
    struct log_driver *driver = &errand->replica->driver;
    driver->step_result = txnlog_perform(driver->log);
}

static void on_performed(struct errand *errand)
{
    finish_step(errand->replica, errand->replica->driver.step_result);
}

/* The log waits for a snapshot or a purge that has fallen behind it. Consensus sees a slow disk,
 * and admits fewer writes. An election, a sync or a stop is never kept waiting. */
static bool is_held(struct replica *r)
{
    return !log_driver_is_idle(r) && !r->stopping &&
           (purger_holds_log(r) || snapshots_hold_log(r)) &&
           consensus_is_broadcasting(r->consensus);
}

bool log_driver_write(struct replica *r)
{
    struct log_driver *driver = &r->driver;
    struct txnlog_step step;
    if (is_held(r) || !txnlog_next(driver->log, &step))
        return false;
    if (step.kind == TXNLOG_BLOCKING) {
        errand_send(r, r->disk, &driver->blocking_step, perform_step, on_performed);
        return true;
    }
    driver->write.done = on_written;
    loop_write(r->loop, &driver->write, step.fd, step.bytes, step.offset, step.sync);

    driver->write_began_us = clock_now_us();
    summary_add(&r->statistics.batch_bytes, (int64_t)step.bytes.size, 1);
    if (driver->unwritten_txns > 0)
        summary_add(&r->statistics.batch_txns, driver->unwritten_txns, 1);
    driver->unwritten_txns = 0;
    return true;
}

bool log_driver_is_idle(const struct replica *r)
{
    return txnlog_durable_zxid(r->driver.log) == txnlog_appended_zxid(r->driver.log);
}

void log_driver_reset(struct replica *r, int64_t last_zxid)
{
    ASSERT(log_driver_is_idle(r));
    txnlog_reset(r->driver.log, last_zxid);
    r->driver.reported_zxid = last_zxid;
}
