/* metric_forms.c: the metrics as mntr and as Prometheus show them. */
#include "io/operate/status/metrics.h"

#include "core/settings/settings.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    WINDOW_TURN_MS = 5 * 60 * 1000
};

struct number_text {
    char text[40];
};

static struct number_text number_text(double value, bool with_point)
{
    struct number_text number;
    if (value == floor(value))
        (void)snprintf(number.text, sizeof number.text, with_point ? "%.1f" : "%.0f", value);
    else
        (void)snprintf(number.text, sizeof number.text, "%.15g", round(value * 1e4) / 1e4);
    return number;
}

struct flattening {
    flat_visitor *visit;
    void *context;
    struct buffer name;
};

/* With no labels in this form, a label's value becomes part of the name. */
static void flat_number(struct flattening *f, const char *prefix, const struct metric *metric,
                        struct number_text value)
{
    f->name.size = 0;
    buffer_printf(&f->name, "%s", prefix);
    for (size_t i = 0; i < metric->label_value.size; i++) {
        uint8_t byte = metric->label_value.data[i];
        *buffer_extend(&f->name, 1) = byte <= ' ' ? '_' : byte;
    }
    buffer_printf(&f->name, "%s%s", metric->label != NULL ? "_" : "", metric->name);
    f->visit(f->context, (const char *)f->name.data, value.text, true);
}

/* Readers of mntr take all of a summary but its mean for whole numbers. */
static void flat_whole(struct flattening *f, const char *prefix, const struct metric *metric,
                       int64_t raw)
{
    int64_t units = raw / metric->per_unit;
    flat_number(f, prefix, metric, number_text((double)units, false));
}

static void flatten(void *context, const struct metric *metric)
{
    static const struct {
        const char *prefix;
        double fraction;
    } quantiles[] = {{"p50_", 0.5}, {"p95_", 0.95}, {"p99_", 0.99}, {"p999_", 0.999}};
    struct flattening *f = context;
    if (metric->kind != METRIC_SUMMARY) {
        bool is_mean = strncmp(metric->name, "avg_", 4) == 0;
        flat_number(f, "", metric, number_text(metric->value, is_mean));
        return;
    }
    const struct summary *s = &metric->summary;
    double mean = (double)s->sum / (double)GREATER(s->count, 1) / (double)metric->per_unit;
    flat_number(f, "avg_", metric, number_text(mean, true));
    flat_whole(f, "min_", metric, s->least);
    flat_whole(f, "max_", metric, s->most);
    flat_number(f, "cnt_", metric, number_text((double)s->count, false));
    flat_whole(f, "sum_", metric, s->sum);
    for (size_t i = 0; metric->histogram != NULL && i < ARRAY_COUNT(quantiles); i++) {
        flat_whole(f, quantiles[i].prefix, metric,
                   histogram_quantile(metric->histogram, quantiles[i].fraction));
    }
}

static void flat_extra(const struct flattening *f, const char *name, int64_t value)
{
    f->visit(f->context, name, number_text((double)value, false).text, true);
}

void metrics_each_flat(const struct server_stats *stats, flat_visitor *visit, void *context)
{
    const struct consensus_status *c = &stats->consensus;
    visit(context, "version", full_version, false);
    visit(context, "server_state", mode_name(c->serving), false);
    if (!stats->settings->standalone) {
        char *state = c->phase == ZAB_ELECTION
                          ? must_strdup(role_name(c->role))
                          : must_format("%s - %s", role_name(c->role), phase_name(c->phase));
        visit(context, "peer_state", state, false);
        free(state);
    }
    struct flattening flattening = {visit, context, {0}};
    if (c->serving == SERVING_OBSERVER)
        flat_extra(&flattening, "observer_master_id", c->master_id);
    /* For the doctor. */
    flat_extra(&flattening, "paddock_process_uptime_ms", stats->uptime_ms);
    flat_extra(&flattening, "paddock_purge_interval_hours",
               settings_purge_interval_hours(stats->settings));
    metrics_each(stats, flatten, &flattening);
    buffer_free(&flattening.name);
}

struct exposition {
    struct buffer *out;
    const char *family; /* the last that was announced */
    struct quantile_window *window;
    bool window_turns;
    size_t histograms_seen;
};

static void put_label_value(struct buffer *out, struct slice value)
{
    for (size_t i = 0; i < value.size; i++) {
        uint8_t byte = value.data[i];
        if (byte == '"' || byte == '\\' || byte == '\n')
            *buffer_extend(out, 1) = '\\';
        *buffer_extend(out, 1) = byte == '\n' ? 'n' : byte;
    }
}

static void put_sample(struct buffer *out, const struct metric *metric, const char *suffix,
                       double value)
{
    buffer_printf(out, "%s%s", metric->name, suffix);
    if (metric->label != NULL) {
        buffer_printf(out, "{%s=\"", metric->label);
        put_label_value(out, metric->label_value);
        buffer_printf(out, "\"}");
    }
    buffer_printf(out, " %s\n", number_text(value, false).text);
}

static void put_quantiles(struct exposition *e, const struct metric *metric)
{
    static const double fractions[] = {0.5, 0.9, 0.99};
    size_t slot = e->histograms_seen++;
    ASSERT(slot < MOST_HISTOGRAMS);
    if (e->window_turns) {
        e->window->older[slot] = e->window->newer[slot];
        e->window->newer[slot] = *metric->histogram;
    }
    struct histogram recent = histogram_since(metric->histogram, &e->window->older[slot]);
    for (size_t i = 0; i < ARRAY_COUNT(fractions); i++) {
        double value = (double)histogram_quantile(&recent, fractions[i]) / (double)metric->per_unit;
        buffer_printf(e->out, "%s{quantile=\"%g\"} %s\n", metric->name, fractions[i],
                      recent.summary.count > 0 ? number_text(value, false).text : "NaN");
    }
}

static void expose(void *context, const struct metric *metric)
{
    static const char *const types[] = {
        [METRIC_GAUGE] = "gauge", [METRIC_COUNTER] = "counter", [METRIC_SUMMARY] = "summary"};
    struct exposition *e = context;
    if (strcmp(e->family, metric->name) != 0) {
        e->family = metric->name;
        buffer_printf(e->out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
                      metric->name, types[metric->kind]);
    }
    if (metric->kind != METRIC_SUMMARY) {
        put_sample(e->out, metric, "", metric->value);
        return;
    }
    if (metric->histogram != NULL)
        put_quantiles(e, metric);
    put_sample(e->out, metric, "_count", (double)metric->summary.count);
    put_sample(e->out, metric, "_sum", (double)metric->summary.sum / (double)metric->per_unit);
}

void metrics_put_prometheus(const struct server_stats *stats, struct quantile_window *window,
                            struct buffer *out)
{
    bool turns = stats->uptime_ms - window->turned_ms >= WINDOW_TURN_MS;
    if (turns)
        window->turned_ms = stats->uptime_ms;
    metrics_each(stats, expose, &(struct exposition){out, "", window, turns, 0});
    buffer_printf(out, "# HELP paddock_build_info The version, as a label.\n"
                       "# TYPE paddock_build_info gauge\n"
                       "paddock_build_info{version=\"" PADDOCK_VERSION "\"} 1\n");
}
