/* log_range.h: reads a stretch of the history back from the logs, for a learner that lags.
 *
 * Thread: any, but not beside a call that removes files. The log may be appended to. Blocks. */
#pragma once

#include "core/base/buffer.h"
#include "storage/storage.h"

struct log_range {
    int64_t after_zxid;
    int64_t through_zxid; /* a transaction that is durable */
    /* The snapshot that this process started from or installed. Before it the logs may skip the end
     * of an epoch, or hold one that was never committed, and zxids would not show it. */
    int64_t replayed_from_zxid;
    size_t most_bytes;
};

/* Fills `txns`, which is empty, with the transactions of the range, each with an i32 length before
 * it. `*base_zxid` is the last zxid of the history at or below `after_zxid`. Returns 0, or -1 with
 * `txns` empty if the logs may not hold the whole range or it is too long. */
int log_range_read(struct storage *storage, const struct log_range *range, int64_t *base_zxid,
                   struct buffer *txns, struct error *error);
