#include "core/tree/index.h"

#include "core/tree/node.h"

/* A segment is an array of slots, probed linearly. A slot holds a node's address under 20 bits of
 * its hash. That tag also says where the slot belongs, so neither a probe nor growth touches the
 * nodes that it passes, and a lookup costs one cache line here.
 *
 * A node never moves within an array, and a removed one leaves a mark, so a reader cannot miss a
 * node that stays. When nodes and marks fill an array, the writer publishes a new one. */

typedef uint64_t slot;

enum {
    ADDRESS_BITS = 48,
    ALIGNMENT_BITS = 4, /* zero in what malloc gives */
    TAG_SHIFT = ADDRESS_BITS - ALIGNMENT_BITS,
    TAG_BITS = 64 - TAG_SHIFT,
    EMPTY = 0,
    REMOVED = 1,
    SLOTS_PER_LINE = 8,
    TAIL_BYTES = 2,
    DEFERRED_PER_BLOCK = 6500,
    PREFETCH_DISTANCE = 16,
};

struct segment_use {
    uint32_t nodes;
    uint32_t marks;
    uint32_t deferred;
};

/* Filled in order, since a store to each segment's own list would miss the cache every time. */
struct deferred_block {
    struct deferred_block *older;
    size_t count;
    slot slots[DEFERRED_PER_BLOCK];
    uint16_t segments[DEFERRED_PER_BLOCK];
};

struct index {
    struct rcu *rcu;
    uint64_t segment_mask;
    struct segment_use *use;
    struct deferred_block *deferred; /* the newest */
    /* An array's address under its length in cache lines, so that one load gets both. */
    CACHE_ALIGNED uint64_t segments[];
};

struct slots {
    slot *first;
    size_t count;
};

static void *address_in(uint64_t word)
{
    return (void *)(uintptr_t)(word << TAG_BITS >> (TAG_BITS - ALIGNMENT_BITS));
}

static uint64_t packed(const void *address, uint64_t top)
{
    uint64_t word = (uintptr_t)address >> ALIGNMENT_BITS | top << TAG_SHIFT;
    ASSERT(address_in(word) == address && word >> TAG_SHIFT == top);
    return word;
}

static struct slots slots_of(const struct index *index, size_t segment)
{
    uint64_t word = LOAD_ACQUIRE(index->segments[segment]);
    return (struct slots){address_in(word), (word >> TAG_SHIFT) * SLOTS_PER_LINE};
}

static slot *home_of(struct slots slots, uint64_t tagged)
{
    return slots.first + ((tagged >> TAG_SHIFT) * slots.count >> TAG_BITS);
}

static slot *after(struct slots slots, slot *at)
{
    return at + 1 < slots.first + slots.count ? at + 1 : slots.first;
}

static bool has_tag(slot held, uint64_t tagged)
{
    return (held ^ tagged) >> TAG_SHIFT == 0 && held > REMOVED;
}

static bool holds(slot held, struct slice path, uint64_t tagged)
{
    return has_tag(held, tagged) && slice_equal(node_path(address_in(held)), path);
}

/* Paths that differ only at their very end share a segment. Numbered siblings, which tend to be
 * made and removed together, so stay within a few pages: in a large index it is the TLB that
 * misses. */
static inline uint64_t hash_path(struct prefix_hasher *hasher, struct slice path)
{
    uint16_t tail = 0;
    if (path.size >= TAIL_BYTES) {
        path.size -= TAIL_BYTES;
        memcpy(&tail, path.data + path.size, TAIL_BYTES);
    }
    uint64_t group = hasher != NULL ? hash_prefix(hasher, path) : hash_bytes(path);
    return hash_number(hash_number(group + tail)) >> INDEX_GROUP_BITS << INDEX_GROUP_BITS |
           (uint16_t)group;
}

uint64_t index_hash(struct slice path)
{
    return hash_path(NULL, path);
}

uint64_t index_hash_prefix(struct prefix_hasher *hasher, struct slice path)
{
    return hash_path(hasher, path);
}

struct index *index_create(struct rcu *rcu, unsigned segment_bits)
{
    ASSERT(segment_bits <= INDEX_GROUP_BITS);
    size_t segment_count = (size_t)1 << segment_bits;
    struct index *index = must_zalloc_aligned(sizeof *index + segment_count * sizeof(uint64_t));
    index->rcu = rcu;
    index->segment_mask = segment_count - 1;
    index->use = must_zalloc(segment_count * sizeof *index->use);
    return index;
}

void index_destroy(struct index *index, void (*visit)(struct node *node))
{
    ASSERT(index->deferred == NULL);
    for (size_t segment = 0; segment <= index->segment_mask; segment++) {
        struct slots slots = slots_of(index, segment);
        for (size_t i = 0; i < slots.count; i++) {
            if (slots.first[i] > REMOVED)
                visit(address_in(slots.first[i]));
        }
        free(slots.first);
    }
    free(index->use);
    free(index);
}

struct node *index_find(const struct index *index, struct slice path, uint64_t hash)
{
    struct slots slots = slots_of(index, hash & index->segment_mask);
    if (slots.count == 0)
        return NULL;
    for (slot *at = home_of(slots, hash);; at = after(slots, at)) {
        slot held = LOAD_ACQUIRE(*at);
        if (held == EMPTY || holds(held, path, hash))
            return address_in(held);
    }
}

void index_prefetch(const struct index *index, uint64_t hash)
{
    struct slots slots = slots_of(index, hash & index->segment_mask);
    if (slots.count == 0)
        return;
    /* A probe often runs on into the next cache line. */
    __builtin_prefetch(home_of(slots, hash));
    __builtin_prefetch(home_of(slots, hash) + SLOTS_PER_LINE / 2);
}

const struct node *index_guess(const struct index *index, uint64_t hash)
{
    struct slots slots = slots_of(index, hash & index->segment_mask);
    if (slots.count == 0)
        return NULL;
    for (slot *at = home_of(slots, hash);; at = after(slots, at)) {
        slot held = LOAD_ACQUIRE(*at);
        if (held == EMPTY || has_tag(held, hash))
            return address_in(held);
    }
}

/* Keeps a quarter of the slots empty, which bounds the probes and ends every miss. */
static struct slots make_room(struct index *index, size_t segment, size_t more_nodes)
{
    struct segment_use *use = &index->use[segment];
    struct slots old = slots_of(index, segment);
    if ((use->nodes + use->marks + more_nodes) * 4 <= old.count * 3)
        return old;

    size_t lines = (use->nodes + more_nodes) * 15 / 8 / SLOTS_PER_LINE + 1;
    struct slots slots = {must_zalloc(lines * CACHE_LINE_BYTES), lines * SLOTS_PER_LINE};
    for (size_t i = 0; i < old.count; i++) {
        if (old.first[i] <= REMOVED)
            continue;
        slot *at = home_of(slots, old.first[i]);
        while (*at != EMPTY)
            at = after(slots, at);
        *at = old.first[i];
    }
    use->marks = 0;
    STORE_RELEASE(index->segments[segment], packed(slots.first, lines));
    if (old.first != NULL)
        rcu_retire(index->rcu, old.first);
    return slots;
}

/* There must be room. */
static struct node *put(struct index *index, size_t segment, slot added)
{
    struct slots slots = slots_of(index, segment);
    slot *vacant = NULL, *at = home_of(slots, added);
    for (; *at != EMPTY; at = after(slots, at)) {
        if (*at == REMOVED && vacant == NULL)
            vacant = at;
        /* The tags first: most often the new node's own path is not needed. */
        if (has_tag(*at, added) && holds(*at, node_path(address_in(added)), added))
            return address_in(__atomic_exchange_n(at, added, __ATOMIC_RELEASE));
    }
    index->use[segment].nodes++;
    index->use[segment].marks -= vacant != NULL;
    STORE_RELEASE(*(vacant != NULL ? vacant : at), added);
    return NULL;
}

struct node *index_set(struct index *index, struct node *node, uint64_t hash)
{
    make_room(index, hash & index->segment_mask, 1);
    return put(index, hash & index->segment_mask, packed(node, hash >> TAG_SHIFT));
}

void index_remove(struct index *index, const struct node *node, uint64_t hash)
{
    size_t segment = hash & index->segment_mask;
    struct slots slots = slots_of(index, segment);
    slot *at = home_of(slots, hash);
    for (; address_in(*at) != node; at = after(slots, at))
        ASSERT(*at != EMPTY);
    /* No probe needs to pass a slot that has an empty one after it. */
    bool needs_mark = *after(slots, at) != EMPTY;
    index->use[segment].nodes--;
    index->use[segment].marks += needs_mark;
    STORE_RELEASE(*at, needs_mark ? REMOVED : EMPTY);
}

void index_defer(struct index *index, struct node *node, uint64_t hash)
{
    struct deferred_block *block = index->deferred;
    if (block == NULL || block->count == DEFERRED_PER_BLOCK) {
        block = must_alloc(sizeof *block);
        block->older = index->deferred;
        block->count = 0;
        index->deferred = block;
    }
    block->slots[block->count] = packed(node, hash >> TAG_SHIFT);
    block->segments[block->count++] = (uint16_t)(hash & index->segment_mask);
    index->use[hash & index->segment_mask].deferred++;
}

bool index_add_deferred(struct index *index, void (*refuse)(struct node *node))
{
    for (size_t segment = 0; index->deferred != NULL && segment <= index->segment_mask; segment++) {
        make_room(index, segment, index->use[segment].deferred);
        index->use[segment].deferred = 0;
    }
    bool unique = true;
    for (struct deferred_block *block; (block = index->deferred) != NULL; free(block)) {
        index->deferred = block->older;
        for (size_t i = 0; i < block->count; i++) {
            size_t ahead = LESSER(i + PREFETCH_DISTANCE, block->count - 1);
            prefetch_to_write(home_of(slots_of(index, block->segments[ahead]), block->slots[ahead]),
                              1);
            struct node *replaced = put(index, block->segments[i], block->slots[i]);
            if (replaced != NULL) {
                refuse(replaced);
                unique = false;
            }
        }
    }
    return unique;
}
