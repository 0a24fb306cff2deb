/* tree_gc.h: frees old versions of nodes between turns, and replaced trees on another thread.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct tree_gc;

struct tree_gc *tree_gc_create(struct replica_env *env, struct worker *worker);
/* Once no other thread reads. */
void tree_gc_destroy(struct tree_gc *tree_gc);

void tree_gc_turn(struct tree_gc *tree_gc);
bool tree_gc_is_due(const struct tree_gc *tree_gc);
void tree_gc_retire(struct tree_gc *tree_gc, struct tree *tree);
