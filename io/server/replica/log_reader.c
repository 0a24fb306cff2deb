#include "io/server/replica/log_reader.h"

#include "io/server/replica/worker_job.h"

struct log_reading {
    struct worker_job worker_job;
    struct log_range range;
    int64_t base_zxid;
    struct buffer txns;
};

static void read_range(struct worker_job *worker_job)
{
    struct log_reading *reading = CONTAINER_OF(worker_job, struct log_reading, worker_job);
    struct error error;
    if (log_range_read(worker_job->env->storage, &reading->range, &reading->base_zxid,
                       &reading->txns, &error) < 0)
        log_info("the history after zxid 0x%lx cannot be sent from the log: %s",
                 reading->range.after_zxid, error.text);
}

static void on_read(struct worker_job *worker_job)
{
    struct log_reading *reading = CONTAINER_OF(worker_job, struct log_reading, worker_job);
    consensus_log_read(env_consensus(worker_job->env), reading->base_zxid, &reading->txns);
    free(reading);
}

void log_reader_read(struct replica_env *env, struct worker *worker, struct log_range range)
{
    struct log_reading *reading = must_zalloc(sizeof *reading);
    reading->range = range;
    worker_job_submit(env, worker, &reading->worker_job, read_range, on_read);
}
