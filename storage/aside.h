/* aside.h: numbered subfolders for files that left the history and may be the only copy of
 * something. ZooKeeper ignores them. Private to storage/.
 *
 * Every call blocks, and returns 0, or -1 with the error set. */
#pragma once

#include "storage/folder.h"

enum aside_kind {
    ASIDE_DAMAGED,
    ASIDE_REPLACED,
    ASIDE_TRUNCATED,
};

/* A file cannot be renamed to another disk, so dataDir and dataLogDir each get a folder of this
 * name, with their first file. */
struct aside {
    struct storage *storage;
    enum aside_kind kind;
    int64_t number; /* 0 until the first file takes the next free one */
};

struct path aside_path(const struct aside *aside, const char *directory);
int aside_take_number(struct aside *aside, struct error *error);
/* Both are durable on return. The copy is `prefix` and then the bytes from `from` up to `to`. */
int aside_move(struct aside *aside, const char *directory, const char *name, struct error *error);
int aside_copy(struct aside *aside, const char *directory, const char *name, const char *copy_name,
               struct slice prefix, int64_t from, int64_t to, struct error *error);

/* Whether a folder of damaged files with a number in this range is still there. */
int aside_has_damaged(struct storage *storage, int64_t first, int64_t last, bool *found,
                      struct error *error);
/* Deletes the oldest folders past each kind's cap, but none of a mark that is not cleared. */
int aside_prune(struct storage *storage, struct error *error);
