/* child_cache.h: encodes a child list once per change, for all the clients that ask for it.
 *
 * Thread: its reactor's, inside a section of the tree. Empty it when the tree is replaced. */
#pragma once

#include "core/base/list.h"
#include "core/base/table.h"
#include "core/tree/view.h"
#include "core/wire/output.h"

/* Zero it and list_init its list. */
struct child_cache {
    struct table lists;
    struct list by_use;
    size_t bytes;
};

/* Appends the count and the names. Returns how many children it had to visit. */
size_t child_cache_put(struct child_cache *cache, const struct node *node,
                       const struct zk_stat *stat, uint64_t view, struct output *out);
void child_cache_empty(struct child_cache *cache);
