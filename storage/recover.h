/* recover.h: start-up's search for a snapshot that the log carries on from. Private to storage/. */
#pragma once

#include "core/wire/protocol.h"
#include "storage/history.h"

#define NO_LIMIT INT64_MAX
#define UNUSABLE_PREFIX "unusable-"
#define TORN_PREFIX "torn-"
#define FUZZY_REMEDY "To start from such a snapshot alone, use `paddock restore --allow-fuzzy FILE`"

struct recovery_bounds {
    /* It stops after this, and uses no snapshot that reaches past it. Unavailable if that leaves
     * none. */
    int64_t limit_zxid;
    int64_t needed_zxid;   /* a history that ends below it is damaged, and is not repaired */
    int64_t *epoch_ends;   /* the watermark's, or NULL */
    int64_t current_epoch; /* -1 if it is not known */
    bool had_snapshot;     /* so logs without one are damage, not ZooKeeper 3.4's */
};

/* Without any file the last zxid is -1, and nothing is stored. The error for HISTORY_DAMAGED does
 * not say what to do. */
enum history_status recover_within(struct storage *storage, const struct recovery_bounds *bounds,
                                   const struct replay_observer *observer, struct recovery *out,
                                   struct error *error);

/* A member acknowledges nothing of an epoch before it has stored that as its current one. */
static inline bool is_from_unfinished_sync(int64_t snapshot_zxid, int64_t current_epoch)
{
    return current_epoch >= 0 && zxid_epoch(snapshot_zxid) > current_epoch;
}
