/* version_index.h: finds the version of a view without passing every newer one.
 *
 * A node with a long chain has an array of its replaced versions, in order. The second version of
 * the chain points to it, so a settled node has no room for one. Entries may name versions that
 * are freed: a search compares the array's own numbers, and follows only the entry that it finds,
 * which its view keeps alive.
 *
 * Thread: the tree's writer, except version_find. */
#pragma once

#include "core/tree/node.h"

enum {
    /* A version's `index` up to this is no address: it counts writes since the last walk. */
    LONGEST_UNINDEXED_CHAIN = 32
};

struct version_entry {
    uint64_t sequence;
    const struct node_version *version;
};

struct version_index {
    size_t count;
    size_t capacity;
    struct version_entry entries[];
};

/* Makes `version` the newest. The digest fields of the one that it replaces are overwritten. */
void version_publish(struct tree *tree, struct node *node, struct node_version *version);
/* Call when no view but a pin's can see a replaced version any more. */
void version_index_release(struct tree *tree, struct garbage garbage);

/* Of a replaced version. Only that of the second in a chain is sure not to be freed. */
static inline struct version_index *version_index_of(const struct node_version *version)
{
    uintptr_t index = LOAD_ACQUIRE(version->index);
    return index > LONGEST_UNINDEXED_CHAIN ? (struct version_index *)index : NULL;
}

/* Adds the versions and entries that it passes to `*steps`. */
static inline const struct node_version *version_find(const struct node *node, uint64_t view,
                                                      size_t *steps)
{
    const struct node_version *version = LOAD_ACQUIRE(node->newest);
    if (version->sequence <= view)
        return version;
    version = version_older(version);
    const struct version_index *index = version->sequence > view ? version_index_of(version) : NULL;
    if (index == NULL) {
        for (; version->sequence > view; ++*steps)
            version = version_older(version);
        return version;
    }
    size_t low = 0;
    for (size_t high = LOAD_ACQUIRE(index->count); high - low > 1; ++*steps) {
        size_t middle = low + (high - low) / 2;
        if (index->entries[middle].sequence <= view)
            low = middle;
        else
            high = middle;
    }
    return index->entries[low].version;
}
