/* fanout and watches. Every data watch must fire exactly once. */
#include "bench/workloads/workload.h"

static struct node_set keys = {.letter = 'k'};
static size_t watcher_count;
/* Watcher w watches `watches_each` keys in a row from key w * watches_each, wrapping round. */
static uint64_t watches_each;
static bool *is_armed;
static int32_t version;
static int64_t first_set_ns;

static struct {
    CACHE_ALIGNED int64_t at_ns;
} * last_events;

static void on_event(struct session *session, enum watch_event event, struct slice path)
{
    int64_t key = path_number(path, &keys);
    uint64_t first = session->index * watches_each;
    uint64_t nth = ((uint64_t)key + keys.count - first % keys.count) % keys.count;
    if (event != WATCH_EVENT_DATA_CHANGED || (uint64_t)key >= keys.count || nth >= watches_each ||
        session->index >= watcher_count || !is_armed[first + nth]) {
        session_fail(session, "wrong content: no watch calls for event %d on %.*s", event,
                     SLICE_ARGS(path));
        return;
    }
    is_armed[first + nth] = false;
    session->driver->awaited--;
    last_events[session->driver->index].at_ns = session->driver->now_ns;
}

static const char *check_armed(struct session *session, const struct request *request,
                               struct reply *reply)
{
    /* Only now, since an event before this reply would be out of order. */
    is_armed[session->index * watches_each + session->limit++] = true;
    session->driver->awaited++;
    return check_get(session, request, reply);
}

static void rewind_session(struct session *session)
{
    session->cursor = session->limit = 0;
}

static void arm(struct session *session)
{
    int64_t depth = session->driver->runner->options->pipeline;
    while (session->index < watcher_count && session->cursor < watches_each &&
           session_has_room(session, depth)) {
        uint64_t key = (session->index * watches_each + session->cursor++) % keys.count;
        send_get(session, &keys, true,
                 (struct request){.check = check_armed, .key = key, .version = version});
    }
}

static const struct phase arming = {"setting watches", rewind_session, arm, true};

/* The one session after the watchers writes. It goes on when interrupted, as events are awaited. */
static void fire(struct session *session)
{
    int64_t depth = session->driver->runner->options->pipeline;
    if (session->index != watcher_count)
        return;
    if (session->cursor == 0)
        first_set_ns = now_ns();
    while (session->cursor < keys.count && session->in_flight < depth)
        send_set(session, &keys, (struct request){.key = session->cursor++, .version = version});
}

/* Returns the time from the first set to the last event, or -1. */
static int64_t fire_all(struct run *run)
{
    static const struct phase firing = {"firing watches", rewind_session, fire, false};
    version++;
    if (!runner_run(run->runner, &firing))
        return -1;
    int64_t last_ns = 0;
    for (size_t i = 0; i < run->runner->driver_count; i++)
        last_ns = GREATER(last_ns, last_events[i].at_ns);
    return last_ns - first_set_ns;
}

static bool connect_watchers(struct run *run, uint64_t each)
{
    watcher_count = run->options->connections;
    watches_each = each;
    is_armed = run_alloc(run, watcher_count * each, sizeof *is_armed);
    last_events = run_alloc(run, run->options->threads, sizeof *last_events);
    if (!run_start(run, watcher_count + 1))
        return false;
    run->runner->on_event = on_event;
    return true;
}

static int64_t fan_out(struct run *run)
{
    /* Each watcher has had the last event, so its server has the version that it expects. */
    return runner_run(run->runner, &arming) ? fire_all(run) : -1;
}

void fanout_script(struct run *run)
{
    if (connect_watchers(run, 1) && run_populate(run, &keys, 1))
        measure_rounds(run, fan_out);
}

void watches_script(struct run *run)
{
    const struct options *options = run->options;
    struct results *results = &run->results;
    uint64_t each = (GREATER(options->count, 1) - 1) / options->connections + 1;
    double watches = (double)each * (double)options->connections;
    double bare_bytes = run_server_bytes(run);
    if (!connect_watchers(run, each))
        return;
    double connected_bytes = run_server_bytes(run);
    if (!run_populate(run, &keys, GREATER((uint64_t)options->keys, each)))
        return;
    double populated_bytes = run_server_bytes(run);
    int64_t start_ns = now_ns();
    if (!runner_run(run->runner, &arming))
        return;
    results_add(results, "watches", "watches", UNIT_COUNT, watches);
    results_add(results, "arm_seconds", "time to set them", UNIT_SECONDS,
                (double)(now_ns() - start_ns) / NS_PER_S);
    if (options->server_pid > 0) {
        results_add(results, "server_bytes_per_connection", "server memory per connection",
                    UNIT_BYTES, (connected_bytes - bare_bytes) / (double)options->connections);
        results_add(results, "server_bytes_per_watch", "server memory per watch", UNIT_BYTES,
                    (run_server_bytes(run) - populated_bytes) / watches);
    }
    run_hold(run);
    int64_t took_ns = fire_all(run);
    if (took_ns >= 0)
        results_add(results, "fire_seconds", "time to fire them", UNIT_SECONDS,
                    (double)took_ns / NS_PER_S);
}
