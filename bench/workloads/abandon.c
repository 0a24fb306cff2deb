/* abandon: sessions that hold an ephemeral node each hang up together, without closing. One more
 * session watches the nodes, each of which must go, and none before the timeout is over. */
#include "bench/workloads/workload.h"

static struct node_set marks = {.letter = 'e'};
static bool *is_watched;
static int64_t renewed_ns;
static int64_t timeout_ns;
static int64_t first_gone_ns;
static int64_t last_gone_ns;

static bool is_observer(const struct session *session)
{
    return session->index == marks.count;
}

static void make_mark(struct session *session)
{
    if (!is_observer(session))
        send_create(session, &marks, CREATE_EPHEMERAL, (struct request){.key = session->index});
}

static void watch_marks(struct session *session)
{
    if (!is_observer(session))
        return;
    timeout_ns = (int64_t)session->timeout_ms * NS_PER_MS;
    send_barrier(session);
    for (uint64_t key = 0; key < marks.count; key++) {
        send_get(session, &marks, true, (struct request){.key = key});
        is_watched[key] = true;
    }
    session->driver->awaited += marks.count;
}

static void renew(struct session *session)
{
    session_ping(session, 0);
}

static void hang_up(struct session *session)
{
    if (!is_observer(session))
        session_drop(session);
}

static void on_event(struct session *session, enum watch_event event, struct slice path)
{
    uint64_t key = path_number(path, &marks);
    int64_t now = session->driver->now_ns;
    if (!is_observer(session) || event != WATCH_EVENT_DELETED || key >= marks.count ||
        !is_watched[key]) {
        session_fail(session, "wrong content: no watch calls for event %d on %.*s", event,
                     SLICE_ARGS(path));
    } else if (renewed_ns == 0 || now - renewed_ns < timeout_ns) {
        session_fail(session, "%.*s went before its session's timeout", SLICE_ARGS(path));
    } else {
        is_watched[key] = false;
        session->driver->awaited--;
        first_gone_ns = first_gone_ns != 0 ? first_gone_ns : now;
        last_gone_ns = now;
    }
}

void abandon_script(struct run *run)
{
    static const struct phase marking = {.name = "creating nodes", .start = make_mark};
    static const struct phase watching = {"setting watches", watch_marks, NULL, true};
    static const struct phase renewing = {"renewing sessions", renew, NULL, true};
    static const struct phase expiring = {.name = "waiting for expiry", .start = hang_up};
    marks.count = run->options->connections;
    is_watched = run_alloc(run, marks.count, sizeof *is_watched);
    run_own(run, &marks);
    if (!run_start(run, marks.count + 1))
        return;
    struct runner *runner = run->runner;
    runner->on_event = on_event;
    if (!runner_run(runner, &marking) || !runner_run(runner, &watching))
        return;
    run_hold(run);
    runner->stall_timeout_ms += timeout_ns / NS_PER_MS;
    renewed_ns = now_ns();
    if (!runner_run(runner, &renewing) || !runner_run(runner, &expiring))
        return;
    struct results *results = &run->results;
    results_add(results, "sessions", "sessions", UNIT_COUNT, (double)marks.count);
    results_add(results, "timeout_seconds", "their timeout", UNIT_SECONDS,
                (double)timeout_ns / NS_PER_S);
    results_add(results, "first_expiry_seconds", "until the first expired", UNIT_SECONDS,
                (double)(first_gone_ns - renewed_ns) / NS_PER_S);
    results_add(results, "last_expiry_seconds", "until the last expired", UNIT_SECONDS,
                (double)(last_gone_ns - renewed_ns) / NS_PER_S);
}
