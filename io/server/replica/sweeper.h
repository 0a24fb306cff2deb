/* sweeper.h: frees old versions of nodes between turns, and replaced trees on another thread.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct sweeper;

struct sweeper *sweeper_create(struct replica_env *env, struct worker *worker);
/* Once no other thread reads. */
void sweeper_destroy(struct sweeper *sweeper);

void sweeper_turn(struct sweeper *sweeper);
bool sweeper_is_due(const struct sweeper *sweeper);
void sweeper_retire(struct sweeper *sweeper, struct tree *tree);
