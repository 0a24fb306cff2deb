/* restore.h: replaces a standalone server's whole state. Consensus is stopped, the log drained and
 * the new tree stored; then a new consensus starts on it, as after a restart.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"
#include "io/server/replica/inspect.h"

struct disk_jobs;
struct log_driver;
struct restorer;

struct restorer *restore_create(struct replica_env *env, struct log_driver *driver,
                                struct disk_jobs *jobs,
                                void (*restart_consensus)(void *context, struct tree *tree),
                                void *context);
void restore_turn(struct restorer *restorer);
/* On another thread: see replica_restore. */
enum restore_result restore_request(struct restorer *restorer, struct slice snapshot, int64_t *zxid,
                                    struct error *error);
/* At start-up: moves the tree to the epoch that a restore left for it. Returns 0 or -1. */
int restore_resume_standalone(struct storage *storage, struct tree *tree, struct error *error);

void restore_destroy(struct restorer *restorer);
