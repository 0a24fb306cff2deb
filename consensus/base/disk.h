/* disk.h: what the files hold, and the one job that may be changing them. A job that has started
 * takes effect whatever has become of the role that asked for it. */
#pragma once

#include "consensus/base/host.h"
#include "consensus/base/journal.h"
#include "core/membership/mark.h"

enum job {
    JOB_NONE,
    JOB_ACCEPTED_EPOCH,
    JOB_CURRENT_EPOCH,
    JOB_CLEAR_MARK,
    JOB_MEMBERSHIP,
    JOB_TRUNCATE,
    JOB_RELOAD,
    JOB_LOAD_IMAGE,
    JOB_INSTALL,
    JOB_STORE_TREE,
};

struct disk {
    const struct consensus_host *host;
    enum job job;
    int64_t job_argument; /* the epoch, or the zxid to cut at */
    bool truncation_failed;
    bool reading_log;

    /* As stored. current_epoch <= accepted_epoch. */
    int64_t accepted_epoch;
    int64_t current_epoch;
    struct mark mark;

    /* Journal positions. base <= durable <= appended <= last. */
    uint64_t appended;
    uint64_t durable;
    int64_t progress_ms; /* when the log last caught up, or got further */
    bool behind;         /* an observer has skipped the log, and only counts that part as durable */
};

/* Each of these starts a job, so none may be running. */
void disk_store_epoch(struct disk *d, enum stored_epoch file, int64_t epoch);
void disk_clear_mark(struct disk *d);
void disk_store_membership(struct disk *d, const struct membership *active,
                           const struct membership *proposed);
/* The history is to end at `zxid`. A snapshot that is labelled up to `label_zxid` may stay. */
void disk_truncate(struct disk *d, int64_t zxid, int64_t label_zxid);
void disk_reload(struct disk *d, int64_t zxid);
void disk_load_image(struct disk *d);
void disk_install(struct disk *d, struct tree *tree, bool set_aside);
/* Ends `behind`. */
void disk_store_tree(struct disk *d, struct tree *tree);
/* Returns the job that has ended. */
enum job disk_end_job(struct disk *d);

/* Gives the log what is new in the journal, up to the first reconfig unless `with_reconfigs`. */
void disk_append(struct disk *d, const struct journal *j, bool with_reconfigs, int64_t now_ms);
/* In place of that, for an observer that keeps no log. */
void disk_skip(struct disk *d, const struct journal *j);
void disk_note_durable(struct disk *d, const struct journal *j, int64_t zxid, int64_t now_ms);
/* The files were rewritten, and end at this position. */
void disk_rebase(struct disk *d, uint64_t position);
void disk_check(const struct disk *d, const struct journal *j);
