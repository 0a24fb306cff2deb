/* table.h: an intrusive hash table that grows and shrinks a bucket at a time, so it never pauses.
 * A zeroed table is empty and ready. It compares hashes only: the caller compares keys.
 *
 * Thread: its owner's. Memory: entries belong to the caller. */
#pragma once

#include "core/base/hash.h"

struct table_link {
    struct table_link *next;
    uint64_t hash;
};

struct table {
    struct table_link **buckets;
    size_t bucket_count;
    size_t mask; /* one less than the power of two at or above bucket_count */
    size_t capacity;
    size_t count;
};

/* For an empty table whose entries come and go quickly: with room to spare, chains stay short. */
void table_spread(struct table *t);
void table_insert(struct table *t, struct table_link *link, uint64_t hash);
void table_remove(struct table *t, struct table_link *link);
/* Frees the buckets, not the entries. */
void table_free(struct table *t);
/* Calls `visit` on each entry and then frees the buckets. `visit` may free its entry. */
void table_drain(struct table *t, void (*visit)(struct table_link *link));

static inline struct table_link **table_bucket(const struct table *t, uint64_t hash)
{
    size_t index = hash & t->mask;
    return &t->buckets[index < t->bucket_count ? index : index & (t->mask >> 1)];
}

static inline struct table_link *table_match(struct table_link *link, uint64_t hash)
{
    while (link != NULL && link->hash != hash)
        link = link->next;
    return link;
}

/* The first entry with this hash, or NULL. */
static inline struct table_link *table_find(const struct table *t, uint64_t hash)
{
    return t->count == 0 ? NULL : table_match(*table_bucket(t, hash), hash);
}

/* The next entry with the same hash, or NULL. */
static inline struct table_link *table_find_next(const struct table_link *link)
{
    return table_match(link->next, link->hash);
}
