/* failover: each session writes its own node, one write at a time, and resumes on the next server
 * whenever its connection is lost. An operation is the time from one acknowledgement to the next,
 * so the maximum is the longest gap. The node's version shows that no acknowledged write is lost.
 */
#include "bench/workloads/workload.h"

struct writer {
    CACHE_ALIGNED int64_t acknowledged_ns;
    int32_t version;
    /* Writes sent but not known to be applied. Those cut off by a failure may yet be. */
    int32_t unconfirmed;
};

static struct node_set keys = {.letter = 'k'};
static struct writer *writers;

static const char *check_write(struct session *session, const struct request *request,
                               struct reply *reply)
{
    (void)request;
    struct writer *writer = &writers[session->index];
    int64_t applied = (int64_t)reader_stat(&reply->body).version - writer->version;
    if (applied < 1)
        return "an acknowledged write was lost";
    if (applied > writer->unconfirmed)
        return "a write was applied twice";
    writer->version += (int32_t)applied;
    writer->unconfirmed -= (int32_t)applied;
    if (writer->acknowledged_ns != 0)
        driver_complete(session->driver, writer->acknowledged_ns);
    writer->acknowledged_ns = session->driver->now_ns;
    return NULL;
}

static void write_next(struct session *session)
{
    struct writer *writer = &writers[session->index];
    /* A gap that is open when the run stops must still be measured to its end. */
    bool is_in_gap = session->reconnect_count != session->cursor && !was_interrupted();
    if (session->state != SESSION_OPEN || session->in_flight > 0 ||
        (runner_is_stopping(session->driver->runner) && !is_in_gap))
        return;
    session->cursor = session->reconnect_count;
    writer->unconfirmed++;
    struct request request = {.check = check_write, .key = session->index};
    request.version = writer->version + 1;
    send_set(session, &keys, request);
}

void failover_script(struct run *run)
{
    static const struct phase writing = {.name = "writing", .advance = write_next};
    size_t count = run->options->connections;
    writers = run_alloc(run, count, sizeof *writers);
    if (!run_start(run, count) || !run_populate(run, &keys, count))
        return;
    STORE_RELAXED(run->runner->reconnects, true);
    measure_phase(run, &writing);
    size_t attempts = 0;
    for (size_t i = 0; i < count; i++)
        attempts += run->runner->sessions[i].cursor;
    results_add(&run->results, "redials", "attempts to reconnect", UNIT_COUNT, (double)attempts);
}
