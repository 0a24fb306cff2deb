/* histogram.h: durations, kept to within 0.4%. A zeroed histogram is empty and ready.
 *
 * Thread: its owner's. */
#pragma once

#include "core/base/check.h"

enum {
    /* Each power of two is cut into 2^HISTOGRAM_PRECISION_BITS buckets. */
    HISTOGRAM_PRECISION_BITS = 7,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_PRECISION_BITS) << HISTOGRAM_PRECISION_BITS,
};

struct histogram {
    uint64_t count;
    int64_t max_ns;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void histogram_record(struct histogram *h, int64_t duration_ns)
{
    uint64_t value = (uint64_t)GREATER(duration_ns, 0);
    int shift =
        63 - HISTOGRAM_PRECISION_BITS - __builtin_clzll(value | 1U << HISTOGRAM_PRECISION_BITS);
    h->buckets[((size_t)shift << HISTOGRAM_PRECISION_BITS) + (value >> shift)]++;
    h->count++;
    h->max_ns = GREATER(h->max_ns, duration_ns);
}

void histogram_add(struct histogram *to, const struct histogram *from);
/* The least duration that `fraction` of the samples do not exceed; 0 if there are none. */
int64_t histogram_quantile_ns(const struct histogram *h, double fraction);
