#include "bench/generator/measure.h"

#include "bench/generator/pacer.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    HOLD_POLL_MS = 20
};

/* Of all the process's threads; 0 if it is gone. Process 0 is this one. */
static int64_t cpu_ns(int64_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return used.tv_sec * NS_PER_S + used.tv_nsec;
}

/* 0 if unknown. A thread's CPU clock can be read only within its own process. */
static int64_t main_thread_cpu_ns(int64_t pid)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/%ld/schedstat", pid);
    FILE *file = fopen(text, "re");
    if (file == NULL)
        return 0;
    int64_t used_ns = fgets(text, sizeof text, file) != NULL ? strtoll(text, NULL, 10) : 0;
    fclose(file);
    return used_ns;
}

struct mark mark_now(const struct run *run)
{
    int64_t pid = run->options->server_pid;
    return (struct mark){now_ns(), runner_completed(run->runner), cpu_ns(0), pid ? cpu_ns(pid) : 0,
                         pid ? main_thread_cpu_ns(pid) : 0};
}

static double per_second(struct mark from, struct mark to)
{
    return (double)(to.completed - from.completed) * NS_PER_S / (double)(to.at_ns - from.at_ns);
}

void report_cpu(struct run *run, struct mark from, struct mark to, uint64_t operations)
{
    double divisor = (double)operations * NS_PER_US;
    if (operations == 0)
        return;
    results_add(&run->results, "generator_cpu_us", "generator CPU per operation", UNIT_MICROSECONDS,
                (double)(to.own_cpu_ns - from.own_cpu_ns) / divisor);
    if (to.server_cpu_ns > 0)
        results_add(&run->results, "server_cpu_us", "server CPU per operation", UNIT_MICROSECONDS,
                    (double)(to.server_cpu_ns - from.server_cpu_ns) / divisor);
    if (to.server_main_cpu_ns > 0)
        results_add(&run->results, "server_main_cpu_us", "of that, on its main thread",
                    UNIT_MICROSECONDS,
                    (double)(to.server_main_cpu_ns - from.server_main_cpu_ns) / divisor);
}

static void report_window(struct run *run, struct mark from, struct mark to)
{
    struct results *results = &run->results;
    uint64_t operations = to.completed - from.completed;
    results_add(results, "operations", "operations", UNIT_COUNT, (double)operations);
    results_add(results, "seconds", "time", UNIT_SECONDS,
                (double)(to.at_ns - from.at_ns) / NS_PER_S);
    results_add(results, "per_second", "throughput", UNIT_PER_SECOND, per_second(from, to));
    struct latency_histogram *latency = must_zalloc(sizeof *latency);
    for (size_t i = 0; i < run->runner->driver_count; i++)
        latency_merge(latency, &run->runner->drivers[i].latency);
    results_add_latency(results, latency);
    free(latency);
    report_cpu(run, from, to, operations);
}

bool input_has_ended(int wait_ms)
{
    char discarded[256];
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&input, 1, wait_ms) > 0 && read(STDIN_FILENO, discarded, sizeof discarded) <= 0;
}

/* Lets the phase run for a time, or while standard input lasts, with a line each second. */
static void let_run(struct run *run, const char *stage, double seconds, bool holds)
{
    struct runner *runner = run->runner;
    struct mark line = mark_now(run);
    int64_t start_ns = line.at_ns;
    int64_t end_ns = holds ? INT64_MAX : start_ns + (int64_t)(seconds * NS_PER_S);
    while (runner_may_go_on(runner) && now_ns() < end_ns && !(holds && input_has_ended(0))) {
        int64_t line_due_ns = line.at_ns + NS_PER_S;
        int64_t wake_ns = holds ? now_ns() + (int64_t)HOLD_POLL_MS * NS_PER_MS : end_ns;
        if (runner_wait(runner, LESSER(wake_ns, line_due_ns)))
            return;
        if (now_ns() < line_due_ns)
            continue;
        struct mark mark = mark_now(run);
        runner_say(runner, "%s %4.0f s %12.0f /s", stage,
                   (double)(mark.at_ns - start_ns) / NS_PER_S, per_second(line, mark));
        line = mark;
    }
}

void measure_phase(struct run *run, const struct phase *phase)
{
    struct runner *runner = run->runner;
    const struct options *options = run->options;
    if (!runner_may_go_on(runner))
        return;
    runner_begin(runner, phase);
    let_run(run, "warm-up", options->warmup_s, false);
    bool has_begun = runner_may_go_on(runner);
    STORE_RELAXED(runner->recording, has_begun);
    struct mark from = mark_now(run);
    if (options->hold && has_begun)
        fputs("holding\n", stderr);
    let_run(run, "measuring", options->duration_s, options->hold);
    /* A window in which nothing finished would give no figures. */
    while (runner_may_go_on(runner) && runner_completed(runner) == from.completed &&
           !runner_wait(runner, now_ns() + NS_PER_MS))
        continue;
    struct mark to = mark_now(run);
    /* Requests still in flight count for latency, or a stall at the end would go unseen. */
    STORE_RELAXED(runner->stopping, true);
    runner_wait(runner, INT64_MAX);
    STORE_RELAXED(runner->recording, false);
    if (has_begun)
        report_window(run, from, to);
}

static request_source *source;

static void fill_pipeline(struct session *session)
{
    int64_t depth = session->driver->runner->options->pipeline;
    while (session_has_room(session, depth))
        source(session, session->driver->now_ns);
}

void measure_requests(struct run *run, request_source *send)
{
    static const struct phase closed_loop = {.name = "sending requests", .advance = fill_pipeline};
    if (run->options->rate == 0) {
        source = send;
        measure_phase(run, &closed_loop);
        return;
    }
    measure_phase(run, pacer_prepare(run, send));
    results_add(&run->results, "unsent", "due but never sent", UNIT_COUNT,
                (double)pacer_unsent(run->runner));
}

bool measure_each(struct run *run, const char *name, uint64_t count,
                  void (*send)(struct session *session, uint64_t number))
{
    STORE_RELAXED(run->runner->recording, true);
    struct mark from = mark_now(run);
    bool may_go_on = run_for_each(run, name, count, run->options->pipeline, send);
    report_window(run, from, mark_now(run));
    STORE_RELAXED(run->runner->recording, false);
    return may_go_on;
}

static bool wants_round(const struct options *options, uint64_t done, int64_t elapsed_ns)
{
    if (done == 0)
        return true;
    if (options->hold)
        return !input_has_ended(0);
    if (options->rounds > 0)
        return done < (uint64_t)options->rounds;
    return (double)elapsed_ns < options->duration_s * NS_PER_S;
}

static bool timed_round(struct run *run, const char *stage, int64_t (*round)(struct run *run),
                        struct latency_histogram *times)
{
    int64_t took_ns = round(run);
    if (took_ns < 0)
        return false;
    if (times != NULL)
        latency_record(times, took_ns);
    if (now_ns() >= run->runner->progress_due_ns)
        runner_say(run->runner, "%s: a round took %.2f ms", stage, (double)took_ns / NS_PER_MS);
    return true;
}

void measure_rounds(struct run *run, int64_t (*round)(struct run *run))
{
    int64_t warm_ns = now_ns() + (int64_t)(run->options->warmup_s * NS_PER_S);
    while (now_ns() < warm_ns)
        if (!timed_round(run, "warm-up", round, NULL))
            return;
    if (run->options->hold)
        fputs("holding\n", stderr);
    struct latency_histogram *times = must_zalloc(sizeof *times);
    struct mark from = mark_now(run);
    while (wants_round(run->options, times->count, now_ns() - from.at_ns) &&
           timed_round(run, "measuring", round, times))
        continue;
    results_add(&run->results, "rounds", "rounds", UNIT_COUNT, (double)times->count);
    results_add_latency(&run->results, times);
    report_cpu(run, from, mark_now(run), times->count);
    free(times);
}
