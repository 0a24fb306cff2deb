/* lookahead.h: asks the cache for the nodes that the next few writes will touch. Finding one node
 * is three misses in a row; finding a group's together costs little more. Only ever a hint.
 *
 * Thread: the tree's writer. */
#pragma once

#include "core/tree/tree.h"

enum {
    LOOKAHEAD_WRITES = 16
};

/* Start with `count` at zero, and add at most LOOKAHEAD_WRITES. Unchecked bytes do no harm. */
struct lookahead {
    size_t count;
    uint64_t hashes[LOOKAHEAD_WRITES];
};

void lookahead_add_request(struct lookahead *group, const struct tree *tree, int32_t opcode,
                           struct slice body);
void lookahead_add_txn(struct lookahead *group, const struct tree *tree, struct slice txn);
void lookahead_fetch(const struct lookahead *group, const struct tree *tree);
