/* jobs.h: the disk jobs that consensus asks for. Its promises to other members depend on them, so a
 * failure is fatal.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct digests;
struct disk_jobs;
struct log_driver;
struct snapshots;

struct disk_jobs *jobs_create(struct replica_env *env, struct worker *disk,
                              struct worker *snapshot_worker, struct worker *history,
                              struct log_driver *driver, struct snapshots *snapshots,
                              struct digests *digests);
bool jobs_are_running(const struct disk_jobs *jobs);

/* The host's functions of the same names. */
void job_store_epoch(struct disk_jobs *jobs, enum stored_epoch file, int64_t epoch);
void job_store_membership(struct disk_jobs *jobs, const struct membership *active,
                          const struct membership *proposed);
void job_truncate(struct disk_jobs *jobs, int64_t zxid, bool reload);
void job_install(struct disk_jobs *jobs, struct tree_pin *pin, bool set_aside);
void job_clear_mark(struct disk_jobs *jobs);
/* An install that consensus did not ask for. */
void job_replace_history(struct disk_jobs *jobs, struct tree_pin *pin,
                         void (*done)(void *context, struct tree *unused), void *context);

void jobs_destroy(struct disk_jobs *jobs);
