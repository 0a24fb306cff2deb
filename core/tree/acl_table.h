/* acl_table.h: keeps one copy of each ACL in a tree.
 *
 * Thread: the tree's writer. */
#pragma once

#include "core/tree/node.h"

/* Returns a reference, for acl_release. */
struct acl *acl_intern(struct tree *tree, struct slice bytes);
/* Ignores NULL, as does acl_release. */
struct acl *acl_retain(struct acl *acl);
void acl_release(struct tree *tree, struct acl *acl);
