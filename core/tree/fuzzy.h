/* fuzzy.h: makes a tree fit to serve when it was loaded from a fuzzy snapshot and no log follows.
 * Such a snapshot shows its sessions, its ACL table and each node as of different moments.
 *
 * Thread: the tree's writer, before the tree is shared. Each call visits every node. */
#pragma once

#include "core/tree/tree.h"

/* The latest zxid in any node's Stat. */
int64_t fuzzy_latest_zxid(const struct tree *tree);

/* Removes nothing. The result depends on the tree alone, so every member gets the same. */
void fuzzy_repair(struct tree *tree);

/* Names the nodes whose ACL was missing from the snapshot, and any others that grant nothing. */
void fuzzy_each_closed_node(const struct tree *tree,
                            void (*visit)(void *context, struct slice path), void *context);
