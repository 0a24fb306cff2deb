/* results.h: the figures of a run, printed for people or as JSON.
 *
 * Thread: the main thread. Memory: keys and labels are not copied. */
#pragma once

#include "bench/generator/latency.h"
#include "bench/generator/options.h"

enum unit {
    UNIT_COUNT,
    UNIT_PER_SECOND,
    UNIT_SLOW_PER_SECOND, /* with a decimal */
    UNIT_MICROSECONDS,
    UNIT_SECONDS,
    UNIT_BYTES,
};

struct figure {
    const char *key;
    const char *label;
    enum unit unit;
    double value;
};

struct results {
    struct figure figures[24];
    size_t count;
};

void results_add(struct results *results, const char *key, const char *label, enum unit unit,
                 double value);
/* Percentiles and the maximum, unless the histogram is empty. */
void results_add_latency(struct results *results, const struct latency_histogram *latency);
void results_print(const struct results *results, const struct options *options, const char *root,
                   bool interrupted);
