/* rate_limiter.h: one rate, applied to each of many keys. A key may use one second's worth at once.
 * Past that, callers are given times to go at, in the order in which they asked.
 *
 * Thread: any. Opening and closing a bucket take a lock; reserving is one atomic operation. */
#pragma once

#include "core/base/slice.h"

struct rate_limiter;
struct rate_bucket;

/* NULL if `per_second` is 0, which is no limit. */
struct rate_limiter *rate_limiter_create(int32_t per_second);
/* Accepts NULL. Every bucket must be closed. */
void rate_limiter_destroy(struct rate_limiter *limiter);
/* Those that are open, and closed ones that are not yet forgotten. */
size_t rate_limiter_bucket_count(struct rate_limiter *limiter);

/* `key` is a seeded hash. A closed bucket is kept until it is full again, so that reconnecting
 * gains nothing. */
struct rate_bucket *rate_bucket_open(struct rate_limiter *limiter, uint64_t key, int64_t now_us);
/* Accepts NULL. */
void rate_bucket_close(struct rate_bucket *bucket);
/* The time at which the caller may go, at least `now_us`. If that is more than `longest_wait_us`
 * away, nothing is reserved. */
int64_t rate_bucket_reserve(struct rate_bucket *bucket, int64_t now_us, int64_t longest_wait_us);
