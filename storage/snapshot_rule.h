/* snapshot_rule.h: when a snapshot may be renamed into place. One that is ahead of the durable log
 * would, after a power cut, leave a gap in the logs.
 *
 * Thread: the log's. */
#pragma once

#include "core/tree/tree.h"
#include "storage/txnlog.h"

/* How far the log must be durable for a snapshot of the tree as it is now. */
static inline int64_t snapshot_needed_zxid(const struct tree *tree, const struct txnlog *log)
{
    /* The start of an epoch is a zxid with no record. */
    return LESSER(tree_zxid(tree), txnlog_appended_zxid(log));
}

static inline bool snapshot_may_publish(const struct txnlog *log, int64_t needed_zxid)
{
    return txnlog_durable_zxid(log) >= needed_zxid;
}
