/* fs_dry_run.h: a file system that reads the real one and keeps every change in memory, so that a
 * start can be tried without touching a file. It refuses what the real one's permissions would.
 * Locks are always granted, and free space is never used up.
 *
 * Thread: any. Memory: it holds all that is written to it. Its descriptors are for it alone. */
#pragma once

#include "storage/fs.h"

struct fs *fs_dry_run_create(void);
/* Close its descriptors first. Accepts NULL. */
void fs_dry_run_free(struct fs *fs);
