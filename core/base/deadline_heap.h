/* deadline_heap.h: an intrusive binary heap, earliest deadline first. A zeroed heap is empty, and a
 * zeroed link is in no heap.
 *
 * Thread: its owner's. Memory: entries belong to the caller. An empty heap holds no memory. */
#pragma once

#include "core/base/buffer.h"

struct deadline_link {
    int64_t due_us;
    size_t position; /* counted from 1 */
};

struct deadline_heap {
    struct buffer links;
};

void deadline_heap_insert(struct deadline_heap *heap, struct deadline_link *link);
/* Does nothing to a link that is in no heap. */
void deadline_heap_remove(struct deadline_heap *heap, struct deadline_link *link);
/* Removes and returns the earliest link if it is due, or returns NULL. */
struct deadline_link *deadline_heap_take_due(struct deadline_heap *heap, int64_t now_us);

/* INT64_MAX if it is empty. */
static inline int64_t deadline_heap_due_us(const struct deadline_heap *heap)
{
    return heap->links.size > 0 ? (*(struct deadline_link **)heap->links.data)->due_us : INT64_MAX;
}

static inline size_t deadline_heap_count(const struct deadline_heap *heap)
{
    return heap->links.size / sizeof(struct deadline_link *);
}
