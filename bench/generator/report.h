/* report.h: the figures of a run, printed for people or as JSON.
 *
 * Thread: the main thread. Memory: keys and labels are not copied. */
#pragma once

#include "bench/generator/histogram.h"
#include "bench/generator/options.h"

enum unit {
    UNIT_COUNT,
    UNIT_PER_SECOND,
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

struct report {
    struct figure figures[24];
    size_t count;
};

void report_add(struct report *report, const char *key, const char *label, enum unit unit,
                double value);
/* Percentiles and the maximum, unless the histogram is empty. */
void report_add_latency(struct report *report, const struct histogram *latency);
void report_print(const struct report *report, const struct options *options, const char *root,
                  bool interrupted);
