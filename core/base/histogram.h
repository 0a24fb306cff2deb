/* histogram.h: counts values in buckets a quarter of a power of two wide. A zeroed one is empty. */
#pragma once

#include "core/base/check.h"

enum {
    HISTOGRAM_BUCKETS = 160
};

/* With a count of 0 the rest are 0. */
struct summary {
    int64_t count;
    int64_t sum;
    int64_t least;
    int64_t most;
    int64_t last; /* of those added, and not merged */
};

struct histogram {
    struct summary summary;
    int64_t buckets[HISTOGRAM_BUCKETS];
};

void summary_add(struct summary *s, int64_t value, int64_t times);
void summary_merge(struct summary *s, const struct summary *other);
void histogram_add(struct histogram *h, int64_t value, int64_t times);
void histogram_merge(struct histogram *h, const struct histogram *other);
/* The top of the bucket that holds this fraction of the values, and no more than the largest. */
int64_t histogram_quantile(const struct histogram *h, double fraction);
