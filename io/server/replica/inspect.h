/* inspect.h: what the operator's endpoints may ask of a replica.
 *
 * Thread: any that has no loop of its own. Each call waits for the consensus thread, and none may
 * be made after replica_release. */
#pragma once

#include "consensus/member.h"
#include "core/base/histogram.h"
#include "io/os/address.h"

struct replica;
struct storage;

enum {
    DIGEST_HISTORY_STRIDE = 128, /* ZooKeeper's, so that histories compare across an ensemble */
    DIGEST_HISTORY_LENGTH = 1024,
};

struct digest_mark {
    int64_t zxid;
    uint64_t digest;
};

struct snapshot_info {
    int64_t zxid;    /* -1 if there is none */
    int64_t wall_ms; /* when it was written, or loaded at start */
    int64_t bytes;
};

struct disk_statistics {
    struct histogram fsync_us; /* each synced write of the log */
    struct summary batch_txns;
    struct summary batch_bytes;
    struct summary snapshot_ms;
    int64_t slow_fsyncs; /* past fsync.warningthresholdms */
    int64_t failed_snapshots;
    int64_t txns_since_snapshot;
    int64_t bytes_since_snapshot;
    struct snapshot_info last_snapshot;

    /* The recovery at start. */
    int64_t recovery_ms;
    int64_t replayed_txns;
    int64_t replay_digest_mismatches;
    int64_t refills; /* for damage, in a row, this start's included */
};

struct replica_stats {
    struct consensus_status consensus;
    struct tree *tree; /* readable at tree_view; may hold uncommitted writes unless broadcasting */
    struct tree_totals totals;
    int64_t zxid;
    uint64_t digest;
    int64_t durable_zxid;
    size_t log_backlog_bytes;
    bool snapshot_under_way;
    const char *mark_reason; /* why it was marked at start, or empty; it outlasts the mark */
    struct disk_statistics disk;
    const struct digest_mark *digests; /* oldest first */
    size_t digest_count;
    int64_t now_ms; /* the clock of the session tracker's deadlines */
    const struct replica *replica;
};

/* Runs `look` on the consensus thread, where it holds up every write: copy what is needed and
 * return. The stats and all that they point to last for that call. */
void replica_inspect(struct replica *replica,
                     void (*look)(void *context, const struct replica_stats *stats), void *context);
/* Only inside `look`: the other end of a learner's link. False if it has gone. */
bool replica_link_address(const struct replica_stats *stats, link_id link, union address *out);

/* The tree as clients see it now, or NULL while there is nothing that they may see. Read it with a
 * tree_reader or snapshot_stream, and give it back with replica_unpin. */
struct tree_pin *replica_pin(struct replica *replica);
void replica_unpin(struct replica *replica, struct tree_pin *pin);

/* For storage_measure. Does not wait. */
struct storage *replica_storage(struct replica *replica);

/* Writes a snapshot that holds all that was committed before the call, and waits until it has its
 * name. Returns 0 or -1. */
int replica_snapshot(struct replica *replica, struct snapshot_info *out, struct error *error);

/* These two return a zk_error. After ZK_CONNECTION_LOSS the outcome is not known. */

/* Ends a session of any member, and waits until that is committed. */
int32_t replica_evict(struct replica *replica, int64_t session);
/* Waits until the hand-over has begun. */
int32_t replica_transfer_leader(struct replica *replica, int64_t member);

enum restore_result {
    RESTORE_DONE,
    RESTORE_BAD_SNAPSHOT,
    RESTORE_REFUSED, /* a member of an ensemble, stopping, or already restoring */
};

/* Replaces the tree and the files with a snapshot's content, durably, and waits for that. Clients
 * are disconnected; zxids go on rising. `*zxid` is the snapshot's own. */
enum restore_result replica_restore(struct replica *replica, struct slice snapshot, int64_t *zxid,
                                    struct error *error);
