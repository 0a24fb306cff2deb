/* view.h: reads the tree at a view, with no lock.
 *
 * Thread: any. The writer reads freely; every other thread reads inside a section of its own
 * tree_reader, at a view that is pinned or that the writer counts in tree_collect.
 * Memory: a pointer lasts until the section ends, or as long as the pin if it was found at a
 * pinned view. */
#pragma once

#include "core/tree/tree.h"
#include "core/wire/stat.h"

struct node;
struct node_version;
struct tree_reader;

struct tree_reader *tree_reader_open(struct tree *tree);
void tree_reader_close(struct tree_reader *reader);
/* An open section stops all freeing, so keep it short and never sleep in one. */
void tree_reader_enter(struct tree_reader *reader);
void tree_reader_leave(struct tree_reader *reader);

/* Both "" and "/" are the root. NULL if there is no such node at this view. */
const struct node *view_find(const struct tree *tree, uint64_t view, struct slice path);
const struct node_version *view_version(const struct node *node, uint64_t view);
const struct node *view_first_child(const struct node *node, uint64_t view);
const struct node *view_next_sibling(const struct node *node, uint64_t view);
/* The node after this one, parents first, without leaving `top`. Start with `top` itself. */
const struct node *view_next_below(const struct tree *tree, uint64_t view, const struct node *top,
                                   const struct node *node);

/* Empty for the root. */
struct slice node_path(const struct node *node);
struct slice node_name(const struct node *node);
struct slice version_data(const struct node_version *version);
struct slice version_acl(const struct node_version *version);
struct zk_stat view_stat(const struct node *node, const struct node_version *version);
/* Tells the lives of one path apart. */
uint64_t node_birth(const struct node *node);

/* A session is a node outside the namespace. One that owns nodes may be listed though it is not
 * open, if the files say so; its timeout is then negative. */
const struct node *view_find_session(const struct tree *tree, uint64_t view, int64_t id);
/* Go on with view_next_sibling. */
const struct node *view_first_session(const struct tree *tree, uint64_t view);
int64_t session_id(const struct node *session);
int32_t session_timeout_ms(const struct node *session, uint64_t view);
const struct node *view_first_owned(const struct node *session, uint64_t view);
const struct node *view_next_owned(const struct node *node, uint64_t view);
/* Containers and TTL nodes. Go on with view_next_owned. */
const struct node *view_first_reapable(const struct tree *tree, uint64_t view);
