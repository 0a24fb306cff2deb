#include "bench/generator/pacer.h"

#include "io/os/operations.h"

enum {
    MIN_SLEEP_NS = 20 * NS_PER_US,
    MAX_SLEEP_NS = 20 * NS_PER_MS,
};

/* One for each driver. The loop's own timers count whole milliseconds, which is too coarse. */
struct pacer {
    CACHE_ALIGNED struct driver *driver;
    struct completion alarm;
    struct timespec alarm_time;
    int64_t start_ns;
    double interval_ns;
    uint64_t sent;
    uint64_t unsent;
    size_t next_session;
    bool is_blocked;
};

static struct pacer *pacers;
static request_source *source;

static int64_t due_ns(const struct pacer *pacer, uint64_t request)
{
    return pacer->start_ns + (int64_t)((double)request * pacer->interval_ns);
}

static struct session *find_room(struct pacer *pacer)
{
    const struct runner *runner = pacer->driver->runner;
    size_t first = pacer->next_session;
    do {
        struct session *session = &runner->sessions[pacer->next_session];
        pacer->next_session += runner->driver_count;
        if (pacer->next_session >= runner->session_count)
            pacer->next_session = pacer->driver->index;
        if (session_has_room(session, runner->options->pipeline))
            return session;
    } while (pacer->next_session != first);
    return NULL;
}

static void send_due(struct pacer *pacer)
{
    pacer->is_blocked = false;
    while (!pacer->is_blocked && due_ns(pacer, pacer->sent) <= pacer->driver->now_ns) {
        struct session *session = find_room(pacer);
        pacer->is_blocked = session == NULL;
        if (session != NULL)
            source(session, due_ns(pacer, pacer->sent++));
    }
}

static void on_alarm(struct completion *completion, struct io_result result)
{
    (void)result;
    struct pacer *pacer = CONTAINER_OF(completion, struct pacer, alarm);
    struct driver *driver = pacer->driver;
    int64_t now = driver->now_ns = now_ns();
    if (runner_is_stopping(driver->runner) || runner_has_failed(driver->runner)) {
        driver->awaited--;
        return;
    }
    send_due(pacer);
    int64_t sleep_ns = due_ns(pacer, pacer->sent) - now;
    pacer->unsent = pacer->is_blocked ? (uint64_t)((double)-sleep_ns / pacer->interval_ns) + 1 : 0;
    /* While the pipelines are full it is replies that let more out. */
    sleep_ns = pacer->is_blocked ? NS_PER_MS : GREATER(sleep_ns, MIN_SLEEP_NS);
    int64_t wake_ns = now + LESSER(sleep_ns, MAX_SLEEP_NS);
    pacer->alarm_time = (struct timespec){wake_ns / NS_PER_S, wake_ns % NS_PER_S};
    loop_await_time(driver->loop, &pacer->alarm, &pacer->alarm_time);
}

static void start(struct session *session)
{
    struct driver *driver = session->driver;
    if (session->index != driver->index)
        return;
    double interval_ns = (double)NS_PER_S / (double)driver->runner->options->rate;
    struct pacer *pacer = &pacers[driver->index];
    *pacer = (struct pacer){
        .driver = driver,
        .alarm.done = on_alarm,
        .start_ns = driver->now_ns + (int64_t)(interval_ns * (double)driver->index),
        .interval_ns = interval_ns * (double)driver->runner->driver_count,
        .next_session = driver->index,
    };
    driver->awaited++;
    on_alarm(&pacer->alarm, (struct io_result){0});
}

static void advance(struct session *session)
{
    struct pacer *pacer = &pacers[session->driver->index];
    if (pacer->is_blocked &&
        session_has_room(session, session->driver->runner->options->pipeline)) {
        pacer->next_session = session->index;
        send_due(pacer);
    }
}

const struct phase *pacer_prepare(struct run *run, request_source *send)
{
    static const struct phase open_loop = {"sending requests", start, advance, false};
    pacers = run_alloc(run, run->runner->driver_count, sizeof *pacers);
    source = send;
    return &open_loop;
}

uint64_t pacer_unsent(const struct runner *runner)
{
    uint64_t unsent = 0;
    for (size_t i = 0; i < runner->driver_count; i++)
        unsent += pacers[i].unsent;
    return unsent;
}
