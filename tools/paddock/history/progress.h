/* progress.h: what the commands on subtrees say on standard error while they work. */
#pragma once

#include "tools/paddock/cli/command.h"

enum {
    /* As with diff(1), since status 1 there says that two subtrees differ. */
    STATUS_TROUBLE = 2
};

/* Obeys --quiet. */
void progress_begin(const struct call *call);
/* Cheap enough to call for every item. `total` is 0 if it is unknown. */
void progress_show(const char *verb, int64_t done, int64_t total, const char *things);
/* The same while standard output is written, which on a terminal is progress enough. */
void progress_show_output(int64_t done, int64_t total, const char *things);
/* Clears a terminal's line. Call it before printing anything else. */
void progress_end(void);
/* A line that --quiet leaves out. */
PRINTF_LIKE(1) void progress_note(const char *format, ...);
/* Prints the error. Returns STATUS_FAILED. */
int progress_fail(const struct error *error);
/* "s", or nothing for one. */
const char *plural(int64_t count);
