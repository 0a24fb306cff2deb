/* reclaim.h: frees what no view can see. tree_collect and the pins of tree.h live here too.
 *
 * Thread: the tree's writer. */
#pragma once

#include "core/tree/node.h"

/* Sequence numbers must not fall from one call to the next. */
void reclaim_later(struct tree *tree, struct garbage garbage);
/* For memory that is unlinked, but that a reader may still be passing through. */
void reclaim_memory(struct tree *tree, void *memory);
