/* quota.h: the limits and the usage kept below /zookeeper/quota.
 *
 * Thread: the tree's writer. */
#pragma once

#include "core/tree/node.h"

bool quota_is_limits_path(struct slice path);
/* Call once a node is added: a new usage node gets its figures. */
void quota_node_added(struct tree *tree, struct slice path);
/* Adds to the usage of the nearest quota at or above the path. */
void quota_charge(struct tree *tree, struct slice path, int64_t nodes, int64_t bytes);
void quota_recount_all(struct tree *tree);

enum quota_verdict {
    QUOTA_FITS,
    QUOTA_PAST_SOFT_LIMIT,
    QUOTA_PAST_HARD_LIMIT
};
enum quota_verdict quota_judge(struct tree *tree, struct slice path, int64_t nodes, int64_t bytes);
