/* filter.h: turns nodes and transactions into the records of one subtree, and sends them on in
 * batches. Private to storage/subtree. */
#pragma once

#include "core/base/table.h"
#include "core/txn/txn.h"
#include "storage/subtree/read.h"

enum filter_output {
    OUTPUT_NOTHING,   /* it only follows who owns which ephemeral node */
    OUTPUT_STATE,     /* all that a state is folded from */
    OUTPUT_SEQUENCES, /* only the sequence numbers that are given out */
    OUTPUT_CHANGES,   /* who changed what, without the content */
};

/* Start with the first three set and the rest zeroed. */
struct subtree_filter {
    const struct subtree_query *query;
    struct tree_options options;
    enum filter_output output;

    struct buffer unsent;
    int64_t items_read;
    int64_t items_reported;
    bool abandoned; /* by the sink */
    /* A closeSession need not list the nodes that go with it. */
    struct table ephemerals;
    struct table owners;
};

/* These three only gather. `owner` is as the tree stores it. */
void filter_put(struct subtree_filter *filter, struct subtree_record record);
void filter_node(struct subtree_filter *filter, struct subtree_node node, int64_t owner);
void filter_txn(struct subtree_filter *filter, const struct txn *txn);

/* Call it after filter_node to follow that node too. */
void filter_follow_owner(struct subtree_filter *filter, struct slice path, int64_t owner);

bool filter_has_batch(const struct subtree_filter *filter);
/* Sends a batch if there is one. False once the sink wants no more. */
bool filter_send(struct subtree_filter *filter);
void filter_restart(struct subtree_filter *filter);
/* Sends what is left and this last record, and frees the filter's memory. */
void filter_end(struct subtree_filter *filter, struct subtree_record last);
