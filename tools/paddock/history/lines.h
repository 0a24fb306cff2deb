/* lines.h: a subtree as JSON Lines, one node a line. docs/history.md gives the fields. */
#pragma once

#include "tools/paddock/history/subtree.h"

#include <jansson.h>

/* The node's line. */
json_t *subtree_node_json(const struct subtree_node *node);

/* Reads and checks a whole file, or standard input for "-". Its lines may be in any order. Returns
 * 0, or -1 with an error that names the line. */
int subtree_from_lines(const char *path, struct subtree *out, struct error *error);
