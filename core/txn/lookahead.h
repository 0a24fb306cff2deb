/* lookahead.h: prefetches the nodes that the next few requests will touch. Finding one node is
 * three cache misses in a row, and finding several together costs little more. It is only a hint.
 *
 * Thread: the tree's writer, or a reader inside a section. */
#pragma once

#include "core/session/submission.h"
#include "core/tree/tree.h"

enum {
    LOOKAHEAD_REQUESTS = 16
};

/* Start with `count` at zero, and add at most LOOKAHEAD_REQUESTS. Unchecked bytes do no harm. */
struct lookahead {
    size_t count;
    uint64_t hashes[LOOKAHEAD_REQUESTS];
};

void lookahead_add_write(struct lookahead *group, const struct tree *tree,
                         const struct write_request *request);
void lookahead_add_read(struct lookahead *group, const struct tree *tree, int32_t opcode,
                        struct slice body);
void lookahead_add_txn(struct lookahead *group, const struct tree *tree, struct slice txn);
void lookahead_fetch(const struct lookahead *group, const struct tree *tree);
