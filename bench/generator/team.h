/* team.h: the threads that drive sessions, and the phases that the main thread sets them.
 *
 * Thread: each driver is one thread that owns every n-th session. The team_ functions are the
 * main thread's, but for team_fail, team_has_failed and team_is_stopping. Between phases the main
 * thread may read and write whatever the phases' callbacks do. */
#pragma once

#include "bench/generator/histogram.h"
#include "bench/generator/link.h"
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
    CACHE_ALIGNED struct team *team;
    size_t index;
    struct loop *loop;
    struct link_pool *links;
    const struct phase *phase; /* NULL between phases */
    struct list unflushed;     /* sessions with bytes to send */
    int64_t now_ns;            /* as of the latest input */
    uint64_t random_state;
    size_t busy;    /* requests in flight and sessions connecting */
    size_t awaited; /* the workload's own count of things yet to happen */

    /* The main thread reads these two at any time. */
    uint64_t heard;     /* replies and events, but not for keeping alive */
    uint64_t completed; /* timed operations */
    struct histogram latency;

    struct task begin;
    struct task stop;
    struct timer tick;
    bool stopped;
    pthread_t thread;
};

struct team {
    const struct options *options;
    struct session *sessions;
    size_t session_count;
    struct driver *drivers;
    size_t driver_count;
    /* Without it, any watch event is a failure. */
    void (*on_event)(struct session *session, enum watch_event event, struct slice path);
    /* A lost connection is then dialled again, not a failure. */
    bool reconnects;
    bool ignores_interrupt;
    /* How long a phase may hear nothing before the team fails. */
    int64_t patience_ms;

    const struct phase *phase;
    size_t unfinished_drivers;
    sem_t finished;
    int64_t last_heard_ns;
    uint64_t last_heard;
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

/* The sessions start closed. Check team_has_failed. */
struct team *team_create(const struct options *options, size_t session_count);
/* Closes the sessions and ends the threads. */
void team_finish(struct team *team);
void team_free(struct team *team);

/* Opens every session. Like team_run, false if the team has failed or was interrupted. */
bool team_connect(struct team *team);
bool team_run(struct team *team, const struct phase *phase);
/* team_run in two steps: team_wait says whether the phase has ended by the deadline. */
void team_begin(struct team *team, const struct phase *phase);
bool team_wait(struct team *team, int64_t deadline_ns);

uint64_t team_completed(const struct team *team);
/* A line on standard error, unless the run is quiet. */
PRINTF_LIKE(2) void team_say(struct team *team, const char *format, ...);

/* Keeps the first failure and ends the phase. */
PRINTF_LIKE(2) void team_fail(struct team *team, const char *format, ...);

static inline bool team_has_failed(const struct team *team)
{
    return LOAD_RELAXED(team->failures) > 0;
}

/* Whether callbacks should start nothing new. */
static inline bool team_is_stopping(const struct team *team)
{
    return LOAD_RELAXED(team->stopping);
}

static inline bool team_may_go_on(const struct team *team)
{
    return !team_has_failed(team) && (team->ignores_interrupt || !was_interrupted());
}

/* Counts an operation that began at `since_ns` and ended with the latest input. */
static inline void driver_complete(struct driver *driver, int64_t since_ns)
{
    STORE_RELAXED(driver->completed, driver->completed + 1);
    if (LOAD_RELAXED(driver->team->recording))
        histogram_record(&driver->latency, driver->now_ns - since_ns);
}

/* Below `limit`, which fits 32 bits. */
static inline uint64_t driver_random(struct driver *driver, uint64_t limit)
{
    driver->random_state = driver->random_state * 6364136223846793005U + 1442695040888963407U;
    return (driver->random_state >> 32) * limit >> 32;
}
