/* quota.h: the limits and the usage kept below /zookeeper/quota.
 *
 * Thread: the tree's writer. */
#pragma once

#include "core/tree/node.h"

#define QUOTA_LIMITS_NAME "zookeeper_limits"
#define QUOTA_USAGE_NAME "zookeeper_stats"

/* Each is -1 if the text lacks it. */
struct quota_figures {
    int64_t nodes;
    int64_t bytes;
    int64_t hard_nodes;
    int64_t hard_bytes;
};

/* Any thread. Reads the data of either node of a quota. */
struct quota_figures quota_figures_parse(struct slice data);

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

/* Writes refused for a hard limit, counted by the name of the root's child that they were under. */
void quota_count_refusal(struct tree *tree, struct slice path);
int64_t quota_refusals(const struct tree *tree, struct slice name);
void quota_free_refusals(struct tree *tree);
