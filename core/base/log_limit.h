/* log_limit.h: caps the rate of one kind of line, which clients could otherwise fill the log with.
 * A zeroed limit is ready.
 *
 * Thread: its owner's. */
#pragma once

#include "core/base/log.h"

enum {
    LOG_LIMIT_LINES = 100,
    LOG_LIMIT_PERIOD_MS = 10000,
};

struct log_limit {
    int64_t period_ends_ms;
    int64_t lines; /* asked for in this period */
};

/* Whether to write another line about `topic`. It logs that lines are being left out and, with the
 * first line of a later period, how many were. */
bool log_limit_admits(struct log_limit *limit, int64_t now_ms, enum log_level level,
                      const char *topic);
