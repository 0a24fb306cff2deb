#include "core/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum {
    MESSAGE_BYTES = 2048,
    ESCAPE_BYTES = 4
};

static log_sink *current_sink;
static enum log_level lowest_level; /* atomic */

const char *const log_level_names[] = {"debug", "info", "warn", "error", NULL};

bool log_level_parse(const char *name, enum log_level *out)
{
    for (size_t i = 0; log_level_names[i] != NULL; i++) {
        if (strcasecmp(name, log_level_names[i]) == 0) {
            *out = (enum log_level)i;
            return true;
        }
    }
    return false;
}

void log_set_sink(log_sink *sink, enum log_level lowest)
{
    current_sink = sink;
    log_set_level(lowest);
}

void log_set_level(enum log_level lowest)
{
    STORE_RELAXED(lowest_level, lowest);
}

enum log_level log_level_now(void)
{
    return LOAD_RELAXED(lowest_level);
}

static void emit(log_sink *sink, enum log_level level, const char *format, va_list arguments)
{
    char message[MESSAGE_BYTES];
    char line[MESSAGE_BYTES * ESCAPE_BYTES];
    vsnprintf(message, sizeof message, format, arguments);

    char *out = line;
    for (const unsigned char *in = (const unsigned char *)message; *in != 0; in++) {
        if (*in < ' ' || *in == 0x7f)
            out += snprintf(out, ESCAPE_BYTES + 1, "\\x%02x", *in);
        else
            *out++ = (char)*in;
    }
    *out = 0;
    sink(level, line);
}

void log_write(enum log_level level, const char *format, ...)
{
    if (current_sink == NULL || level < log_level_now())
        return;
    va_list arguments;
    va_start(arguments, format);
    emit(current_sink, level, format, arguments);
    va_end(arguments);
}

static void last_words(enum log_level level, const char *line)
{
    (void)level;
    fprintf(stderr, "%s\n", line);
}

void fatal(enum exit_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    emit(current_sink != NULL ? current_sink : last_words, LOG_LEVEL_ERROR, format, arguments);
    va_end(arguments);
    _Exit((int)code);
}

void assertion_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: assertion failed: %s\n", file, line, condition);
    abort();
}
