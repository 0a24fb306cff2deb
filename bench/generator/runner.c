#include "bench/generator/runner.h"

#include "bench/generator/session.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    SUBMISSION_ENTRIES = 4096,
    TICK_MS = 200,
    WAIT_SLICE_MS = 50,
    MIN_STALL_TIMEOUT_MS = 60000,
    /* After a failure the server may never answer a close. */
    STALL_TIMEOUT_AFTER_FAILURE_MS = 5000,
    /* By each driver. ZooKeeper's default listen backlog is 50. */
    CONNECTING_AT_ONCE = 32,
    REPLY_OVERHEAD_BYTES = 100,
    /* A list of 150 children. */
    MIN_BURST_BYTES = 4096,
};

static int interrupted;

static void on_signal(int number)
{
    (void)number;
    STORE_RELAXED(interrupted, 1);
}

void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}

bool was_interrupted(void)
{
    return LOAD_RELAXED(interrupted) != 0;
}

static void each_session(struct driver *driver, void (*visit)(struct session *session))
{
    struct runner *runner = driver->runner;
    for (size_t i = driver->index; visit != NULL && i < runner->session_count;
         i += runner->driver_count)
        visit(&runner->sessions[i]);
}

static void close_if_open(struct session *session)
{
    if (session->state == SESSION_OPEN)
        session_close(session);
    else if (session->state == SESSION_CONNECTING)
        session_drop(session);
}

static const struct phase closing = {"closing sessions", close_if_open, NULL, true};

static void on_begin(struct task *task)
{
    struct driver *driver = CONTAINER_OF(task, struct driver, begin);
    driver->phase = driver->runner->phase;
    driver->now_ns = now_ns();
    each_session(driver, driver->phase->start);
    each_session(driver, driver->phase->advance);
}

static void on_stop(struct task *task)
{
    CONTAINER_OF(task, struct driver, stop)->stopped = true;
}

static void on_tick(struct timer *timer)
{
    struct driver *driver = CONTAINER_OF(timer, struct driver, tick);
    driver->now_ns = now_ns();
    each_session(driver, session_tick);
    loop_set_timer(driver->loop, timer, loop_now_ms(driver->loop) + TICK_MS);
}

static bool phase_is_over(const struct driver *driver)
{
    const struct runner *runner = driver->runner;
    if (runner_has_failed(runner) && (driver->phase != &closing || runner_is_stopping(runner)))
        return true;
    return driver->busy == 0 && (driver->awaited == 0 || driver->phase->ignores_awaited);
}

static void *drive(void *context)
{
    struct driver *driver = context;
    loop_attach(driver->loop);
    loop_set_timer(driver->loop, &driver->tick, loop_now_ms(driver->loop) + TICK_MS);
    while (!driver->stopped) {
        loop_turn(driver->loop, tcp_conn_pool_has_bulk, driver->conns);
        tcp_conn_pool_read_bulk(driver->conns);
        for (struct list *entry; (entry = list_take_first(&driver->unflushed)) != NULL;)
            session_flush(CONTAINER_OF(entry, struct session, unflushed));
        if (driver->phase != NULL && phase_is_over(driver)) {
            driver->phase = NULL;
            sem_post(&driver->runner->finished);
        }
    }
    return NULL;
}

static bool start_driver(struct runner *runner, struct driver *driver, size_t conns)
{
    const struct options *options = runner->options;
    size_t burst_bytes = options->pipeline * (options->value_bytes + REPLY_OVERHEAD_BYTES);
    struct error error;
    driver->loop = loop_create(SUBMISSION_ENTRIES, &error);
    if (driver->loop == NULL)
        goto fail;
    driver->conns = tcp_conn_pool_create(driver->loop, &session_tcp_conn_events, conns,
                                         GREATER(burst_bytes, MIN_BURST_BYTES), &error);
    if (driver->conns == NULL)
        goto destroy_loop;

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int code = pthread_create(&driver->thread, NULL, drive, driver);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code == 0)
        return true;
    error_set(&error, "cannot start a thread: %s", strerror(code));
    tcp_conn_pool_free(driver->conns);
destroy_loop:
    loop_destroy(driver->loop);
    driver->loop = NULL;
fail:
    runner_fail(runner, "%s", error.text);
    return false;
}

struct runner *runner_create(const struct options *options, size_t session_count)
{
    struct runner *runner = must_zalloc_aligned(sizeof *runner);
    runner->options = options;
    runner->stall_timeout_ms = GREATER(MIN_STALL_TIMEOUT_MS, 2 * options->session_timeout_ms);
    runner->progress_due_ns = now_ns() + NS_PER_S;
    sem_init(&runner->finished, 0, 0);
    runner->driver_count = LESSER((size_t)options->threads, session_count);
    runner->drivers = must_zalloc_aligned(runner->driver_count * sizeof *runner->drivers);
    runner->session_count = session_count;
    runner->sessions = must_zalloc_aligned(session_count * sizeof *runner->sessions);
    for (size_t i = 0; i < session_count; i++)
        session_init(&runner->sessions[i], &runner->drivers[i % runner->driver_count], i);
    for (size_t i = 0; i < runner->driver_count; i++) {
        struct driver *driver = &runner->drivers[i];
        driver->runner = runner;
        driver->index = i;
        driver->random_state = i;
        driver->begin.run = on_begin;
        driver->stop.run = on_stop;
        driver->tick.fire = on_tick;
        list_init(&driver->unflushed);
        if (!start_driver(runner, driver, session_count / runner->driver_count + 1))
            break;
    }
    return runner;
}

void runner_finish(struct runner *runner)
{
    if (runner_has_failed(runner))
        runner->stall_timeout_ms = STALL_TIMEOUT_AFTER_FAILURE_MS;
    if (runner->drivers[runner->driver_count - 1].loop != NULL) {
        runner_begin(runner, &closing);
        runner_wait(runner, INT64_MAX);
    }
    for (size_t i = 0; i < runner->driver_count && runner->drivers[i].loop != NULL; i++) {
        struct driver *driver = &runner->drivers[i];
        loop_post(driver->loop, &driver->stop);
        pthread_join(driver->thread, NULL);
        loop_destroy(driver->loop);
        tcp_conn_pool_free(driver->conns);
    }
}

void runner_free(struct runner *runner)
{
    for (size_t i = 0; i < runner->session_count; i++)
        session_free(&runner->sessions[i]);
    sem_destroy(&runner->finished);
    free(runner->sessions);
    free(runner->drivers);
    free(runner);
}

static void open_first(struct session *session)
{
    if (session->index < CONNECTING_AT_ONCE * session->driver->runner->driver_count)
        session_open(session);
}

static void open_next(struct session *session)
{
    struct runner *runner = session->driver->runner;
    size_t next = session->index + CONNECTING_AT_ONCE * runner->driver_count;
    if (session->state == SESSION_OPEN && next < runner->session_count &&
        runner->sessions[next].state == SESSION_CLOSED && !runner_is_stopping(runner))
        session_open(&runner->sessions[next]);
}

bool runner_connect(struct runner *runner)
{
    static const struct phase connecting = {"opening sessions", open_first, open_next, true};
    return runner_run(runner, &connecting);
}

void runner_begin(struct runner *runner, const struct phase *phase)
{
    runner->phase = phase;
    runner->unfinished_drivers = runner->driver_count;
    runner->last_received_ns = now_ns();
    STORE_RELAXED(runner->stopping, false);
    for (size_t i = 0; i < runner->driver_count; i++)
        loop_post(runner->drivers[i].loop, &runner->drivers[i].begin);
}

static void supervise(struct runner *runner)
{
    if (was_interrupted() && !runner->ignores_interrupt && runner->phase != &closing)
        STORE_RELAXED(runner->stopping, true);
    uint64_t received_count = 0;
    for (size_t i = 0; i < runner->driver_count; i++)
        received_count += LOAD_RELAXED(runner->drivers[i].received_count);
    int64_t now = now_ns();
    if (received_count != runner->last_received)
        runner->last_received_ns = now;
    runner->last_received = received_count;

    int64_t stall_timeout_ms = runner->stall_timeout_ms;
    if (now - runner->last_received_ns > stall_timeout_ms * NS_PER_MS) {
        runner_fail(runner, "%s: a reply or an event is missing after %ld s of silence",
                    runner->phase->name, stall_timeout_ms / 1000);
        STORE_RELAXED(runner->stopping, true);
    } else if (now > runner->progress_due_ns + NS_PER_S) {
        runner_say(runner, "%s: %lu replies so far", runner->phase->name, received_count);
    }
}

bool runner_wait(struct runner *runner, int64_t deadline_ns)
{
    while (runner->unfinished_drivers > 0) {
        int64_t now = now_ns();
        if (now >= deadline_ns)
            return false;
        int64_t until_ns = LESSER(deadline_ns, now + (int64_t)WAIT_SLICE_MS * NS_PER_MS);
        struct timespec until = {until_ns / NS_PER_S, until_ns % NS_PER_S};
        if (sem_clockwait(&runner->finished, CLOCK_MONOTONIC, &until) == 0)
            runner->unfinished_drivers--;
        else
            supervise(runner);
    }
    /* ThreadSanitizer does not know sem_clockwait. */
    sem_post(&runner->finished);
    sem_trywait(&runner->finished);
    return true;
}

bool runner_run(struct runner *runner, const struct phase *phase)
{
    if (!runner_may_go_on(runner))
        return false;
    runner_begin(runner, phase);
    runner_wait(runner, INT64_MAX);
    return runner_may_go_on(runner);
}

uint64_t runner_completed(const struct runner *runner)
{
    uint64_t completed = 0;
    for (size_t i = 0; i < runner->driver_count; i++)
        completed += LOAD_RELAXED(runner->drivers[i].completed);
    return completed;
}

void runner_say(struct runner *runner, const char *format, ...)
{
    runner->progress_due_ns = now_ns() + NS_PER_S;
    if (runner->options->quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void runner_fail(struct runner *runner, const char *format, ...)
{
    if (__atomic_fetch_add(&runner->failures, 1, __ATOMIC_RELAXED) > 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(runner->failure.text, sizeof runner->failure.text, format, arguments);
    va_end(arguments);
    /* A reply may have put any bytes into the message. */
    for (char *c = runner->failure.text; *c != 0; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
}
