/* folder.h: file names, listings and durable file operations. Private to storage/.
 *
 * Functions that take an error return 0, or -1 with an error that names the file. */
#pragma once

#include "core/base/buffer.h"
#include "storage/storage.h"

#include <inttypes.h>
#include <limits.h>

/* Marks a file that is still being written. ZooKeeper ignores it, and start-up removes it. */
#define DRAFT_PREFIX "paddock-draft."

struct storage {
    struct storage_options options;
    struct fs *fs;
    char *snapshot_dir; /* these two end in version-2 */
    char *log_dir;
    bool shares_folder;
    int locks[2];
    struct watermark_state *watermark; /* NULL before storage_start */
    uint64_t drafts_started;           /* atomic */
    bool lacks_snapshot;               /* atomic */
};

static inline size_t folder_count(const struct storage *storage)
{
    return storage->shares_folder ? 1 : 2;
}

static inline const char *folder_at(const struct storage *storage, size_t index)
{
    return index == 0 ? storage->snapshot_dir : storage->log_dir;
}

struct path {
    char text[PATH_MAX];
};

PRINTF_LIKE(2) struct path path_in(const char *directory, const char *name_format, ...);

enum file_kind {
    FILE_LOG,
    FILE_SNAPSHOT
};

/* The zxid in the name of a log or a snapshot, or -1 if it is not such a name. */
int64_t name_zxid(const char *name, enum file_kind kind);

struct listed_file {
    int64_t zxid;
    char *path;
    const char *name; /* within path */
};

/* Oldest first. */
struct listing {
    struct listed_file *files;
    size_t count;
};

/* Leaves an empty listing on failure. */
int list_in(struct fs *fs, const char *directory, enum file_kind kind, struct listing *out,
            struct error *error);
int list_files(const struct storage *storage, enum file_kind kind, struct listing *out,
               struct error *error);
/* The last file named at or below `zxid`, or else the first. */
size_t listing_find(const struct listing *listing, int64_t zxid);
void listing_free(struct listing *listing);

/* Appends every name in the folder, each with its final zero. */
int list_names(struct fs *fs, const char *directory, struct buffer *names, struct error *error);
int remove_with_prefix(struct fs *fs, const char *directory, const char *prefix,
                       struct error *error);

/* Turns a call's result into 0, or -1 and "cannot <action> <path>: <reason>". */
int check_call(int64_t result, const char *action, const char *path, struct error *error);

/* These two return a negative errno on failure. A read is short only at the end of the file. */
int64_t read_fully(struct fs *fs, int fd, void *into, size_t bytes, int64_t offset);
int write_fully(struct fs *fs, int fd, struct slice bytes, int64_t offset);

/* Appends up to `bytes` of the file to `out`. */
int file_read(struct fs *fs, const char *path, int64_t offset, size_t bytes, struct buffer *out,
              struct error *error);
/* These two create and sync the file, but not its name. */
int file_write(struct fs *fs, const char *path, struct slice content, struct error *error);
int file_write_private(struct fs *fs, const char *path, struct slice content, struct error *error);
int file_sync(struct fs *fs, const char *path, struct error *error);
/* A file that is already gone is no failure. */
int file_remove(struct fs *fs, const char *path, struct error *error);
/* Renames into `directory`, durably. */
int file_rename(struct fs *fs, const char *directory, const char *from, const char *to,
                struct error *error);
int folder_sync(struct fs *fs, const char *directory, struct error *error);
/* Durably drops a log's bytes from `offset` on, and the whole file if no record is left. */
int log_cut(const struct storage *storage, const char *path, int64_t offset, struct error *error);

/* The file `initialize`, in dataLogDir or dataDir. Left behind, it would let a member that later
 * loses its disk vote with no data. */
int initialize_find(struct storage *storage, bool *found, struct error *error);
int initialize_remove(struct storage *storage, struct error *error);

/* Stores the snapshot of a new tree, without which no log can be loaded. */
int snapshot_store_empty(struct storage *storage, struct error *error);
struct path snapshot_path(const struct storage *storage, int64_t zxid);
