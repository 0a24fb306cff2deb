/* metrics.h: the one list of metrics, and its two forms: flat for mntr, and Prometheus text.
 *
 * Thread: any. The stats must include the host figures. */
#pragma once

#include "io/operate/status/stats.h"

enum metric_kind {
    METRIC_GAUGE,
    METRIC_COUNTER,
    METRIC_SUMMARY,
};

/* The members of a labelled family come one after another. */
struct metric {
    enum metric_kind kind;
    const char *name;
    const char *help;
    const char *label; /* or NULL */
    struct slice label_value;
    double value; /* unless it is a summary */
    struct summary summary;
    const struct histogram *histogram; /* NULL for a summary with no quantiles */
    int64_t per_unit;                  /* a summary's raw values in one of its units */
};

typedef void metric_visitor(void *context, const struct metric *metric);
void metrics_each(const struct server_stats *stats, metric_visitor *visit, void *context);

/* `value` is a number in text unless `is_number` is false. Names have no zk_ in front. */
typedef void flat_visitor(void *context, const char *name, const char *value, bool is_number);
void metrics_each_flat(const struct server_stats *stats, flat_visitor *visit, void *context);

enum {
    MOST_HISTOGRAMS = 3
};

/* Makes scraped quantiles cover the last five to ten minutes. Start with it zeroed. */
struct quantile_window {
    int64_t turned_ms; /* the uptime at which `newer` was taken */
    struct histogram older[MOST_HISTOGRAMS];
    struct histogram newer[MOST_HISTOGRAMS];
};

void metrics_put_prometheus(const struct server_stats *stats, struct quantile_window *window,
                            struct buffer *out);
