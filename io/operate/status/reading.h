/* reading.h: a pinned view of the tree, held while one answer is built.
 *
 * Thread: any one that has no loop of ours. Memory: what is found lasts until reading_end. */
#pragma once

#include "core/tree/view.h"
#include "io/operate/status/stats.h"

struct reading {
    const struct server_parts *server;
    struct tree_pin *pin;
    struct tree_reader *reader;
    const struct tree *tree;
    uint64_t view;
    size_t steps;
};

/* False while the server has nothing that clients may see. */
bool reading_begin(struct reading *reading, const struct server_parts *server);
/* Call it for each node of a long walk, so that the tree's garbage can be freed meanwhile. */
void reading_step(struct reading *reading);
/* Takes a step of a walk over the tree, to the nodes below this one only if `descend`. NULL at the
 * end. */
const struct node *reading_next(struct reading *reading, const struct node *node, bool descend);
/* Ends the reading and returns its pin, which the caller releases with replica_unpin. */
struct tree_pin *reading_end_pinned(struct reading *reading);
void reading_end(struct reading *reading);
