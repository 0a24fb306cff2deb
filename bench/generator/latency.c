#include "bench/generator/latency.h"

#include <math.h>

void latency_merge(struct latency_histogram *to, const struct latency_histogram *from)
{
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        to->buckets[i] += from->buckets[i];
    to->count += from->count;
    to->max_ns = GREATER(to->max_ns, from->max_ns);
}

static int64_t bucket_middle_ns(size_t bucket)
{
    size_t group = bucket >> LATENCY_PRECISION_BITS;
    size_t shift = group > 0 ? group - 1 : 0;
    uint64_t lowest = (uint64_t)(bucket - (shift << LATENCY_PRECISION_BITS)) << shift;
    return (int64_t)(lowest + ((uint64_t)1 << shift) / 2);
}

int64_t latency_quantile_ns(const struct latency_histogram *h, double fraction)
{
    uint64_t rank = (uint64_t)ceil(fraction * (double)h->count);
    uint64_t seen = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        seen += h->buckets[i];
        if (seen >= rank)
            return LESSER(bucket_middle_ns(i), h->max_ns);
    }
    return h->max_ns;
}
