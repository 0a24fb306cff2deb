#include "core/base/log_limit.h"

#include <inttypes.h>

bool log_limit_admits(struct log_limit *limit, int64_t now_ms, enum log_level level,
                      const char *topic)
{
    if (limit->lines == 0 || now_ms >= limit->period_ends_ms) {
        if (limit->lines > LOG_LIMIT_LINES)
            log_write(level, "%" PRId64 " lines about %s were left out",
                      limit->lines - LOG_LIMIT_LINES, topic);
        *limit = (struct log_limit){.period_ends_ms = now_ms + LOG_LIMIT_PERIOD_MS};
    }
    if (++limit->lines == LOG_LIMIT_LINES + 1)
        log_write(level, "leaving out further lines about %s for up to %d s", topic,
                  LOG_LIMIT_PERIOD_MS / 1000);
    return limit->lines <= LOG_LIMIT_LINES;
}
