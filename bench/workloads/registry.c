/* registry: a large Dubbo fleet in a rolling deploy. Instances restart on a schedule, in a
 * scattered order: each closes its session, opens another and registers under new names. Its
 * leaving is timed from when it was due, and its registration from when it begins to connect. */
#include "bench/workloads/consumers.h"
#include "bench/workloads/workload.h"
#include "core/acl/access.h"
#include "io/os/operations.h"

#include <math.h>

enum {
    DEFAULT_RATE = 5,
    MOST_INSTANCES = 100000,
    LONGEST_SLEEP_NS = 20 * NS_PER_MS,
    /* The search. */
    MOST_P99_NS = NS_PER_S,
    WIDENING = 4,
    PRECISION_PERCENT = 10,
};

/* Slower than this, a step would restart too few instances to meet the largest services. */
static const double LEAST_RESTARTS_PER_STEP = 5;

enum step {
    STEP_NONE,
    STEP_REOPEN,
    STEP_REGISTER,
};

struct instance {
    uint32_t first_service;
    uint32_t generation;
    enum step step;
};

/* A stretch of restarts at one rate. */
struct deploy {
    struct driver *driver;
    struct completion alarm;
    struct timespec alarm_time;
    double interval_ns;
    int64_t start_ns;
    uint64_t planned;
    uint64_t begun;
    bool is_running;
};

static struct node_set services = {.letter = 's'};
static struct fleet fleet;
static struct instance *instances;
static struct deploy deploy;
static uint32_t next_instance;
static uint32_t stride;

static struct slice path_of_provider(uint8_t *room, const struct session *session, uint32_t service)
{
    struct path parent;
    uint8_t *at = mempcpy(room, parent.text, path_of(&parent, &services, service).size);
    *at++ = '/';
    uint32_t number = (uint32_t)session->index;
    provider_name_store(at, (struct provider_name){number, service, instances[number].generation});
    return slice_of(room, (size_t)(at - room) + PROVIDER_NAME_BYTES);
}

static const char *check_registered(struct session *session, const struct request *request,
                                    struct reply *reply)
{
    uint8_t room[MAX_PATH_BYTES + PROVIDER_NAME_BYTES];
    struct slice expected = path_of_provider(room, session, (uint32_t)request->key);
    return slice_equal(reader_slice(&reply->body), expected) ? NULL
                                                             : "the path is not the one asked for";
}

static void register_services(struct session *session)
{
    if (session->index >= fleet.instance_count)
        return;
    uint32_t first = instances[session->index].first_service;
    for (uint32_t service = first; service < first + SERVICES_PER_APPLICATION; service++) {
        uint8_t room[MAX_PATH_BYTES + PROVIDER_NAME_BYTES];
        struct request request = {.check = check_registered, .key = service};
        size_t frame = session_begin_request(session, OP_CREATE, request);
        put_slice(&session->output, path_of_provider(room, session, service));
        put_value(&session->output, session->index, 0);
        put_create_options(&session->output, acl_open(), CREATE_EPHEMERAL, 0);
        session_end_request(session, frame);
    }
}

static int64_t due_ns(uint64_t restart)
{
    return deploy.start_ns + (int64_t)((double)restart * deploy.interval_ns);
}

/* An instance whose last restart has not reached everyone holds up the schedule. */
static void restart_due(struct driver *driver)
{
    while (deploy.is_running && deploy.begun < deploy.planned &&
           due_ns(deploy.begun) <= driver->now_ns) {
        struct session *session = &driver->runner->sessions[next_instance];
        if (instances[next_instance].step != STEP_NONE || !session_has_room(session, 1) ||
            !consumers_have_all_changes(next_instance))
            return;
        instances[next_instance].step = STEP_REOPEN;
        consumers_expect_change(driver, next_instance, due_ns(deploy.begun++));
        session_close(session);
        next_instance = (next_instance + stride) % fleet.instance_count;
    }
}

static void advance_instance(struct session *session)
{
    if (session->index >= fleet.instance_count)
        return;
    struct instance *instance = &instances[session->index];
    if (instance->step == STEP_REOPEN && session->state == SESSION_CLOSED) {
        instance->step = STEP_REGISTER;
        instance->generation++;
        consumers_expect_change(session->driver, (uint32_t)session->index, session->driver->now_ns);
        session_open(session);
    } else if (instance->step == STEP_REGISTER && session->state == SESSION_OPEN) {
        instance->step = STEP_NONE;
        register_services(session);
    }
}

static void on_alarm(struct completion *alarm, struct io_result result)
{
    (void)result;
    struct driver *driver = deploy.driver;
    int64_t now = driver->now_ns = now_ns();
    restart_due(driver);
    int64_t end_ns = due_ns(deploy.planned);
    if (now >= end_ns + (deploy.begun < deploy.planned ? MOST_P99_NS : 0) ||
        runner_is_stopping(driver->runner) || runner_has_failed(driver->runner)) {
        deploy.is_running = false;
        driver->awaited--;
        return;
    }
    int64_t sleep_ns = due_ns(deploy.begun) - now;
    int64_t wake_ns = now + (sleep_ns > 0 ? LESSER(sleep_ns, LONGEST_SLEEP_NS) : NS_PER_MS);
    deploy.alarm_time = (struct timespec){wake_ns / NS_PER_S, wake_ns % NS_PER_S};
    loop_await_time(driver->loop, alarm, &deploy.alarm_time);
}

static void start_deploy(struct session *session)
{
    if (session->index > 0)
        return;
    deploy.driver = session->driver;
    deploy.start_ns = session->driver->now_ns;
    deploy.is_running = true;
    session->driver->awaited++;
    on_alarm(&deploy.alarm, (struct io_result){0});
}

/* Returns once every change has arrived, with their times in the driver's histogram. */
static bool run_deploy(struct run *run, double rate, double seconds)
{
    static const struct phase deploying = {"deploying", start_deploy, advance_instance, false};
    struct latency_histogram *times = &run->runner->drivers[0].latency;
    memset(times, 0, sizeof *times);
    deploy = (struct deploy){.alarm.done = on_alarm,
                             .interval_ns = NS_PER_S / rate,
                             .planned = (uint64_t)GREATER(llround(rate * seconds), 1)};
    STORE_RELAXED(run->runner->recording, true);
    if (!runner_run(run->runner, &deploying))
        return false;
    runner_say(run->runner, "%.1f restarts a second: p50 %.1f ms, p99 %.1f ms, %lu of %lu begun",
               rate, (double)latency_quantile_ns(times, 0.5) / NS_PER_MS,
               (double)latency_quantile_ns(times, 0.99) / NS_PER_MS, deploy.begun, deploy.planned);
    return true;
}

static bool has_kept_up(const struct run *run)
{
    return deploy.begun == deploy.planned &&
           latency_quantile_ns(&run->runner->drivers[0].latency, 0.99) < MOST_P99_NS;
}

/* Goes on from a deploy at `rate`. Reports 0 if the server keeps up with no rate that it tries. */
static void search(struct run *run, double rate)
{
    double seconds = run->options->duration_s;
    double good = 0;
    double bad = INFINITY;
    do {
        *(has_kept_up(run) ? &good : &bad) = rate;
        rate = good == 0 ? bad / 2 : isinf(bad) ? good * WIDENING : sqrt(good * bad);
        if (bad <= good * (100 + PRECISION_PERCENT) / 100 ||
            (good == 0 && rate * seconds < LEAST_RESTARTS_PER_STEP)) {
            results_add(&run->results, "highest_rate", "most restarts with p99 under 1 s",
                        UNIT_SLOW_PER_SECOND, good);
            return;
        }
    } while (run_deploy(run, rate, seconds));
}

static void measure(struct run *run)
{
    const struct options *options = run->options;
    struct results *results = &run->results;
    double rate = options->rate > 0 ? (double)options->rate : DEFAULT_RATE;
    if (options->warmup_s > 0 && !run_deploy(run, rate, options->warmup_s))
        return;
    struct mark from = mark_now(run);
    uint64_t bytes_before = consumers_listed_bytes();
    if (!run_deploy(run, rate, options->duration_s))
        return;
    results_add(results, "restarts", "restarts", UNIT_COUNT, (double)deploy.begun);
    results_add(results, "unsent", "due but never begun", UNIT_COUNT,
                (double)(deploy.planned - deploy.begun));
    results_add_latency(results, &run->runner->drivers[0].latency);
    report_cpu(run, from, mark_now(run), deploy.begun);
    results_add(results, "listed_bytes", "lists read per restart", UNIT_BYTES,
                (double)(consumers_listed_bytes() - bytes_before) /
                    (double)GREATER(deploy.begun, 1));
    if (options->server_pid > 0)
        results_add(results, "server_bytes", "server RSS", UNIT_BYTES, run_server_bytes(run));
    if (options->search)
        search(run, rate);
}

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
    return b == 0 ? a : common_divisor(b, a % b);
}

static void plan(struct run *run)
{
    fleet = fleet_plan(run, (uint32_t)run->options->count, (uint32_t)run->options->connections);
    instances = run_alloc(run, fleet.instance_count, sizeof *instances);
    for (uint32_t a = 0; a < fleet.application_count; a++) {
        const struct application *application = &fleet.applications[a];
        for (uint32_t i = 0; i < application->instances; i++)
            instances[application->first_instance + i].first_service = a * SERVICES_PER_APPLICATION;
    }
    /* By the golden ratio, so that even a short deploy meets each application in proportion. */
    stride = (uint32_t)(fleet.instance_count * 0.6180339887);
    while (common_divisor(stride, fleet.instance_count) != 1)
        stride++;
    consumers_init(run, &fleet, &services, restart_due);
}

static void close_consumer(struct session *session)
{
    if (session->index >= fleet.instance_count)
        session_close(session);
}

void registry_script(struct run *run)
{
    static const struct phase registering = {.name = "registering", .start = register_services};
    static const struct phase subscribing = {.name = "subscribing", .start = consumers_subscribe};
    static const struct phase leaving = {"unsubscribing", close_consumer, NULL, true};
    const struct options *options = run->options;
    if (options->count < 1 || options->count > MOST_INSTANCES)
        usage_error("registry takes a --count from 1 to %d", MOST_INSTANCES);
    if (options->threads > 1 || options->hold)
        usage_error("registry runs on one thread, and for a --duration");
    plan(run);
    run_prepare(run, fleet.instance_count + fleet.consumer_count);
    for (uint32_t i = 0; i < fleet.consumer_count && !runner_has_failed(run->runner); i++)
        consumers_prepare(&run->runner->sessions[fleet.instance_count + i]);
    if (!runner_connect(run->runner) || !run_create_root(run, "paddock-bench") ||
        !run_populate(run, &services,
                      (uint64_t)fleet.application_count * SERVICES_PER_APPLICATION) ||
        !runner_run(run->runner, &registering) || !run_sync(run))
        return;
    if (runner_run(run->runner, &subscribing))
        measure(run);
    /* Consumers go first, or they would be told of every instance's leaving. */
    run->runner->ignores_interrupt = true;
    runner_run(run->runner, &leaving);
}
