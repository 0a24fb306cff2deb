/* log_reader.c: reads old transactions back from the log, for a learner that lags. */
#include "io/replica/state.h"

#include "storage/log_range.h"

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
    if (log_range_read(errand->replica->storage, &reading->range, &reading->base_zxid,
                       &reading->txns, &error) < 0)
        log_info("the history after zxid 0x%lx cannot be sent from the log: %s",
                 reading->range.after_zxid, error.text);
}

static void on_read(struct errand *errand)
{
    struct log_reading *reading = CONTAINER_OF(errand, struct log_reading, errand);
    consensus_log_read(host_consensus(errand->replica), reading->base_zxid, &reading->txns);
    free(reading);
}

void log_reader_read(void *context, int64_t after_zxid, int64_t through_zxid, size_t most_bytes)
{
    struct replica *r = context;
    struct log_reading *reading = must_zalloc(sizeof *reading);
    reading->range = (struct log_range){
        .after_zxid = after_zxid,
        .through_zxid = through_zxid,
        .replayed_from_zxid = r->snapshots.base_zxid,
        .most_bytes = most_bytes,
    };
    /* On that worker nothing is purged or cut meanwhile. */
    errand_send(r, r->history, &reading->errand, read_range, on_read);
}
