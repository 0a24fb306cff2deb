/* error.h: the cause of a failure, as text for the operator. */
#pragma once

#include "core/base/check.h"

struct error {
    char text[1024];
};

/* Returns -1, so that a caller can `return error_set(...)`. The arguments may include the
 * error's own text. */
PRINTF_LIKE(2) int error_set(struct error *error, const char *format, ...);
