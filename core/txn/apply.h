/* apply.h: changes the tree by one transaction, for leader, follower and recovery alike.
 *
 * Thread: the tree's writer. */
#pragma once

#include "core/base/buffer.h"
#include "core/tree/tree.h"
#include "core/txn/txn.h"
#include "core/wire/stat.h"

struct prepared_changes;

enum apply_mode {
    APPLY_EXACT,
    APPLY_FUZZY, /* the tree may already hold later changes: nothing is compared */
};

/* Only APPLY_MALFORMED leaves the tree as it was. */
enum apply_status {
    APPLY_OK,
    APPLY_DIGEST_NOT_PORTABLE, /* the digests differ, but see tree_digest_is_portable */
    APPLY_DIGEST_DIFFERS,
    APPLY_DOES_NOT_FIT, /* a node that it needs is missing, or one that it makes is there */
    APPLY_MALFORMED,
};

/* One operation: a whole transaction, a part of a multi, or a node that went with its session. */
struct op_outcome {
    int32_t type;
    int32_t error;
    struct slice path;       /* in the transaction or in the tree */
    struct slice acl;        /* these two filter watch events, and last until every */
    struct slice parent_acl; /* view has reached the transaction */
    struct zk_stat stat;
};

/* Start with it zeroed; it can be reused. It lasts until the next tree_apply or tree_collect, and
 * no longer than the transaction's bytes. */
struct txn_outcome {
    struct txn_header header;
    int32_t error; /* of an error transaction or a failed multi */
    uint64_t view;
    size_t op_count;
    const struct op_outcome *ops;
    struct buffer storage;
};

/* `outcome` may be NULL. Asking for one shares the tree. */
enum apply_status tree_apply(struct tree *tree, struct slice bytes, enum apply_mode mode,
                             struct txn_outcome *outcome);
/* Likewise in exact mode, with what preparer_apply has kept of the transaction's checks. */
enum apply_status tree_apply_prepared(struct tree *tree, struct slice bytes,
                                      const struct prepared_changes *changes,
                                      struct txn_outcome *outcome);
void txn_outcome_free(struct txn_outcome *outcome);
