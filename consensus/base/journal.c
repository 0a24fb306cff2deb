#include "consensus/base/journal.h"

#include "core/wire/reader.h"

enum {
    BLOCK_BYTES = 64 << 10,
    SMALLEST_RING = 64,
    /* A ring with room for a busy turn's proposals is not worth shrinking. */
    SETTLED_RING = 64 << 10,
};

/* Positions and byte counts start here, which leaves room to prepend. */
#define ORIGIN (UINT64_C(1) << 60)

struct block {
    struct list link;
    uint64_t last_position;
    size_t used;
    size_t capacity;
    struct buffer prepended; /* holds the transactions in place of `bytes` */
    uint8_t bytes[];
};

static struct block *block_of(struct list *link)
{
    return CONTAINER_OF(link, struct block, link);
}

static void free_block(struct block *block)
{
    buffer_free(&block->prepended);
    free(block);
}

void journal_init(struct journal *j, int64_t base_zxid)
{
    *j = (struct journal){.capacity = SMALLEST_RING, .base = ORIGIN, .last = ORIGIN};
    j->ring = must_alloc(j->capacity * sizeof *j->ring);
    j->ring[ORIGIN % SMALLEST_RING] =
        (struct journal_entry){.zxid = base_zxid, .total_bytes = ORIGIN};
    list_init(&j->blocks);
}

void journal_free(struct journal *j)
{
    if (j->ring == NULL)
        return;
    for (struct list *link; (link = list_take_first(&j->blocks)) != NULL;)
        free_block(block_of(link));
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
    if (LIKELY(!list_is_empty(&j->blocks))) {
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

/* `total_bytes` are those of all before it. */
static inline struct journal_entry entry_for(struct slice txn, uint64_t total_bytes)
{
    struct txn_header header;
    ASSERT(txn_decode_header(txn, &header));
    return (struct journal_entry){
        .zxid = header.zxid,
        .bytes = txn.data,
        .total_bytes = total_bytes + txn.size,
        .size = (uint32_t)txn.size,
        .type = header.type,
    };
}

void journal_append(struct journal *j, struct slice txn)
{
    struct journal_entry entry = entry_for(txn, journal_at(j, j->last)->total_bytes);
    ASSERT(entry.zxid > journal_last_zxid(j));
    if (j->last - j->base + 1 == j->capacity)
        resize_ring(j, j->capacity * 2);

    struct block *block = block_with_room(j, txn.size);
    entry.bytes = block->bytes + block->used;
    prefetch_to_write(entry.bytes + APPEND_PREFETCH_DISTANCE_BYTES, APPEND_PREFETCH_BYTES);
    slice_copy(block->bytes + block->used, txn);
    block->used += txn.size;
    block->last_position = ++j->last;
    j->ring[j->last & (j->capacity - 1)] = entry;
}

bool journal_prepend(struct journal *j, int64_t base_zxid, struct buffer *txns)
{
    uint64_t count = 0;
    struct slice txn = SLICE_NULL;
    for (struct reader r = reader_of(buffer_slice(txns)); r.left_bytes > 0 && !r.failed; count++)
        txn = reader_slice(&r);
    if (count == 0 || entry_for(txn, 0).zxid != journal_zxid(j, j->base))
        return false;

    size_t capacity = j->capacity;
    while (capacity <= j->last - j->base + count)
        capacity *= 2;
    resize_ring(j, capacity);
    struct block *block = must_alloc(sizeof *block);
    *block = (struct block){.last_position = j->base, .prepended = *txns};
    *txns = (struct buffer){0};
    /* Before the first link is the front of the list. */
    list_append(j->blocks.next, &block->link);

    uint64_t txn_bytes = block->prepended.size - count * sizeof(int32_t);
    struct journal_entry entry = {.zxid = base_zxid,
                                  .total_bytes = journal_at(j, j->base)->total_bytes - txn_bytes};
    j->base -= count;
    uint64_t position = j->base;
    j->ring[position & (capacity - 1)] = entry;
    for (struct reader r = reader_of(buffer_slice(&block->prepended)); r.left_bytes > 0;) {
        entry = entry_for(reader_slice(&r), entry.total_bytes);
        j->ring[++position & (capacity - 1)] = entry;
    }
    return true;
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
        free_block(block_of(list_take_first(&j->blocks)));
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
