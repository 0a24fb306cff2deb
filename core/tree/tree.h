/* tree.h: the versioned tree of nodes and sessions, as its writer sees it.
 *
 * Each transaction makes new versions stamped with the next sequence number. A view is such a
 * number. Reading at a view is in view.h; changing the tree is in core/txn/apply.h.
 *
 * Thread: one writer at a time, unless a function says otherwise. */
#pragma once

#include "core/base/slice.h"

struct tree;
struct tree_pin;

struct tree_options {
    bool extended_types;  /* extendedTypesEnabled: owners that start 0xFF are TTLs */
    bool emulate_353_ttl; /* emulate353TTLNodes */
};

struct tree_totals {
    int64_t nodes; /* the root counts once */
    int64_t ephemerals;
    int64_t sessions;
    int64_t data_bytes; /* paths and data */
    int64_t retained_versions;
};

/* A tree with the system nodes, at zxid 0. */
struct tree *tree_create(struct tree_options options);
/* Takes time in proportion to the tree. No reader or pin may be left. Accepts NULL. */
void tree_destroy(struct tree *tree);

uint64_t tree_view(const struct tree *tree);
int64_t tree_zxid(const struct tree *tree);
/* For a snapshot's label, and for the start of an epoch. */
void tree_set_zxid(struct tree *tree, int64_t zxid);
uint64_t tree_digest(const struct tree *tree);
/* False while a path is not ASCII: ZooKeeper's digest then depends on its JVM's charset. */
bool tree_digest_is_portable(const struct tree *tree);
struct tree_totals tree_totals(const struct tree *tree);

/* Fills /zookeeper/config without a transaction, and moves the view. */
void tree_set_config(struct tree *tree, struct slice membership_text, int64_t version);

/* Call before another thread first reads. Until then, or until the first pin, a replaced version
 * is freed at once; afterwards only tree_collect frees. */
void tree_share(struct tree *tree);
/* Frees a bounded slice of what no pin and no view at or above `oldest_view` can see. */
enum collect_result {
    COLLECT_DONE,
    COLLECT_MORE,    /* call again at once */
    COLLECT_WAITING, /* readers still hold some: call again later */
};
enum collect_result tree_collect(struct tree *tree, uint64_t oldest_view);

/* Keeps the current view readable, at constant cost. */
struct tree_pin *tree_pin(struct tree *tree);
/* Any thread. The writer's next tree_collect frees the pin and what it held. */
void tree_unpin(struct tree_pin *pin);
bool tree_is_pinned(const struct tree *tree);

struct pinned_state {
    struct tree *tree;
    uint64_t view;
    int64_t zxid;
    uint64_t digest;
    struct tree_totals totals;
};

/* Any thread. */
const struct pinned_state *tree_pin_state(const struct tree_pin *pin);
