/* log_driver.h: drives the transaction log from the loop, one synced write at a time.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct disk_statistics;
struct log_driver;
struct pacing;
struct purger;
struct snapshots;
struct txnlog;

struct log_driver *log_driver_create(struct replica_env *env, struct worker *worker,
                                     struct txnlog *log, struct pacing *pacing,
                                     struct purger *purger, struct snapshots *snapshots,
                                     struct disk_statistics *statistics);
void log_driver_append(struct log_driver *driver, struct slice txn);
int64_t log_driver_appended_zxid(const struct log_driver *driver);
/* Starts the next write if there is one and the disk is free, and says whether it did. */
bool log_driver_write(struct log_driver *driver);
bool log_driver_is_idle(const struct log_driver *driver);
/* Lets go of the file; the history now ends at `last_zxid`. */
void log_driver_reset(struct log_driver *driver, int64_t last_zxid);

void log_driver_destroy(struct log_driver *driver);
