/* log.h: one line per event. Control characters are escaped, so users' text cannot forge a line.
 *
 * Thread: any, once the sink is set. Lines are dropped until then. */
#pragma once

#include "core/base/check.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR
};

/* ZooKeeper's exit codes. */
enum exit_code {
    EXIT_UNEXPECTED = 1,
    EXIT_BAD_CONFIG = 2,
    EXIT_DATA_DIRECTORY = 3,
    EXIT_ADMIN_PORT = 4,
    EXIT_SNAPSHOT = 10,
    EXIT_ELECTION_PORT = 14,
};

typedef void log_sink(enum log_level level, const char *line);

/* By level, as paddock.logLevel has them, and then NULL. */
extern const char *const log_level_names[];

/* In any case. */
bool log_level_parse(const char *name, enum log_level *out);
void log_set_sink(log_sink *sink, enum log_level lowest);
void log_set_level(enum log_level lowest);
enum log_level log_level_now(void);
PRINTF_LIKE(2) void log_write(enum log_level level, const char *format, ...);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

/* Logs and ends the process at once, running no handlers: other threads must not go on. */
__attribute__((noreturn, cold))
PRINTF_LIKE(2) void fatal(enum exit_code code, const char *format, ...);
