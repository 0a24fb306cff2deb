/* divergence.h: keeps a server whose tree is known to be wrong from starting on it.
 *
 * Both calls block, and return 0, or -1 with the error set.
 * Thread: any. */
#pragma once

#include "storage/history.h"

/* Leaves a durable mark. The log alone may not show the fault: a follower can apply a transaction
 * before it has logged it. */
int divergence_record(struct storage *storage, const char *evidence, struct error *error);

/* Fails if there is a mark, or if the recovered tree is not the one that the log ends on. With
 * `accept` it warns instead, and removes the mark. */
int divergence_check(struct storage *storage, const struct recovery *recovery, bool accept,
                     struct error *error);
