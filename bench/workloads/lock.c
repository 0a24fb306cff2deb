/* lock: the usual recipe. A contender makes an ephemeral sequential node, holds the lock once that
 * is the lowest child, and until then watches the one before it. A holder lets go at once and
 * queues again. A hand-over is timed from one holder's delete until the next knows that it holds.
 */
#include "bench/workloads/workload.h"

static struct node_set lock_nodes = {.letter = 't', .is_sparse = true};
/* Holders pass these two on, with the lock. */
static uint64_t next_holder;
static int64_t released_ns;

static void look(struct session *session);

static const char *check_lock_node(struct session *session, const struct request *request,
                                   struct reply *reply)
{
    (void)request;
    int64_t sequence = path_number(reader_slice(&reply->body), &lock_nodes);
    if (sequence == NOT_A_NAME)
        return "the path is not a sequential name";
    session->cursor = sequence;
    look(session);
    return NULL;
}

static void queue_up(struct session *session)
{
    if (runner_is_stopping(session->driver->runner))
        return;
    node_set_claim(&lock_nodes, 1);
    send_create(session, &lock_nodes, CREATE_EPHEMERAL_SEQUENTIAL,
                (struct request){.check = check_lock_node});
}

static const char *hold_and_release(struct session *session)
{
    if (session->cursor != LOAD_ACQUIRE(next_holder))
        return "the lock was granted out of turn";
    if (released_ns != 0)
        driver_complete(session->driver, released_ns);
    released_ns = now_ns();
    STORE_RELEASE(next_holder, session->cursor + 1);
    send_delete(session, &lock_nodes, (struct request){.key = session->cursor});
    queue_up(session);
    return NULL;
}

static const char *check_predecessor(struct session *session, const struct request *request,
                                     struct reply *reply)
{
    if (reply->error == ZK_NO_NODE) {
        look(session);
        return NULL;
    }
    session->limit = session->cursor;
    session->driver->awaited++;
    /* No contender knew its number when it wrote its value, so all wrote that of node 0. */
    struct request as_written = *request;
    as_written.key = 0;
    return check_get(session, &as_written, reply);
}

static const char *check_queue(struct session *session, const struct request *request,
                               struct reply *reply)
{
    (void)request;
    int64_t own = (int64_t)session->cursor;
    int64_t before = NOT_A_NAME;
    bool has_own = false;
    for (int32_t left = reader_i32(&reply->body); left > 0; left--) {
        int64_t sequence = name_number(reader_slice(&reply->body), &lock_nodes);
        if (sequence == NOT_A_NAME)
            return "the list has a name that was never created";
        has_own |= sequence == own;
        before = sequence < own ? GREATER(before, sequence) : before;
    }
    if (!has_own)
        return "the list lacks the session's own node";
    if (before == NOT_A_NAME)
        return hold_and_release(session);
    if (before != own - 1)
        return "the list has a gap";
    send_get(session, &lock_nodes, true,
             (struct request){.check = check_predecessor, .key = before, .tolerated = ZK_NO_NODE});
    return NULL;
}

static void look(struct session *session)
{
    send_list(session, NULL, false, (struct request){.check = check_queue});
}

/* `limit` is one above the number of the watched node, or 0. */
static void on_event(struct session *session, enum watch_event event, struct slice path)
{
    if (event != WATCH_EVENT_DELETED || session->limit == 0 ||
        !path_is(path, &lock_nodes, session->limit - 1)) {
        session_fail(session, "wrong content: no watch calls for event %d on %.*s", event,
                     SLICE_ARGS(path));
        return;
    }
    session->limit = 0;
    session->driver->awaited--;
    look(session);
}

void lock_script(struct run *run)
{
    static const struct phase contending = {.name = "passing the lock", .start = queue_up};
    run_own(run, &lock_nodes);
    if (!run_start(run, run->options->connections))
        return;
    run->runner->on_event = on_event;
    measure_phase(run, &contending);
}
