#include "core/base/table.h"

/* Linear hashing: bucket n is split from, and merged into, n without its top bit. */

enum {
    FEWEST_BUCKETS = 16,
    BUCKETS_PER_ENTRY_TO_SHRINK = 8,
    SHRINK_FROM_BUCKETS = 4096
};

static void resize(struct table *t, size_t capacity)
{
    t->buckets = must_realloc(t->buckets, capacity * sizeof *t->buckets);
    t->capacity = capacity;
}

static void split_bucket(struct table *t)
{
    size_t added = t->bucket_count++;
    if (added == t->capacity)
        resize(t, t->capacity * 2);
    if (added > t->mask)
        t->mask = t->mask * 2 + 1;

    t->buckets[added] = NULL;
    for (struct table_link **at = &t->buckets[added & (t->mask >> 1)]; *at != NULL;) {
        struct table_link *link = *at;
        if ((link->hash & t->mask) != added) {
            at = &link->next;
            continue;
        }
        *at = link->next;
        link->next = t->buckets[added];
        t->buckets[added] = link;
    }
}

static void merge_bucket(struct table *t)
{
    size_t removed = --t->bucket_count;
    struct table_link **end = &t->buckets[removed & (t->mask >> 1)];
    while (*end != NULL)
        end = &(*end)->next;
    *end = t->buckets[removed];
    if (t->bucket_count == (t->mask >> 1) + 1) {
        t->mask >>= 1;
        resize(t, t->bucket_count * 2);
    }
}

static void start_with(struct table *t, size_t bucket_count)
{
    ASSERT(t->buckets == NULL);
    t->buckets = must_zalloc(bucket_count * sizeof *t->buckets);
    t->capacity = t->bucket_count = bucket_count;
    t->mask = bucket_count - 1;
}

void table_spread(struct table *t)
{
    start_with(t, SHRINK_FROM_BUCKETS);
}

void table_insert(struct table *t, struct table_link *link, uint64_t hash)
{
    if (t->buckets == NULL)
        start_with(t, FEWEST_BUCKETS);
    if (++t->count > t->bucket_count)
        split_bucket(t);
    struct table_link **bucket = table_bucket(t, hash);
    *link = (struct table_link){.next = *bucket, .hash = hash};
    *bucket = link;
}

void table_remove(struct table *t, struct table_link *link)
{
    struct table_link **at = table_bucket(t, link->hash);
    while (*at != link) {
        ASSERT(*at != NULL);
        at = &(*at)->next;
    }
    *at = link->next;
    t->count--;
    while (t->bucket_count > SHRINK_FROM_BUCKETS &&
           t->bucket_count > t->count * BUCKETS_PER_ENTRY_TO_SHRINK)
        merge_bucket(t);
}

void table_free(struct table *t)
{
    free(t->buckets);
    *t = (struct table){0};
}

void table_drain(struct table *t, void (*visit)(struct table_link *link))
{
    for (size_t i = 0; i < t->bucket_count; i++) {
        for (struct table_link *link = t->buckets[i], *next; link != NULL; link = next) {
            next = link->next;
            visit(link);
        }
    }
    table_free(t);
}
