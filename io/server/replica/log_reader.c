#include "io/server/replica/log_reader.h"

#include "io/server/replica/errand.h"

struct log_reading {
    struct errand errand;
    struct log_range range;
    int64_t base_zxid;
    struct buffer txns;
};

static void read_range(struct errand *errand)
{
    struct log_reading *reading = CONTAINER_OF(errand, struct log_reading, errand);
    struct error error;
    if (log_range_read(errand->env->storage, &reading->range, &reading->base_zxid, &reading->txns,
                       &error) < 0)
        log_info("the history after zxid 0x%lx cannot be sent from the log: %s",
                 reading->range.after_zxid, error.text);
}

static void on_read(struct errand *errand)
{
    struct log_reading *reading = CONTAINER_OF(errand, struct log_reading, errand);
    consensus_log_read(env_consensus(errand->env), reading->base_zxid, &reading->txns);
    free(reading);
}

void log_reader_read(struct replica_env *env, struct worker *worker, struct log_range range)
{
    struct log_reading *reading = must_zalloc(sizeof *reading);
    reading->range = range;
    errand_send(env, worker, &reading->errand, read_range, on_read);
}
