/* history.h: the snapshots and logs taken together: loads them, cuts them, replaces them.
 * A crash at any point leaves files from which a server starts unaided.
 *
 * Every call blocks. The log must be closed or reset, and no snapshot may be under way.
 * Thread: any, one call at a time. */
#pragma once

#include "storage/storage.h"

/* Either function may be NULL. */
struct replay_observer {
    void *context;
    /* A snapshot is loaded. It is called again if that one proves unusable: discard what came
     * before. */
    void (*begin)(void *context, int64_t snapshot_zxid);
    /* Each transaction after the snapshot, in order, once applied. The bytes last for the call. */
    void (*txn)(void *context, int64_t zxid, struct slice txn);
};

struct recovery {
    struct tree *tree; /* the caller's, unshared, with every logged transaction applied */
    /* Durable. -1 if there is no data and no permission to start empty; the tree is then a new
     * one. */
    int64_t last_zxid;
    int64_t snapshot_zxid;
    int64_t replayed_txns;
    int64_t replayed_bytes;
    int64_t digest_mismatches; /* not counting those of non-ASCII paths */
    bool diverged;             /* the last digest compared was one of them */
    int64_t torn_bytes;        /* cut off the newest log and saved beside it */
    int64_t skipped_snapshots;
    /* From storage_start: the files were last written by a server that keeps no watermark. */
    bool other_server_ran;
};

/* Loads the history without regard to the watermark: a server calls storage_start instead.
 * `observer` may be NULL. Returns 0, or -1 with an error that names the file and what to do. */
int history_recover(struct storage *storage, const struct replay_observer *observer,
                    struct recovery *out, struct error *error);

enum history_status {
    HISTORY_OK = 0,
    HISTORY_FAILED = -1,      /* the disk failed, or the operator has to decide */
    HISTORY_UNAVAILABLE = -2, /* the files do not hold that; nothing changed; the error says why */
    HISTORY_DAMAGED = -3,     /* a file is damaged or missing; nothing changed */
};

/* Sets aside everything after `zxid`, snapshots that reach past it too, and recovers what is left.
 * Unavailable unless a sound snapshot and log lead there and `zxid` is in the history or starts one
 * of its epochs. `out` is NULL if the caller's tree has not passed `zxid`: then nothing is loaded
 * or checked. */
enum history_status history_truncate(struct storage *storage, int64_t zxid,
                                     const struct replay_observer *observer, struct recovery *out,
                                     struct error *error);

/* Makes the pinned tree, which must be exact at its zxid, the only history. A crash leaves that,
 * or the old history with at least everything up to that zxid. The old files are set aside if
 * they reach further, and otherwise deleted. Returns 0 or -1. */
int history_install(struct storage *storage, struct tree_pin *pin, struct error *error);
/* The same, but the old files are set aside in any case. */
int history_install_aside(struct storage *storage, struct tree_pin *pin, struct error *error);
