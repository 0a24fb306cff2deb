/* snapshots.h: takes snapshots from a pin while writes go on. The log alone keeps every write, so a
 * snapshot that fails is only skipped.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct disk_statistics;
struct pacing;
struct purger;
struct snapshot_info;
struct snapshots;
struct txnlog;

struct snapshots *snapshots_create(struct replica_env *env, struct worker *snapshot_worker,
                                   struct worker *history, struct txnlog *log,
                                   struct pacing *pacing, struct purger *purger,
                                   struct disk_statistics *statistics);
void snapshots_start(struct snapshots *s);
void snapshots_turn(struct snapshots *s, bool has_disk_job);
/* Whether the log has run too far ahead of the snapshot under way. If so, schedules the turn in
 * which it may go on. */
bool snapshots_hold_log(struct snapshots *s);
/* No snapshot gets its name after this, and one that is being written gives up soon. */
void snapshots_abandon(struct snapshots *s);
/* For a history that has been replaced by this snapshot. */
void snapshots_rebase(struct snapshots *s, int64_t zxid, int64_t bytes);
bool snapshots_are_idle(const struct snapshots *s);
/* Of the snapshot that this process started from or installed. */
int64_t snapshots_base_zxid(const struct snapshots *s);
/* On another thread: see replica_snapshot. */
int snapshots_request(struct snapshots *s, struct snapshot_info *out, struct error *error);

void snapshots_destroy(struct snapshots *s);
