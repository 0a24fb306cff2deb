#include "core/txn/close_order.h"

#include <unistr.h>

enum {
    FEWEST_BUCKETS_AS_BUILT = 16
};

/* A valid path has no code point that would take two UTF-16 units. */
static uint32_t java_set_hash(struct slice path)
{
    uint32_t hash = 0;
    for (size_t at = 0; at < path.size;) {
        ucs4_t code = 0;
        at += (size_t)u8_mbtouc(&code, path.data + at, path.size - at);
        hash = hash * 31 + code;
    }
    return hash ^ hash >> 16;
}

static int compare(const void *left, const void *right)
{
    const struct closing_node *a = left, *b = right;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    return (a->czxid > b->czxid) - (a->czxid < b->czxid);
}

void close_order_sort(struct closing_node *nodes, size_t count)
{
    if (count < 2)
        return;
    /* The set is a copy that is just large enough, filled in the order of a larger original. */
    size_t buckets = 1;
    while (buckets < count * 4 / 3 + 1)
        buckets *= 2;
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = java_set_hash(pending_path(nodes[i].node));
        nodes[i].place = hash % buckets * FEWEST_BUCKETS_AS_BUILT + hash % FEWEST_BUCKETS_AS_BUILT;
    }
    qsort(nodes, count, sizeof *nodes, compare);
}
