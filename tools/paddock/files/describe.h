/* describe.h: prints what logs and snapshots hold, a line or a JSON value for each item. */
#pragma once

#include "core/tree/tree.h"
#include "core/txn/txn.h"

void describe_txn(const struct txn *txn, int64_t offset, bool json);
/* The sessions, then the nodes, parents first. */
void describe_tree(const struct tree *tree, bool json);
