#include "consensus/journal.h"

enum {
    BLOCK_BYTES = 64 << 10,
    SMALLEST_RING = 64,
    /* A ring with room for a busy turn's proposals is not worth shrinking. */
    SETTLED_RING = 64 << 10,
};

struct block {
    struct list link;
    uint64_t last_position;
    size_t used;
    size_t capacity;
    uint8_t bytes[];
};

static struct block *block_of(struct list *link)
{
    return CONTAINER_OF(link, struct block, link);
}

void journal_init(struct journal *j, int64_t base_zxid)
{
    *j = (struct journal){.capacity = SMALLEST_RING};
    j->ring = must_alloc(j->capacity * sizeof *j->ring);
    j->ring[0] = (struct journal_entry){.zxid = base_zxid};
    list_init(&j->blocks);
}

void journal_free(struct journal *j)
{
    if (j->ring == NULL)
        return;
    for (struct list *link; (link = list_take_first(&j->blocks)) != NULL;)
        free(block_of(link));
    free(j->ring);
    j->ring = NULL;
}

void journal_move(struct journal *to, struct journal *from)
{
    journal_free(to);
    *to = *from;
    list_init(&to->blocks);
    list_append_all(&to->blocks, &from->blocks);
    from->ring = NULL;
}

static void resize_ring(struct journal *j, size_t capacity)
{
    struct journal_entry *ring = must_alloc(capacity * sizeof *ring);
    for (uint64_t position = j->base; position <= j->last; position++)
        ring[position & (capacity - 1)] = *journal_at(j, position);
    free(j->ring);
    j->ring = ring;
    j->capacity = capacity;
}

static struct block *block_with_room(struct journal *j, size_t bytes)
{
    if (!list_is_empty(&j->blocks)) {
        struct block *newest = block_of(j->blocks.previous);
        if (newest->capacity - newest->used >= bytes)
            return newest;
    }
    size_t capacity = GREATER(bytes, BLOCK_BYTES - sizeof(struct block));
    struct block *block = must_alloc(sizeof *block + capacity);
    *block = (struct block){.capacity = capacity};
    list_append(&j->blocks, &block->link);
    return block;
}

void journal_append(struct journal *j, struct slice txn)
{
    struct txn_header header;
    ASSERT(txn_decode_header(txn, &header) && header.zxid > journal_last_zxid(j));
    if (j->last - j->base + 1 == j->capacity)
        resize_ring(j, j->capacity * 2);

    struct block *block = block_with_room(j, txn.size);
    struct journal_entry entry = {
        .zxid = header.zxid,
        .bytes = block->bytes + block->used,
        .total_bytes = journal_at(j, j->last)->total_bytes + txn.size,
        .size = (uint32_t)txn.size,
        .type = header.type,
    };
    slice_copy(block->bytes + block->used, txn);
    block->used += txn.size;
    block->last_position = ++j->last;
    j->ring[j->last & (j->capacity - 1)] = entry;
}

void journal_cut(struct journal *j, uint64_t position)
{
    ASSERT(position >= j->base && position <= j->last);
    j->last = position;
    LIST_EACH (link, &j->blocks)
        block_of(link)->last_position = LESSER(block_of(link)->last_position, position);
}

void journal_forget(struct journal *j, uint64_t position, size_t kept_bytes)
{
    uint64_t total_bytes = journal_at(j, position)->total_bytes;
    while (total_bytes - journal_at(j, j->base)->total_bytes > kept_bytes)
        j->base++;

    /* The newest block stays, or each lone write would allocate one. */
    while (j->blocks.next != j->blocks.previous &&
           block_of(j->blocks.next)->last_position <= j->base)
        free(block_of(list_take_first(&j->blocks)));
    if (j->capacity > SETTLED_RING && j->last - j->base < j->capacity / 8)
        resize_ring(j, j->capacity / 2);
}

uint64_t journal_find(const struct journal *j, int64_t zxid)
{
    int64_t last_zxid = journal_last_zxid(j);
    if (zxid >= last_zxid)
        return j->last;
    /* Within an epoch zxids are consecutive. */
    uint64_t back = (uint64_t)(last_zxid - zxid);
    if (back <= j->last - j->base && journal_zxid(j, j->last - back) == zxid)
        return j->last - back;

    uint64_t low = j->base;
    uint64_t high = j->last;
    ASSERT(journal_zxid(j, low) <= zxid);
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (journal_zxid(j, middle) <= zxid)
            low = middle;
        else
            high = middle;
    }
    return low;
}
