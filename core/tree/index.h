/* index.h: nodes by their path, in segments that each grow on their own so that no pause is long.
 *
 * Thread: one writer; readers inside a section of `rcu`. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/hash.h"

enum {
    INDEX_GROUP_BITS = 16
};

struct rcu;
struct index;
struct node;

struct index *index_create(struct rcu *rcu, unsigned segment_bits);
/* Calls `visit` on each node, then frees the index. Nothing may be deferred. */
void index_destroy(struct index *index, void (*visit)(struct node *node));

/* The `hash` of the calls below. Its low INDEX_GROUP_BITS are shared by similar paths, so another
 * table must leave them out. */
uint64_t index_hash(struct slice path);
/* The same, for a path that starts with the last one given to `hasher`. */
uint64_t index_hash_prefix(struct prefix_hasher *hasher, struct slice path);

struct node *index_find(const struct index *index, struct slice path, uint64_t hash);
/* For a lookahead: where a lookup would start, and its likely answer. Neither waits for
 * a node. A guess of NULL is certain. */
void index_prefetch(const struct index *index, uint64_t hash);
const struct node *index_guess(const struct index *index, uint64_t hash);
/* Returns the node that it replaces, or NULL. */
struct node *index_set(struct index *index, struct node *node, uint64_t hash);
void index_remove(struct index *index, const struct node *node, uint64_t hash);

/* For loading, with no readers: a node is not found until index_add_deferred, which fills each
 * segment at once and at its final size. That returns false if a path came twice; the nodes that it
 * left out go to `refuse`. */
void index_defer(struct index *index, struct node *node, uint64_t hash);
bool index_add_deferred(struct index *index, void (*refuse)(struct node *node));
