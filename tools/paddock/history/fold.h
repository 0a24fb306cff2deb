/* fold.h: makes a subtree out of a stream of nodes and changes. It sorts them by path, which keeps
 * those of one path in order, and then goes through each path's. */
#pragma once

#include "tools/paddock/history/subtree.h"

/* For a stream, with a sorter as its context. */
void fold_take(void *sorter, const struct subtree_record *record);
/* Adds the nodes to `out`, and leaves the sorter empty. */
void fold_finish(struct sorter *sorter, struct subtree *out);
