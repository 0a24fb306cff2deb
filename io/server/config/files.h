/* files.h: reads and replaces the small text files that hold settings. Every call blocks. */
#pragma once

#include "core/base/properties.h"
#include "core/membership/membership.h"

#define NEXT_MEMBERSHIP_SUFFIX ".dynamic.next"

/* Appends the whole file. Returns 0, or a negative errno with the error set. */
int config_file_read(const char *path, struct buffer *out, struct error *error);
/* Reads and parses. The set borrows `path`. Returns as above, with -EINVAL for bad text. */
int config_file_parse(const char *path, struct properties *out, struct error *error);
/* Leaves *out NULL if there is no such file. Returns 0 or -1. */
int config_file_read_membership(const char *path, struct membership **out, struct error *error);

/* Atomic, and durable on return. The file gets the permissions of `model`. Returns 0 or -1. */
int config_file_replace(const char *path, struct slice content, const char *model,
                        struct error *error);
/* Whether the file is mounted by itself, so that nothing can be renamed over it. */
bool config_file_is_mount_point(const char *path);
/* Durable on return. A file that is not there is no error. Returns 0 or -1. */
int config_file_remove(const char *path, struct error *error);
