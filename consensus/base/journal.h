/* journal.h: the end of the history, in memory: open proposals, and before them the committed
 * transactions that a lagging learner may still need.
 *
 * Transactions have consecutive positions, from `base + 1` to `last`. Position `base` stands for
 * everything that has been forgotten, and has a zxid but no bytes.
 *
 * Memory: bytes are copied into shared blocks, and stay in place until they are forgotten. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/list.h"
#include "core/txn/txn.h"

struct journal_entry {
    int64_t zxid;
    const uint8_t *bytes;
    uint64_t total_bytes; /* of this transaction and all before it */
    uint32_t size;
    int32_t type;
};

struct journal {
    struct journal_entry *ring;
    size_t capacity; /* a power of two */
    uint64_t base;
    uint64_t last;
    struct list blocks;
};

void journal_init(struct journal *j, int64_t base_zxid);
void journal_free(struct journal *j);
/* Frees `to`, which takes over the contents of `from`. That is left as if freed. */
void journal_move(struct journal *to, struct journal *from);

/* `txn` starts with a header. */
void journal_append(struct journal *j, struct slice txn);
/* Puts back what was forgotten: `txns`, each with an i32 length before it, which follow
 * `base_zxid`. Positions stay as they are. Takes the bytes, unless they do not end at the base. */
bool journal_prepend(struct journal *j, int64_t base_zxid, struct buffer *txns);
/* Drops everything after `position`. */
void journal_cut(struct journal *j, uint64_t position);
/* Forgets the oldest transactions, none past `position`, while those up to it exceed `kept_bytes`.
 */
void journal_forget(struct journal *j, uint64_t position, size_t kept_bytes);

/* The last position whose zxid is at most `zxid`, which must not be below that of the base. */
uint64_t journal_find(const struct journal *j, int64_t zxid);

static inline const struct journal_entry *journal_at(const struct journal *j, uint64_t position)
{
    ASSERT(position - j->base <= j->last - j->base);
    return &j->ring[position & (j->capacity - 1)];
}

static inline int64_t journal_zxid(const struct journal *j, uint64_t position)
{
    return journal_at(j, position)->zxid;
}

static inline int64_t journal_last_zxid(const struct journal *j)
{
    return journal_zxid(j, j->last);
}

static inline uint64_t journal_bytes_after(const struct journal *j, uint64_t position)
{
    return journal_at(j, j->last)->total_bytes - journal_at(j, position)->total_bytes;
}

static inline struct slice journal_txn(const struct journal_entry *entry)
{
    return slice_of(entry->bytes, entry->size);
}
