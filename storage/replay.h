/* replay.h: applies the logs to a loaded snapshot, and checks that nothing is missing. Changes no
 * file. Private to storage/. */
#pragma once

#include "core/wire/protocol.h"
#include "storage/folder.h"
#include "storage/history.h"
#include "storage/logscan.h"
#include "storage/snapshot.h"

/* A snapshot that was passed over, and so a point that the log has to reach. */
struct skipped_snapshot {
    const struct listed_file *file;
    bool was_interrupted; /* as a crash leaves one, with no sign of damage */
    int64_t shown_zxid;   /* its name, or how far it is known to reach */
    bool reached;
    struct error reason;
};

struct replay {
    /* Set by the caller, as are the tree and the snapshot's zxid in `out`. */
    const struct storage *storage;
    const struct replay_observer *observer;
    const struct listing *logs;
    struct snapshot_report snapshot;
    int64_t limit_zxid;
    int64_t *epoch_ends; /* the watermark's, or NULL */
    struct skipped_snapshot *skipped;
    size_t skipped_count;
    bool fell_back; /* there is a later snapshot */
    struct recovery *out;

    /* Results. */
    bool found_damage;              /* the failure is a bad or missing record */
    bool found_seam;                /* or digests that differ from the start of an epoch on */
    bool is_exact;                  /* the log held all that the snapshot says it may show */
    size_t first_empty_log;         /* neither it nor any later one holds a record */
    const struct listed_file *torn; /* the last log with records, if its tail is torn */
    struct log_report torn_report;
    int64_t stopped_zxid; /* of the first record past the limit; 0 if there is none */
};

/* Returns 0, or -1 with an error that says what to do, unless it is damage. */
int replay_logs(struct replay *replay, struct error *error);

/* What an operator can do about lost or damaged files. */
const char *storage_remedy(const struct storage *storage);

/* The same for a tree that differs from its digests, which in a member's log are its leader's. */
const char *divergence_remedy(const struct storage *storage);

/* Each epoch counts from 1. A standalone server's counter simply carries into the epoch. */
static inline bool zxid_follows(int64_t zxid, int64_t previous)
{
    return zxid == previous + 1 ||
           (zxid_epoch(zxid) > zxid_epoch(previous) && zxid_counter(zxid) == 1);
}
