/* get, set, mixed and multi. Each node has one session that writes it, which therefore knows the
 * exact version that each of its own replies must show, however many requests are in flight. */
#include "bench/workloads/workload.h"

static struct node_set keys = {.letter = 'k'};
static uint64_t keys_per_session;
/* Of each key, once every write sent so far is applied. */
static int32_t *versions;
static int64_t write_percent;
static int64_t batch;

static uint64_t first_own_key(const struct session *session)
{
    return session->index * keys_per_session;
}

static void get(struct session *session, int64_t since_ns)
{
    uint64_t key = driver_random(session->driver, keys.count);
    int32_t version = 0;
    if (write_percent > 0)
        version = key - first_own_key(session) < keys_per_session ? versions[key] : ANY_VERSION;
    send_get(session, &keys, false,
             (struct request){.since_ns = since_ns, .key = key, .version = version});
}

static void set(struct session *session, int64_t since_ns)
{
    uint64_t key = first_own_key(session) + driver_random(session->driver, keys_per_session);
    send_set(session, &keys,
             (struct request){.since_ns = since_ns, .key = key, .version = ++versions[key]});
}

static void get_or_set(struct session *session, int64_t since_ns)
{
    if ((int64_t)driver_random(session->driver, 100) < write_percent)
        set(session, since_ns);
    else
        get(session, since_ns);
}

static const char *check_multi(struct session *session, const struct request *request,
                               struct reply *reply)
{
    for (int64_t i = 0; i < batch; i++) {
        struct multi_result_header result = reader_multi_result_header(&reply->body);
        if (result.type != OP_SET_DATA || result.error != ZK_OK)
            return "an operation failed";
        const char *problem = check_set(session, request, reply);
        if (problem != NULL)
            return problem;
    }
    return reader_multi_results_end(&reply->body) ? NULL : "there are more results than operations";
}

/* A session's keys fall into groups of `batch`, which move from version to version together. */
static void multi(struct session *session, int64_t since_ns)
{
    uint64_t first =
        first_own_key(session) + driver_random(session->driver, keys_per_session / batch) * batch;
    struct request request = {.check = check_multi, .since_ns = since_ns};
    request.version = versions[first] + 1;
    size_t frame = session_begin_request(session, OP_MULTI, request);
    for (uint64_t key = first; key < first + batch; key++) {
        put_multi_op_header(&session->output, OP_SET_DATA);
        put_path(&session->output, &keys, key);
        put_value(&session->output, key, request.version);
        put_i32(&session->output, versions[key]++);
    }
    put_multi_ops_end(&session->output);
    session_end_request(session, frame);
}

static void read_back(struct session *session, uint64_t key)
{
    send_get(session, &keys, false, (struct request){.key = key, .version = versions[key]});
}

static void run_on_keys(struct run *run, request_source *send, int64_t percent, int64_t group)
{
    const struct options *options = run->options;
    write_percent = percent;
    batch = group;
    keys_per_session = ((options->keys - 1) / (options->connections * batch) + 1) * batch;
    uint64_t count = keys_per_session * options->connections;
    if (count > INT32_MAX)
        usage_error("that would take %lu nodes", count);
    versions = run_alloc(run, count, sizeof *versions);
    if (!run_start(run, options->connections) || !run_populate(run, &keys, count))
        return;
    measure_requests(run, send);
    if (write_percent > 0 && run_sync(run))
        run_for_each(run, "reading back", count, options->pipeline, read_back);
}

void get_script(struct run *run)
{
    run_on_keys(run, get, 0, 1);
}

void set_script(struct run *run)
{
    run_on_keys(run, set, 100, 1);
}

void mixed_script(struct run *run)
{
    run_on_keys(run, get_or_set, run->options->write_percent, 1);
}

void multi_script(struct run *run)
{
    run_on_keys(run, multi, 100, run->options->batch);
}
