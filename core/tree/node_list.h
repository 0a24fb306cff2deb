/* node_list.h: the lists of siblings and of owned nodes, newest first.
 *
 * A dead node stays in its lists for as long as a pin sees it. Each run of such nodes has a marker
 * before it, which no view sees, and from which a later view jumps to the end of the run.
 *
 * Thread: the tree's writer, except node_list_visible. */
#pragma once

#include "core/tree/node.h"

enum node_list {
    NODE_LIST_SIBLINGS,
    NODE_LIST_OWNED
};

/* Lies just before its marker, in one allocation. */
struct dead_run {
    uint64_t died;      /* no node of the run died later */
    struct node *after; /* what follows the run */
    /* The writer's alone. */
    struct node **end; /* the `next` of the run's last node */
    struct table_link by_end;
};

void node_list_add(struct node **first, struct node *node, enum node_list list);
/* Makes a dead node part of a run. Call once at most. */
void node_list_hide(struct tree *tree, struct node *node, enum node_list list);
void node_list_remove(struct tree *tree, struct node *node, enum node_list list);
void node_list_free_runs(struct tree *tree);

static inline struct node_links *node_links_in(const struct node *node, enum node_list list)
{
    return list == NODE_LIST_OWNED ? &node_ownership(node)->owned
                                   : (struct node_links *)&node->siblings;
}

static inline struct dead_run *run_of_marker(const struct node *marker)
{
    return (struct dead_run *)marker - 1;
}

/* The first that the view sees, from `node` on. Adds those that it passes to `*steps`. */
static inline const struct node *node_list_visible(const struct node *node, enum node_list list,
                                                   uint64_t view, size_t *steps)
{
    for (; node != NULL && !node_is_visible(node, view); ++*steps) {
        if (node_is_marker(node)) {
            /* In this order: a run that grows raises `died` before it moves `after`. */
            const struct node *after = LOAD_ACQUIRE(run_of_marker(node)->after);
            if (LOAD_ACQUIRE(run_of_marker(node)->died) <= view) {
                node = after;
                continue;
            }
        }
        node = LOAD_ACQUIRE(node_links_in(node, list)->next);
    }
    return node;
}
