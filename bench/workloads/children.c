/* create, churn and list, which work on the root's children, and ping, which needs none. */
#include "bench/workloads/workload.h"

#include "core/base/hash.h"

enum {
    /* Sessions take numbers in blocks, so that threads seldom meet at the counter. */
    NUMBERS_PER_CLAIM = 100
};

static struct node_set fresh = {.letter = 'n'};
static struct node_set existing = {.letter = 's'};

static uint64_t next_number(struct session *session)
{
    if (session->cursor == session->limit) {
        session->cursor = node_set_claim(&fresh, NUMBERS_PER_CLAIM);
        session->limit = session->cursor + NUMBERS_PER_CLAIM;
    }
    return session->cursor++;
}

static void create(struct session *session, int64_t since_ns)
{
    send_create(session, &fresh, CREATE_PERSISTENT,
                (struct request){.since_ns = since_ns, .key = next_number(session)});
}

void create_script(struct run *run)
{
    run_own(run, &fresh);
    if (run_start(run, run->options->connections))
        measure_requests(run, create);
}

/* For each session, whether the node that it made last still exists. */
static struct {
    CACHE_ALIGNED bool exists;
} * latest;

static void create_or_delete(struct session *session, int64_t since_ns)
{
    if (latest[session->index].exists)
        send_delete(session, &fresh,
                    (struct request){.since_ns = since_ns, .key = session->cursor - 1});
    else
        create(session, since_ns);
    latest[session->index].exists = !latest[session->index].exists;
}

void churn_script(struct run *run)
{
    latest = run_alloc(run, run->options->connections, sizeof *latest);
    fresh.is_sparse = true;
    run_own(run, &fresh);
    if (run_start(run, run->options->connections) &&
        run_populate(run, &existing, run->options->count))
        measure_requests(run, create_or_delete);
}

/* Children come in any order, so the list is known by the sum of its names' hashes. */
static uint64_t expected_sum;

static uint64_t hash_name(const uint8_t *name)
{
    uint64_t head = (uint32_t)load_i32(name);
    return hash_number(hash_number(load_i64(name + NAME_BYTES - sizeof(int64_t))) + head);
}

static const char *check_list(struct session *session, const struct request *request,
                              struct reply *reply)
{
    (void)session, (void)request;
    if ((uint64_t)reader_i32(&reply->body) != existing.count)
        return "the list has the wrong length";
    uint64_t sum = 0;
    for (uint64_t i = 0; i < existing.count; i++) {
        struct slice name = reader_slice(&reply->body);
        if (name.size != NAME_BYTES)
            return "the list has a name that was never created";
        sum += hash_name(name.data);
    }
    return sum == expected_sum ? NULL : "the list has the wrong names";
}

static void list(struct session *session, int64_t since_ns)
{
    send_list(session, NULL, false, (struct request){.check = check_list, .since_ns = since_ns});
}

void list_script(struct run *run)
{
    if (!run_start(run, run->options->connections) ||
        !run_populate(run, &existing, run->options->count))
        return;
    for (uint64_t number = 0; number < existing.count; number++) {
        struct path room;
        struct slice path = path_of(&room, &existing, number);
        expected_sum += hash_name(path.data + path.size - NAME_BYTES);
    }
    measure_requests(run, list);
}

void ping_script(struct run *run)
{
    if (run_connect(run, run->options->connections))
        measure_requests(run, session_ping);
}
