/* faulty_disk.h: a file system in memory that loses power and fails on demand, from a seed.
 *
 * Paths are absolute, with single slashes; only "/" exists at first.
 * Thread: one at a time. */
#pragma once

#include "storage/fs.h"

struct faulty_disk;

struct faulty_disk *faulty_disk_create(uint64_t seed);
void faulty_disk_destroy(struct faulty_disk *disk);
struct fs *faulty_disk_fs(struct faulty_disk *disk);
/* Direct reads and writes assert it. It starts as FS_BLOCK_BYTES. */
void faulty_disk_set_alignment(struct faulty_disk *disk, int64_t bytes);
/* Only what the disk reports: writes neither change it nor fail by it. It starts as plenty. */
void faulty_disk_set_space(struct faulty_disk *disk, struct fs_space space);

/* The machine restarts. Of what was not synced, each sector, file size and change to a directory
 * is kept or lost by itself. Descriptors, locks and a planned fault are gone, so close the log and
 * the storage first; closing them writes nothing. */
void faulty_disk_power_cut(struct faulty_disk *disk);
/* Only the process restarts: what was not synced is still there, and still not durable. */
void faulty_disk_kill(struct faulty_disk *disk);

enum disk_fault {
    DISK_STOPS,       /* this call may take effect or not, and it and all later ones give EIO */
    DISK_IO_ERROR,    /* this call alone gives EIO; a write may have been done in part */
    DISK_FULL,        /* likewise with ENOSPC */
    DISK_SHORT_WRITE, /* this call, if it is a write, does only part and says so */
};

/* Plans one fault, `calls_ahead` calls from now; 0 is the next. Closing does not count. */
void faulty_disk_plan(struct faulty_disk *disk, enum disk_fault fault, uint64_t calls_ahead);
/* Whether the fault last planned has happened. */
bool faulty_disk_struck(const struct faulty_disk *disk);
