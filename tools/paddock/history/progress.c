#include "tools/paddock/history/progress.h"

#include "io/os/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TERMINAL_INTERVAL_MS = 200,
    LOG_INTERVAL_MS = 5000,
};

static struct {
    bool quiet;
    bool on_terminal;
    bool line_is_open;
    int64_t shown_ms;
} progress;

void progress_begin(const struct call *call)
{
    progress.quiet = option_given(call, "quiet");
    progress.on_terminal = isatty(STDERR_FILENO);
    progress.shown_ms = clock_now_ms();
}

void progress_show(const char *verb, int64_t done, int64_t total, const char *things)
{
    int64_t now_ms = clock_now_ms();
    if (progress.quiet || now_ms - progress.shown_ms <
                              (progress.on_terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS))
        return;
    progress.shown_ms = now_ms;
    progress_end();
    fprintf(stderr, "%s %ld", verb, done);
    if (total > 0)
        fprintf(stderr, " of %ld", total);
    fprintf(stderr, " %s%s", things, progress.on_terminal ? "" : "\n");
    fflush(stderr);
    progress.line_is_open = progress.on_terminal;
}

void progress_show_output(int64_t done, int64_t total, const char *things)
{
    if (output_is_terminal())
        progress_end();
    else
        progress_show("went through", done, total, things);
}

void progress_end(void)
{
    if (!progress.line_is_open)
        return;
    fputs("\r\x1b[K", stderr);
    fflush(stderr);
    progress.line_is_open = false;
}

void progress_note(const char *format, ...)
{
    progress_end();
    struct error note;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note.text, sizeof note.text, format, arguments);
    va_end(arguments);
    if (!progress.quiet)
        complain("%s", note.text);
}

int progress_fail(const struct error *error)
{
    progress_end();
    return complain("%s", error->text);
}

const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
