/* log_reader.h: reads old transactions back from the log, for a learner that lags.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"
#include "storage/log_range.h"

/* `worker` is the one that purges and cuts, so that neither happens meanwhile. */
void log_reader_read(struct replica_env *env, struct worker *worker, struct log_range range);
