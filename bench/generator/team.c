#include "bench/generator/team.h"

#include "bench/generator/session.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    SUBMISSION_ENTRIES = 4096,
    TICK_MS = 200,
    WAIT_SLICE_MS = 50,
    MIN_PATIENCE_MS = 60000,
    /* After a failure the server may never answer a close. */
    PATIENCE_AFTER_FAILURE_MS = 5000,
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
    struct team *team = driver->team;
    for (size_t i = driver->index; visit != NULL && i < team->session_count;
         i += team->driver_count)
        visit(&team->sessions[i]);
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
    driver->phase = driver->team->phase;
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
    const struct team *team = driver->team;
    if (team_has_failed(team) && (driver->phase != &closing || team_is_stopping(team)))
        return true;
    return driver->busy == 0 && (driver->awaited == 0 || driver->phase->ignores_awaited);
}

static void *drive(void *context)
{
    struct driver *driver = context;
    loop_attach(driver->loop);
    loop_set_timer(driver->loop, &driver->tick, loop_now_ms(driver->loop) + TICK_MS);
    while (!driver->stopped) {
        loop_turn(driver->loop, NULL, NULL);
        for (struct list *entry; (entry = list_take_first(&driver->unflushed)) != NULL;)
            session_flush(CONTAINER_OF(entry, struct session, unflushed));
        if (driver->phase != NULL && phase_is_over(driver)) {
            driver->phase = NULL;
            sem_post(&driver->team->finished);
        }
    }
    return NULL;
}

static bool start_driver(struct team *team, struct driver *driver, size_t links)
{
    const struct options *options = team->options;
    size_t burst_bytes = options->pipeline * (options->value_bytes + REPLY_OVERHEAD_BYTES);
    struct error error;
    driver->loop = loop_create(SUBMISSION_ENTRIES, &error);
    if (driver->loop == NULL)
        goto fail;
    driver->links = link_pool_create(driver->loop, &session_link_events, links,
                                     GREATER(burst_bytes, MIN_BURST_BYTES), &error);
    if (driver->links == NULL)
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
    link_pool_free(driver->links);
destroy_loop:
    loop_destroy(driver->loop);
    driver->loop = NULL;
fail:
    team_fail(team, "%s", error.text);
    return false;
}

struct team *team_create(const struct options *options, size_t session_count)
{
    struct team *team = must_zalloc_aligned(sizeof *team);
    team->options = options;
    team->patience_ms = GREATER(MIN_PATIENCE_MS, 2 * options->session_timeout_ms);
    team->progress_due_ns = now_ns() + NS_PER_S;
    sem_init(&team->finished, 0, 0);
    team->driver_count = LESSER((size_t)options->threads, session_count);
    team->drivers = must_zalloc_aligned(team->driver_count * sizeof *team->drivers);
    team->session_count = session_count;
    team->sessions = must_zalloc_aligned(session_count * sizeof *team->sessions);
    for (size_t i = 0; i < session_count; i++)
        session_init(&team->sessions[i], &team->drivers[i % team->driver_count], i);
    for (size_t i = 0; i < team->driver_count; i++) {
        struct driver *driver = &team->drivers[i];
        driver->team = team;
        driver->index = i;
        driver->random_state = i;
        driver->begin.run = on_begin;
        driver->stop.run = on_stop;
        driver->tick.fire = on_tick;
        list_init(&driver->unflushed);
        if (!start_driver(team, driver, session_count / team->driver_count + 1))
            break;
    }
    return team;
}

void team_finish(struct team *team)
{
    if (team_has_failed(team))
        team->patience_ms = PATIENCE_AFTER_FAILURE_MS;
    if (team->drivers[team->driver_count - 1].loop != NULL) {
        team_begin(team, &closing);
        team_wait(team, INT64_MAX);
    }
    for (size_t i = 0; i < team->driver_count && team->drivers[i].loop != NULL; i++) {
        struct driver *driver = &team->drivers[i];
        loop_post(driver->loop, &driver->stop);
        pthread_join(driver->thread, NULL);
        loop_destroy(driver->loop);
        link_pool_free(driver->links);
    }
}

void team_free(struct team *team)
{
    for (size_t i = 0; i < team->session_count; i++)
        session_free(&team->sessions[i]);
    sem_destroy(&team->finished);
    free(team->sessions);
    free(team->drivers);
    free(team);
}

static void open_first(struct session *session)
{
    if (session->index < CONNECTING_AT_ONCE * session->driver->team->driver_count)
        session_open(session);
}

static void open_next(struct session *session)
{
    struct team *team = session->driver->team;
    size_t next = session->index + CONNECTING_AT_ONCE * team->driver_count;
    if (session->state == SESSION_OPEN && next < team->session_count &&
        team->sessions[next].state == SESSION_CLOSED && !team_is_stopping(team))
        session_open(&team->sessions[next]);
}

bool team_connect(struct team *team)
{
    static const struct phase connecting = {"opening sessions", open_first, open_next, true};
    return team_run(team, &connecting);
}

void team_begin(struct team *team, const struct phase *phase)
{
    team->phase = phase;
    team->unfinished_drivers = team->driver_count;
    team->last_heard_ns = now_ns();
    STORE_RELAXED(team->stopping, false);
    for (size_t i = 0; i < team->driver_count; i++)
        loop_post(team->drivers[i].loop, &team->drivers[i].begin);
}

static void supervise(struct team *team)
{
    if (was_interrupted() && !team->ignores_interrupt && team->phase != &closing)
        STORE_RELAXED(team->stopping, true);
    uint64_t heard = 0;
    for (size_t i = 0; i < team->driver_count; i++)
        heard += LOAD_RELAXED(team->drivers[i].heard);
    int64_t now = now_ns();
    if (heard != team->last_heard)
        team->last_heard_ns = now;
    team->last_heard = heard;

    int64_t patience_ms = team->patience_ms;
    if (now - team->last_heard_ns > patience_ms * NS_PER_MS) {
        team_fail(team, "%s: a reply or an event is missing after %ld s of silence",
                  team->phase->name, patience_ms / 1000);
        STORE_RELAXED(team->stopping, true);
    } else if (now > team->progress_due_ns + NS_PER_S) {
        team_say(team, "%s: %lu replies so far", team->phase->name, heard);
    }
}

bool team_wait(struct team *team, int64_t deadline_ns)
{
    while (team->unfinished_drivers > 0) {
        int64_t now = now_ns();
        if (now >= deadline_ns)
            return false;
        int64_t until_ns = LESSER(deadline_ns, now + (int64_t)WAIT_SLICE_MS * NS_PER_MS);
        struct timespec until = {until_ns / NS_PER_S, until_ns % NS_PER_S};
        if (sem_clockwait(&team->finished, CLOCK_MONOTONIC, &until) == 0)
            team->unfinished_drivers--;
        else
            supervise(team);
    }
    /* ThreadSanitizer does not know sem_clockwait. */
    sem_post(&team->finished);
    sem_trywait(&team->finished);
    return true;
}

bool team_run(struct team *team, const struct phase *phase)
{
    if (!team_may_go_on(team))
        return false;
    team_begin(team, phase);
    team_wait(team, INT64_MAX);
    return team_may_go_on(team);
}

uint64_t team_completed(const struct team *team)
{
    uint64_t completed = 0;
    for (size_t i = 0; i < team->driver_count; i++)
        completed += LOAD_RELAXED(team->drivers[i].completed);
    return completed;
}

void team_say(struct team *team, const char *format, ...)
{
    team->progress_due_ns = now_ns() + NS_PER_S;
    if (team->options->quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void team_fail(struct team *team, const char *format, ...)
{
    if (__atomic_fetch_add(&team->failures, 1, __ATOMIC_RELAXED) > 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(team->failure.text, sizeof team->failure.text, format, arguments);
    va_end(arguments);
    /* A reply may have put any bytes into the message. */
    for (char *c = team->failure.text; *c != 0; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
}
