/* measure.h: the ways to time a workload. Each adds its figures to the run's results.
 *
 * Thread: the main thread, which calls back on the drivers' threads. */
#pragma once

#include "bench/generator/run.h"

/* Sends one request, timed from `since_ns`. */
typedef void request_source(struct session *session, int64_t since_ns);

/* Keeps each session's pipeline full, or with --rate sends on a schedule, for the warm-up and
 * then the duration. */
void measure_requests(struct run *run, request_source *send);
/* Likewise for a phase that times its own operations and runs until the runner is stopping. */
void measure_phase(struct run *run, const struct phase *phase);
/* Times run_for_each from end to end, with no warm-up. */
bool measure_each(struct run *run, const char *name, uint64_t count,
                  void (*send)(struct session *session, uint64_t number));
/* Repeats `round`, which returns its own time, or a negative one to stop. */
void measure_rounds(struct run *run, int64_t (*round)(struct run *run));

/* The counters at one moment. */
struct mark {
    int64_t at_ns;
    uint64_t completed;
    int64_t own_cpu_ns;
    int64_t server_cpu_ns;
    int64_t server_main_cpu_ns;
};

struct mark mark_now(const struct run *run);
void report_cpu(struct run *run, struct mark from, struct mark to, uint64_t operations);

/* Discards what standard input has, waiting up to `wait_ms` for it. */
bool input_has_ended(int wait_ms);
