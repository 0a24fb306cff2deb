/* storage.h: a server's two folders in ZooKeeper's layout: their lock, epoch files and purge.
 * The log is in txnlog.h, snapshots in snapshot.h, start-up in startup.h, rewriting in history.h.
 *
 * Every call blocks. Those that take an error return 0, or -1 with the error set.
 * Thread: any. Calls that remove files (purge, and those of history.h) run one at a time. */
#pragma once

#include "core/base/error.h"
#include "core/tree/tree.h"
#include "storage/fs.h"

#include <limits.h>
#include <pthread.h>

enum {
    /* W: the most log bytes ever written but not yet synced, and so the longest torn tail. */
    STORAGE_UNSYNCED_LIMIT_BYTES = 4 << 20
};

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_GZIP,
    COMPRESSION_SNAPPY
};

struct snapshot_format {
    enum compression compression; /* snapshot.compression.method */
    bool digest;                  /* digest.enabled; replay compares digests only if set */
    bool last_zxid;               /* serializeLastProcessedZxid.enabled */
};

typedef pthread_t thread_starter(const char *name, void *(*run)(void *context), void *context);

struct storage_options {
    struct fs *fs;
    thread_starter *start_thread; /* NULL to load snapshots on one thread */
    const char *data_dir;         /* without version-2 */
    const char *data_log_dir;     /* NULL for the same */
    struct tree_options tree;
    struct snapshot_format format;
    bool ensemble;                /* a member may have applied what it had not yet logged */
    bool read_only;               /* takes no lock and changes no file: for inspection */
    bool create_directories;      /* datadir.autocreate */
    bool create_database;         /* db.autocreate */
    bool trust_empty;             /* snapshot.trust.empty */
    bool force_sync;              /* forceSync */
    bool start_diverged;          /* paddock.startDiverged */
    int64_t refill_limit;         /* of refills for damage, each within a day of the last */
    int64_t now_ms;               /* the wall clock at start, for that */
    int64_t preallocate_bytes;    /* preAllocSize */
    int64_t log_limit_bytes;      /* txnLogSizeLimitInKb; 0 or less for none */
    int64_t unsynced_limit_bytes; /* W; only tests change it */
};

/* ZooKeeper's defaults, on the real file system. */
struct storage_options storage_defaults(const char *data_dir);

struct storage;

/* Makes, checks and locks the folders. Copies the options. Returns NULL on failure. */
struct storage *storage_open(const struct storage_options *options, struct error *error);
/* Close the log first. Accepts NULL. */
void storage_close(struct storage *storage);

struct epochs {
    int64_t accepted;
    int64_t current;
};

enum epoch_file {
    EPOCH_ACCEPTED,
    EPOCH_CURRENT
};

/* 0 if there is no such file, which is then not created. */
int storage_read_accepted_epoch(struct storage *storage, int64_t *epoch, struct error *error);
/* Durable on return. */
int storage_store_epoch(struct storage *storage, enum epoch_file file, int64_t epoch,
                        struct error *error);

/* Keeps the newest `retain_count` snapshots, at least three, and the logs that they need.
 * Returns the number of files removed, or -1. */
int storage_purge(struct storage *storage, int retain_count, struct error *error);

struct aside_sizes {
    int64_t count;         /* of sets; the like-named folders in dataDir and dataLogDir are one */
    int64_t damaged_count; /* those that were set aside for damage */
    int64_t bytes;
    char newest_folder[PATH_MAX]; /* empty without one */
};

int storage_measure_aside(struct storage *storage, struct aside_sizes *out, struct error *error);

struct storage_sizes {
    int64_t snapshot_dir_bytes; /* every file; the two are equal if the folder is shared */
    int64_t log_dir_bytes;
    int64_t snapshot_count;
    int64_t log_count;
    int64_t newest_snapshot_zxid; /* -1 without one */
    int64_t newest_snapshot_bytes;
};

int storage_measure(struct storage *storage, struct storage_sizes *out, struct error *error);
