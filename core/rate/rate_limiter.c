/* The generic cell rate algorithm: a bucket is the one time at which it will be full again. */
#include "core/rate/rate_limiter.h"

#include "core/base/list.h"
#include "core/base/memory.h"
#include "core/base/table.h"

#include <pthread.h>

enum {
    NS_PER_US = 1000,
    NS_PER_SECOND = 1000 * 1000 * 1000,
    FORGOTTEN_PER_OPEN = 4,
};

struct rate_limiter {
    int64_t interval_ns;
    pthread_mutex_t lock;
    struct table buckets;
    struct list closed; /* oldest first */
};

struct rate_bucket {
    struct rate_limiter *limiter;
    int64_t full_at_ns; /* atomic */
    size_t references;
    struct table_link by_key;
    struct list in_closed;
};

struct rate_limiter *rate_limiter_create(int32_t per_second)
{
    if (per_second == 0)
        return NULL;
    struct rate_limiter *limiter = must_zalloc(sizeof *limiter);
    limiter->interval_ns = NS_PER_SECOND / per_second;
    pthread_mutex_init(&limiter->lock, NULL);
    list_init(&limiter->closed);
    return limiter;
}

static void forget_closed(struct rate_limiter *limiter, int64_t now_ns, size_t most)
{
    LIST_EACH (link, &limiter->closed) {
        struct rate_bucket *bucket = CONTAINER_OF(link, struct rate_bucket, in_closed);
        if (most-- == 0 || LOAD_RELAXED(bucket->full_at_ns) > now_ns)
            break;
        list_remove(link);
        table_remove(&limiter->buckets, &bucket->by_key);
        free(bucket);
    }
}

void rate_limiter_destroy(struct rate_limiter *limiter)
{
    if (limiter == NULL)
        return;
    forget_closed(limiter, INT64_MAX, SIZE_MAX);
    ASSERT(limiter->buckets.count == 0);
    table_free(&limiter->buckets);
    pthread_mutex_destroy(&limiter->lock);
    free(limiter);
}

size_t rate_limiter_bucket_count(struct rate_limiter *limiter)
{
    pthread_mutex_lock(&limiter->lock);
    size_t count = limiter->buckets.count;
    pthread_mutex_unlock(&limiter->lock);
    return count;
}

struct rate_bucket *rate_bucket_open(struct rate_limiter *limiter, uint64_t key, int64_t now_us)
{
    pthread_mutex_lock(&limiter->lock);
    forget_closed(limiter, now_us * NS_PER_US, FORGOTTEN_PER_OPEN);
    struct table_link *link = table_find(&limiter->buckets, key);
    struct rate_bucket *bucket =
        link != NULL ? CONTAINER_OF(link, struct rate_bucket, by_key) : must_zalloc(sizeof *bucket);
    if (link == NULL) {
        bucket->limiter = limiter;
        table_insert(&limiter->buckets, &bucket->by_key, key);
    }
    list_remove(&bucket->in_closed);
    bucket->references++;
    pthread_mutex_unlock(&limiter->lock);
    return bucket;
}

void rate_bucket_close(struct rate_bucket *bucket)
{
    if (bucket == NULL)
        return;
    struct rate_limiter *limiter = bucket->limiter;
    pthread_mutex_lock(&limiter->lock);
    if (--bucket->references == 0)
        list_append(&limiter->closed, &bucket->in_closed);
    pthread_mutex_unlock(&limiter->lock);
}

int64_t rate_bucket_reserve(struct rate_bucket *bucket, int64_t now_us, int64_t longest_wait_us)
{
    int64_t full_at_ns = LOAD_RELAXED(bucket->full_at_ns);
    for (;;) {
        int64_t next_ns = GREATER(full_at_ns, now_us * NS_PER_US) + bucket->limiter->interval_ns;
        int64_t due_us = GREATER((next_ns - NS_PER_SECOND) / NS_PER_US, now_us);
        if (due_us - now_us > longest_wait_us ||
            __atomic_compare_exchange_n(&bucket->full_at_ns, &full_at_ns, next_ns, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return due_us;
    }
}
