#include "core/base/histogram.h"

enum {
    STEP_BITS = 2,
    STEPS = 1 << STEP_BITS
};

void summary_merge(struct summary *s, const struct summary *other)
{
    if (other->count == 0)
        return;
    s->least = s->count == 0 ? other->least : LESSER(s->least, other->least);
    s->most = GREATER(s->most, other->most);
    s->count += other->count;
    s->sum += other->sum;
}

void summary_add(struct summary *s, int64_t value, int64_t times)
{
    summary_merge(s, &(struct summary){times, value * times, value, value, value});
    s->last = value;
}

static int bucket_of(int64_t value)
{
    if (value < STEPS)
        return (int)GREATER(value, 0);
    int shift = 63 - __builtin_clzll((uint64_t)value) - STEP_BITS;
    return LESSER(shift * STEPS + (int)(value >> shift), HISTOGRAM_BUCKETS - 1);
}

static int64_t top_of(int bucket)
{
    if (bucket < STEPS)
        return bucket;
    return ((int64_t)(STEPS + bucket % STEPS + 1) << (bucket / STEPS - 1)) - 1;
}

void histogram_add(struct histogram *h, int64_t value, int64_t times)
{
    summary_add(&h->summary, value, times);
    h->buckets[bucket_of(value)] += times;
}

void histogram_merge(struct histogram *h, const struct histogram *other)
{
    summary_merge(&h->summary, &other->summary);
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        h->buckets[i] += other->buckets[i];
}

int64_t histogram_quantile(const struct histogram *h, double fraction)
{
    int64_t seen = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        seen += h->buckets[i];
        if (seen > 0 && (double)seen >= fraction * (double)h->summary.count)
            return LESSER(top_of(i), h->summary.most);
    }
    return h->summary.most;
}
