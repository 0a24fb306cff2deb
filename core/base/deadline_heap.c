#include "core/base/deadline_heap.h"

static struct deadline_link **slot(const struct deadline_heap *heap, size_t position)
{
    return (struct deadline_link **)heap->links.data + (position - 1);
}

static void place(struct deadline_heap *heap, struct deadline_link *link, size_t position)
{
    *slot(heap, position) = link;
    link->position = position;
}

/* Moves the vacancy at `position` up or down to where `link` belongs. */
static void sift(struct deadline_heap *heap, struct deadline_link *link, size_t position)
{
    for (; position > 1 && (*slot(heap, position / 2))->due_us > link->due_us; position /= 2)
        place(heap, *slot(heap, position / 2), position);
    for (size_t child; (child = 2 * position) <= deadline_heap_count(heap); position = child) {
        if (child < deadline_heap_count(heap) &&
            (*slot(heap, child + 1))->due_us < (*slot(heap, child))->due_us)
            child++;
        if ((*slot(heap, child))->due_us >= link->due_us)
            break;
        place(heap, *slot(heap, child), position);
    }
    place(heap, link, position);
}

void deadline_heap_insert(struct deadline_heap *heap, struct deadline_link *link)
{
    ASSERT(link->position == 0);
    buffer_extend(&heap->links, sizeof(struct deadline_link *));
    sift(heap, link, deadline_heap_count(heap));
}

void deadline_heap_remove(struct deadline_heap *heap, struct deadline_link *link)
{
    if (link->position == 0)
        return;
    struct deadline_link *last = *slot(heap, deadline_heap_count(heap));
    heap->links.size -= sizeof(struct deadline_link *);
    if (last != link)
        sift(heap, last, link->position);
    link->position = 0;
    if (heap->links.size == 0)
        buffer_free(&heap->links);
}

struct deadline_link *deadline_heap_take_due(struct deadline_heap *heap, int64_t now_us)
{
    if (heap->links.size == 0 || deadline_heap_due_us(heap) > now_us)
        return NULL;
    struct deadline_link *first = *slot(heap, 1);
    deadline_heap_remove(heap, first);
    return first;
}
