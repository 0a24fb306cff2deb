/* secret.h: reads, compares and wipes secrets.
 *
 * Thread: any. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

/* Reads a whole file of up to 16 MiB into an empty buffer. `role` says what it is, for the error.
 */
int secret_read_file(const char *path, const char *role, struct buffer *out, struct error *error);
/* Wipes the bytes, then frees them. */
void secret_free(struct buffer *secret);
/* The time taken does not depend on where the two differ. */
bool secret_equal(struct slice a, struct slice b);
