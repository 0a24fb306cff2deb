/* latency.h: durations, kept to within 0.4%. A zeroed histogram is empty and ready.
 *
 * Thread: its owner's. */
#pragma once

#include "core/base/check.h"

enum {
    /* Each power of two is cut into 2^LATENCY_PRECISION_BITS buckets. */
    LATENCY_PRECISION_BITS = 7,
    LATENCY_BUCKETS = (64 - LATENCY_PRECISION_BITS) << LATENCY_PRECISION_BITS,
};

struct latency_histogram {
    uint64_t count;
    int64_t max_ns;
    uint64_t buckets[LATENCY_BUCKETS];
};

static inline void latency_record(struct latency_histogram *h, int64_t duration_ns)
{
    uint64_t value = (uint64_t)GREATER(duration_ns, 0);
    int shift = 63 - LATENCY_PRECISION_BITS - __builtin_clzll(value | 1U << LATENCY_PRECISION_BITS);
    h->buckets[((size_t)shift << LATENCY_PRECISION_BITS) + (value >> shift)]++;
    h->count++;
    h->max_ns = GREATER(h->max_ns, duration_ns);
}

void latency_merge(struct latency_histogram *to, const struct latency_histogram *from);
/* The least duration that `fraction` of the samples do not exceed; 0 if there are none. */
int64_t latency_quantile_ns(const struct latency_histogram *h, double fraction);
