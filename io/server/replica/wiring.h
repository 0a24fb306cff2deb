/* wiring.h: the parts of a replica, for the files that join them: replica.c, host.c, recover.c and
 * inspect.c. No part includes this.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"
#include "io/server/replica/inspect.h"
#include "io/server/replica/pacing.h"
#include "io/server/replica/replica.h"

struct replica {
    struct replica_options options;
    struct replica_env env;
    struct peers *peers; /* NULL when standalone */

    struct worker *disk;            /* short jobs that writes or elections wait for */
    struct worker *history;         /* all that names or removes snapshots, in order */
    struct worker *snapshot_worker; /* writes snapshots, at low priority */
    struct worker *images;
    struct worker *free_worker;
    struct worker *watermark_writer;

    /* A part calls only those above it. */
    struct txnlog *log;
    struct pacing pacing;
    struct disk_statistics statistics;
    struct digests *digests;
    struct tree_gc *tree_gc;
    struct password_keeper *passwords;
    struct incoming_image *image;
    struct watermark_driver *watermark;
    struct purger *purger;
    struct snapshots *snapshots;
    struct log_driver *driver;
    struct disk_jobs *jobs;
    struct restorer *restorer;

    struct timer deadline;
    bool work_left;
    enum serving_mode serving;

    struct task stop_task;
    struct task release_task;
    bool released;

    struct error mark_reason; /* as found at start */
};

/* host.c */
void host_start_consensus(struct replica *r, const struct consensus_start *start);
/* Replaces a stopped consensus with one that starts on `tree`. */
void host_restart_consensus(void *context, struct tree *tree);

/* recover.c: opens the storage and the log, and creates the parts that use the log. */
int recover_replica(struct replica *r, struct error *error);
