/* runner.h: the threads that drive sessions, and the phases that the main thread sets them.
 *
 * Thread: each driver is one thread that owns every n-th session. The runner_ functions are the
 * main thread's, but for runner_fail, runner_has_failed and runner_is_stopping. Between phases the
 * main thread may read and write whatever the phases' callbacks do. */
#pragma once

#include "bench/generator/latency.h"
#include "bench/generator/tcp_conn.h"
#include "core/wire/protocol.h"

#include <pthread.h>
#include <semaphore.h>

struct session;

enum {
    NS_PER_US = 1000,
    NS_PER_MS = 1000000,
    NS_PER_S = 1000000000,
};

/* A phase ends once no request is in flight, no session is connecting and nothing is awaited. */
struct phase {
    const char *name;
    /* Called once on each session. May be NULL. */
    void (*start)(struct session *session);
    /* Called after `start`, and whenever the session has had replies, opened or closed. May be
     * NULL. */
    void (*advance)(struct session *session);
    /* The phase only sets what the next one awaits. */
    bool ignores_awaited;
};

struct driver {
    CACHE_ALIGNED struct runner *runner;
    size_t index;
    struct loop *loop;
    struct tcp_conn_pool *conns;
    const struct phase *phase; /* NULL between phases */
    struct list unflushed;     /* sessions with bytes to send */
    int64_t now_ns;            /* as of the latest input */
    uint64_t random_state;
    size_t busy;    /* requests in flight and sessions connecting */
    size_t awaited; /* the workload's own count of things yet to happen */

    /* The main thread reads these two at any time. */
    uint64_t received_count; /* replies and events, but not for keeping alive */
    uint64_t completed;      /* timed operations */
    struct latency_histogram latency;

    struct task begin;
    struct task stop;
    struct timer tick;
    bool stopped;
    pthread_t thread;
};

struct runner {
    const struct options *options;
    struct session *sessions;
    size_t session_count;
    struct driver *drivers;
    size_t driver_count;
    /* Without it, any watch event is a failure. */
    void (*on_event)(struct session *session, enum watch_event event, struct slice path);
    /* A lost connection is then opened again, not a failure. */
    bool reconnects;
    bool ignores_interrupt;
    /* How long a phase may receive nothing before the runner fails. */
    int64_t stall_timeout_ms;

    const struct phase *phase;
    size_t unfinished_drivers;
    sem_t finished;
    int64_t last_received_ns;
    uint64_t last_received;
    int64_t progress_due_ns;

    bool recording; /* of latencies */
    bool stopping;
    int failures;
    struct error failure;
};

static inline int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* From here on the first SIGINT, SIGTERM or SIGHUP stops the load, and a second the process. */
void catch_interrupts(void);
bool was_interrupted(void);

/* The sessions start closed. Check runner_has_failed. */
struct runner *runner_create(const struct options *options, size_t session_count);
/* Closes the sessions and ends the threads. */
void runner_finish(struct runner *runner);
void runner_free(struct runner *runner);

/* Opens every session. Like runner_run, false if the runner has failed or was interrupted. */
bool runner_connect(struct runner *runner);
bool runner_run(struct runner *runner, const struct phase *phase);
/* runner_run in two steps: runner_wait says whether the phase has ended by the deadline. */
void runner_begin(struct runner *runner, const struct phase *phase);
bool runner_wait(struct runner *runner, int64_t deadline_ns);

uint64_t runner_completed(const struct runner *runner);
/* A line on standard error, unless the run is quiet. */
PRINTF_LIKE(2) void runner_say(struct runner *runner, const char *format, ...);

/* Keeps the first failure and ends the phase. */
PRINTF_LIKE(2) void runner_fail(struct runner *runner, const char *format, ...);

static inline bool runner_has_failed(const struct runner *runner)
{
    return LOAD_RELAXED(runner->failures) > 0;
}

/* Whether callbacks should start nothing new. */
static inline bool runner_is_stopping(const struct runner *runner)
{
    return LOAD_RELAXED(runner->stopping);
}

static inline bool runner_may_go_on(const struct runner *runner)
{
    return !runner_has_failed(runner) && (runner->ignores_interrupt || !was_interrupted());
}

/* Counts an operation that began at `since_ns` and ended with the latest input. */
static inline void driver_complete(struct driver *driver, int64_t since_ns)
{
    STORE_RELAXED(driver->completed, driver->completed + 1);
    if (LOAD_RELAXED(driver->runner->recording))
        latency_record(&driver->latency, driver->now_ns - since_ns);
}

/* Below `limit`, which fits 32 bits. */
static inline uint64_t driver_random(struct driver *driver, uint64_t limit)
{
    driver->random_state = driver->random_state * 6364136223846793005U + 1442695040888963407U;
    return (driver->random_state >> 32) * limit >> 32;
}
