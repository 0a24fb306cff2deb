/* state.h: the replica as the files of this folder share it.
 *
 * Thread: the consensus thread, except inside an errand's `work`. */
#pragma once

#include "io/loop/operations.h"
#include "io/loop/worker.h"
#include "io/replica/inspect.h"
#include "io/replica/pacing.h"
#include "io/replica/replica.h"
#include "storage/purge.h"
#include "storage/snapshot.h"

#include <semaphore.h>

struct recovery;

/* Work for another thread. The replica does not end while one is out. */
struct errand {
    struct task task;
    struct replica *replica;
    void (*work)(struct errand *errand);   /* on the worker; may be NULL */
    void (*finish)(struct errand *errand); /* back on the consensus thread */
};

/* Another thread, asleep until something that it asked for is over. */
struct petition {
    struct task task;
    struct replica *replica;
    struct list link;
    sem_t settled;
    int result;
    struct error *error;
};

struct log_driver {
    struct txnlog *log;
    struct completion write;
    struct errand blocking_step;
    int64_t step_result;
    int64_t write_began_us;
    int64_t unwritten_txns;
    int64_t reported_zxid;
};

struct watermark_driver {
    struct worker *worker;
    struct timer due;
    struct errand errand;
    bool is_planned; /* the timer is set, or the errand is out */
};

/* Consensus has one at a time. */
struct disk_job {
    struct errand errand;
    void (*done)(struct replica *replica, struct tree *tree);
    void (*rewrite)(struct errand *errand);
    void (*rewritten)(struct errand *errand);
    enum epoch_file epoch_file;
    int64_t epoch;
    struct membership *active;
    struct membership *proposed;
    int64_t zxid; /* where the history is to end */
    bool reload;
    bool set_aside;
    int64_t snapshot_bytes;
    struct tree_pin *pin;
    struct tree *tree;
};

/* The image worker's. */
struct incoming_image {
    struct image_loader *loader;
    struct buffer rest; /* the start of an item */
    bool over;
};

struct snapshots {
    int64_t base_zxid; /* of the one that this process started from or installed */
    struct pacing pacing;
    struct timer due;
    enum {
        SNAPSHOT_IDLE,
        SNAPSHOT_WRITING,
        SNAPSHOT_AWAITING_LOG,
        SNAPSHOT_CLOSING, /* being named or discarded */
        SNAPSHOT_PURGING, /* the next one waits for the room */
    } phase;
    struct errand errand;
    struct tree_pin *pin;
    bool has_rolled;      /* for the next snapshot, */
    int64_t rolled_zxid;  /* with this much appended */
    int64_t rolled_bytes; /* and this much written */
    int64_t needed_zxid;  /* the log must be durable this far */
    int64_t began_ms;
    bool cancelled; /* read by the worker */
    bool failed;
    struct snapshot_draft draft;
    struct error error;
    struct list next_petitions;
    struct list petitions; /* of the snapshot under way */
};

struct purger {
    struct timer interval;
    int64_t unchecked_bytes; /* logged since the last finished purge began */
    int64_t checking_bytes;  /* the part of those from before the running one */
    int64_t allowance_bytes; /* at this many the log waits for the running one */
    int64_t checked_ms;
    bool was_failing;

    /* The rest is the history worker's while this is set. */
    bool is_running;
    struct errand errand;
    struct purge_rules rules;
    struct purge_report report;
    bool failed;
    struct error error;
};

struct password_keeper {
    struct password_policy policy; /* as loaded, or as last given to store */
    size_t stores_out;
};

struct sweeper {
    uint64_t swept_view;
    int64_t left_versions;
    bool due;
    struct timer timer;
    struct list retired;
};

struct replica {
    struct replica_options options;
    struct loop *loop;
    struct storage *storage;
    struct consensus *consensus;
    struct gateway *gateway; /* NULL before replica_start and after replica_run */
    struct peers *peers;     /* NULL when standalone */

    struct worker *disk;    /* short jobs that writes or elections wait for */
    struct worker *history; /* all that names or removes snapshots, in order */
    struct worker *drafter; /* writes snapshots, at low priority */
    struct worker *images;
    struct worker *janitor;
    size_t errands_out;

    struct log_driver driver;
    struct watermark_driver watermark;
    struct disk_job job;
    struct incoming_image image;
    struct snapshots snapshots;
    struct purger purger;
    struct sweeper sweeper;
    struct password_keeper passwords;
    struct restoration *restoration;

    int64_t told_us; /* the time that consensus has */
    struct timer deadline;
    bool work_left;
    enum serving_mode serving;
    bool halted; /* consensus has stopped */

    struct task stop_task;
    struct task release_task;
    bool stopping;
    bool released;

    struct error mark_reason; /* as found at start */
    struct disk_statistics statistics;
    struct digest_mark digests[2 * DIGEST_HISTORY_LENGTH];
    size_t digest_count;
};

/* errand.c */
void errand_send(struct replica *r, struct worker *worker, struct errand *errand,
                 void (*work)(struct errand *errand), void (*finish)(struct errand *errand));
/* On the asking thread: runs `receive` on the consensus thread, then waits for the result. */
int petition_make(struct replica *r, struct petition *petition, void (*receive)(struct task *task),
                  struct error *error);
/* `failure` is NULL for none. */
void petition_settle(struct petition *petition, int result, const char *failure);

/* host.c */
void host_start_consensus(struct replica *r, const struct consensus_start *start);
/* Consensus, once it and the gateway have been told the time of this turn. */
struct consensus *host_consensus(struct replica *r);

/* recover.c */
int recover_replica(struct replica *r, struct error *error);

/* log_driver.c */
void log_driver_append(void *context, int64_t zxid, struct slice txn);
/* Starts the next write if there is one and the disk is free, and says whether it did. */
bool log_driver_write(struct replica *r);
bool log_driver_is_idle(const struct replica *r);
/* Lets go of the file; the history now ends at `last_zxid`. */
void log_driver_reset(struct replica *r, int64_t last_zxid);

/* watermark.c */
void watermark_driver_turn(struct replica *r);
/* Blocks. For a clean stop. */
void watermark_driver_flush(struct replica *r);

/* log_reader.c */
void log_reader_read(void *context, int64_t after_zxid, int64_t through_zxid, size_t most_bytes);

/* jobs.c and image.c: these are the host's functions of the same names. */
void job_store_epoch(void *context, enum stored_epoch file, int64_t epoch);
void job_store_membership(void *context, const struct membership *active,
                          const struct membership *proposed);
void job_truncate(void *context, int64_t zxid, bool reload);
void job_install(void *context, struct tree_pin *pin, bool set_aside);
void job_clear_mark(void *context);
/* An install that consensus did not ask for. */
void job_replace_history(struct replica *r, struct tree_pin *pin,
                         void (*done)(struct replica *r, struct tree *unused));
void incoming_image_piece(void *context, struct slice bytes);
void incoming_image_end(void *context);
/* Once the image worker has ended. */
void incoming_image_drop(struct replica *r);

/* passwords.c */
int passwords_recover(struct replica *r, const struct recovery *recovery,
                      const struct consensus_start *start, struct error *error);
/* Once the disk worker has ended. */
void passwords_note_stop(struct replica *r);
void passwords_begin_store(void *context, const struct password_policy *policy);

/* snapshots.c */
void snapshots_start(struct replica *r);
void snapshots_turn(struct replica *r);
/* Whether the log has run too far ahead of the snapshot under way. Arranges the turn to go on in.
 */
bool snapshots_hold_log(struct replica *r);
/* No snapshot gets its name after this, and one that is being written gives up soon. */
void snapshots_abandon(struct replica *r);
/* For a history that has been replaced by this snapshot. */
void snapshots_rebase(struct replica *r, int64_t zxid, int64_t bytes);

/* purger.c */
/* Before recovery, which may need to write: purges only if a disk is all but full. */
void purger_make_room(struct replica *r);
void purger_start(struct replica *r);
void purger_turn(struct replica *r);
void purger_request(struct replica *r);
/* Whether the log has run too far ahead of the purge under way. */
bool purger_holds_log(const struct replica *r);

/* sweeper.c */
void sweeper_start(struct replica *r);
void sweeper_turn(struct replica *r);
void sweeper_retire(void *context, struct tree *tree);
/* Once no other thread reads. */
void sweeper_finish(struct replica *r);

/* restore.c */
void restore_turn(struct replica *r);
/* At start-up: moves the tree to the epoch that a restore left for it. Returns 0 or -1. */
int restore_resume_standalone(struct replica *r, struct tree *tree, struct error *error);
