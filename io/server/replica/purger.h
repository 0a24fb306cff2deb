/* purger.h: decides when to purge and how much, so that the folders stay within the budget B and
 * five snapshots of size S, and the disk does not fill.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct pacing;
struct purger;
struct snapshot_info;

struct purger *purger_create(struct replica_env *env, struct worker *worker, struct pacing *pacing,
                             const struct snapshot_info *last_snapshot);
/* Before recovery, which may need to write: purges only if a disk is all but full. */
void purger_make_room(struct purger *p);
void purger_start(struct purger *p);
void purger_turn(struct purger *p);
void purger_request(struct purger *p);
/* Whether the log has run too far ahead of the purge under way. */
bool purger_holds_log(const struct purger *p);
void purger_note_written(struct purger *p, int64_t bytes);
bool purger_is_running(const struct purger *p);

void purger_destroy(struct purger *p);
