#include "bench/generator/results.h"

#include "bench/generator/nodes.h"
#include "bench/generator/runner.h"

#include <jansson.h>
#include <stdio.h>

void results_add(struct results *results, const char *key, const char *label, enum unit unit,
                 double value)
{
    ASSERT(results->count < ARRAY_COUNT(results->figures));
    results->figures[results->count++] = (struct figure){key, label, unit, value};
}

void results_add_latency(struct results *results, const struct latency_histogram *latency)
{
    static const struct {
        const char *key;
        const char *label;
        double fraction;
    } quantiles[] = {{"p50_us", "p50", 0.5},
                     {"p90_us", "p90", 0.9},
                     {"p99_us", "p99", 0.99},
                     {"p999_us", "p99.9", 0.999}};
    if (latency->count == 0)
        return;
    for (size_t i = 0; i < ARRAY_COUNT(quantiles); i++)
        results_add(results, quantiles[i].key, quantiles[i].label, UNIT_MICROSECONDS,
                    (double)latency_quantile_ns(latency, quantiles[i].fraction) / NS_PER_US);
    results_add(results, "max_us", "maximum", UNIT_MICROSECONDS,
                (double)latency->max_ns / NS_PER_US);
}

static void print_figure(const struct figure *figure)
{
    static const struct {
        int decimals;
        const char *suffix;
    } units[] = {[UNIT_COUNT] = {0, ""},
                 [UNIT_PER_SECOND] = {0, " /s"},
                 [UNIT_SLOW_PER_SECOND] = {1, " /s"},
                 [UNIT_MICROSECONDS] = {2, " us"},
                 [UNIT_SECONDS] = {3, " s"},
                 [UNIT_BYTES] = {0, " B"}};
    if (figure->unit == UNIT_MICROSECONDS && figure->value >= 1000)
        printf("  %-32s %12.2f ms\n", figure->label, figure->value / 1000);
    else
        printf("  %-32s %12.*f%s\n", figure->label, units[figure->unit].decimals, figure->value,
               units[figure->unit].suffix);
}

static void print_json(const struct results *results, const struct options *options,
                       const char *root, bool interrupted)
{
    json_t *result = json_pack(
        "{ss ss sI sI sI sI sI sb sb}", "workload", options->workload->name, "root", root,
        "connections", (json_int_t)options->connections, "pipeline", (json_int_t)options->pipeline,
        "threads", (json_int_t)options->threads, "value_bytes", (json_int_t)nodes_value_bytes(),
        "rate", (json_int_t)options->rate, "tls", options->tls != NULL, "interrupted", interrupted);
    for (const struct figure *f = results->figures; f < results->figures + results->count; f++)
        json_object_set_new(result, f->key,
                            f->unit == UNIT_COUNT ? json_integer((json_int_t)f->value)
                                                  : json_real(f->value));
    json_dumpf(result, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(result);
}

void results_print(const struct results *results, const struct options *options, const char *root,
                   bool interrupted)
{
    if (options->json) {
        print_json(results, options, root, interrupted);
        return;
    }
    printf("%s: %ld x %ld, %zu-byte values", options->workload->name, options->connections,
           options->pipeline, nodes_value_bytes());
    if (options->rate > 0)
        printf(", %ld a second offered", options->rate);
    printf("%s%s\n", options->tls != NULL ? ", TLS" : "", interrupted ? ", interrupted" : "");
    for (size_t i = 0; i < results->count; i++)
        print_figure(&results->figures[i]);
}
