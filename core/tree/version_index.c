#include "core/tree/version_index.h"

#include "core/tree/reclaim.h"

/* Returns the `index` for the head of a chain. Either kind leaves room for as many versions again,
 * which pays for the walk. */
static uintptr_t index_chain(const struct node_version *head)
{
    size_t length = 0;
    for (const struct node_version *version = head; version != NULL;
         version = version_older(version))
        length++;
    if (2 * length <= LONGEST_UNINDEXED_CHAIN)
        return length;

    struct version_index *index = must_alloc(sizeof *index + 2 * length * sizeof *index->entries);
    index->count = length;
    index->capacity = 2 * length;
    for (const struct node_version *version = head; version != NULL;
         version = version_older(version))
        index->entries[--length] = (struct version_entry){version->sequence, version};
    return (uintptr_t)index;
}

void version_publish(struct tree *tree, struct node *node, struct node_version *version)
{
    struct node_version *old = node->newest;
    const struct node_version *second = version_older(old);
    uintptr_t last = second != NULL ? second->index : 0;
    struct version_index *index = second != NULL ? version_index_of(second) : NULL;
    if (last < LONGEST_UNINDEXED_CHAIN) {
        old->index = last + 1;
    } else if (index != NULL && index->count < index->capacity) {
        index->entries[index->count] = (struct version_entry){old->sequence, old};
        STORE_RELEASE(index->count, index->count + 1);
        old->index = last;
    } else {
        old->index = index_chain(old);
    }
    version_changes(version)->older = old;
    STORE_RELEASE(node->newest, version);
    if (index != NULL && old->index != last)
        reclaim_memory(tree, index);
}

void version_index_release(struct tree *tree, struct garbage garbage)
{
    struct version_index *index = version_index_of(garbage.version);
    if (index == NULL)
        return;
    /* A version that a pin holds may become the second again. */
    STORE_RELEASE(garbage.version->index, 0);
    if (garbage.successor == garbage.node->newest)
        reclaim_memory(tree, index);
}
