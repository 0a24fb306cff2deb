/* logs.h: reads a folder's logs as one sequence of transactions, and says where it has gaps.
 * Private to storage/subtree.
 *
 * Functions that take an error return 0, or -1 with the error set. */
#pragma once

#include "core/txn/txn.h"
#include "storage/folder.h"
#include "storage/subtree/record.h"

/* The files as they were at one time. A purge may remove the oldest of them afterwards. */
struct kept_files {
    const struct storage *storage;
    struct listing logs;
    struct listing snapshots;
};

/* Leaves out the files named after `through_zxid`. */
int kept_files_list(const struct storage *storage, int64_t through_zxid, struct kept_files *out,
                    struct error *error);
/* Whether some have gone since. */
bool kept_files_were_purged(const struct kept_files *files);
void kept_files_free(struct kept_files *files);

/* Either function returns false to stop. */
struct log_pass {
    /* The last transaction passed. At first the zxid to go on from, or NO_MOMENT. */
    struct moment last;
    /* The last committed zxid, after which nothing is read; INT64_MAX for all that is logged. */
    int64_t through_zxid;
    bool (*txn)(void *context, const struct txn *txn);
    /* Transactions may be missing between `last` and `next`. After a gap at the end of the logs,
     * `next` is a snapshot, and becomes `last`. */
    bool (*gap)(void *context, struct moment next);
    void *context;
};

/* Starts in the log at `first_index`. */
int logs_read(const struct kept_files *files, size_t first_index, struct log_pass *pass,
              struct error *error);
/* Of the log at `index`. NO_MOMENT if it holds no transaction. */
int logs_first_moment(const struct kept_files *files, size_t index, struct moment *out,
                      struct error *error);
/* The index of the newest log that starts at or before this time, or -1 if none does. */
int logs_find_time(const struct kept_files *files, int64_t time_ms, ptrdiff_t *index,
                   struct error *error);
