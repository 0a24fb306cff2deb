/* audit_file.h: a bounded queue of lines, and the thread that writes them out. The file is opened
 * anew for each batch, so it can be rotated by renaming.
 *
 * Thread: any. Memory: the path outlives it. */
#pragma once

#include "core/base/error.h"
#include "core/base/slice.h"

struct audit_file;

/* A NULL path means standard error. Returns NULL on failure. */
struct audit_file *audit_file_open(const char *path, struct error *error);
/* Whole lines. They are dropped, and counted, if 16 MiB are waiting. */
void audit_file_append(struct audit_file *file, struct slice lines);
/* Has the thread open the file anew now, and say so if it cannot. */
void audit_file_reopen(struct audit_file *file);
/* Writes what is waiting first. */
void audit_file_close(struct audit_file *file);

/* Whether audit_file_open would succeed, without creating the file. Returns 0 or -1. */
int audit_file_check(const char *path, struct error *error);
