/* moment.h: a point of the history, as users write it and read it. */
#pragma once

#include "storage/subtree/record.h"
#include "tools/paddock/cli/command.h"

struct moment_text {
    char text[80];
};

/* Reads an option that holds a zxid, a time, or how long ago. NO_MOMENT if it is not given.
 * Returns 0, or an exit status after printing the error. */
int option_moment(const struct call *call, const char *name, struct moment *out);
/* The halves that are known. */
struct moment_text format_moment(struct moment moment);

static inline bool moment_is_given(struct moment moment)
{
    return moment.zxid >= 0 || moment.time_ms >= 0;
}
