/* storm: a service registry in a mass restart. Providers hold one ephemeral node each, and
 * subscribers list their service again on each event. In a round some providers close their
 * sessions, open new ones and register under new names. The round lasts until every subscriber
 * has read the list that is right for its service. */
#include "bench/workloads/workload.h"

enum step {
    STEP_NONE,
    STEP_REOPEN,
    STEP_REGISTER,
};

/* Its node's number is always its own index plus a multiple of `stride`. */
struct provider {
    uint64_t node;
    uint64_t former_node;
    enum step step;
};

struct subscriber {
    bool is_watching;
    bool is_current;
};

/* The subscribers of one service mostly get the same bytes, which need checking only once. */
struct known_list {
    struct buffer bytes;
    uint64_t round;
    bool is_current;
};

/* One for each driver. */
struct driver_state {
    CACHE_ALIGNED int64_t settled_ns;
    int64_t first_close_ns;
    uint64_t lists_read;
    uint64_t check_count;
    uint64_t *listed_in_check; /* for each provider's two names, to catch one listed twice */
    struct known_list *known;  /* for each service */
};

static struct node_set services = {.letter = 's'};
static struct node_set instances = {.letter = 'i', .parent = &services};
static size_t provider_count;
static uint64_t stride;
static struct provider *providers;
static struct subscriber *subscribers;
static struct driver_state *driver_states;
static uint64_t *changed_in_round; /* for each service */
static uint64_t round_number = 1;
static size_t next_to_restart;

static uint64_t service_of(const struct session *subscriber)
{
    return (subscriber->index - provider_count) % services.count;
}

static const char *validate_list(struct driver_state *state, uint64_t service, struct reader *body,
                                 bool *is_current)
{
    uint64_t current_count = 0;
    int32_t count = reader_i32(body);
    state->check_count++;
    for (int32_t i = 0; i < count; i++) {
        uint64_t node = name_number(reader_slice(body), &instances);
        uint64_t index = node % stride;
        if (index >= provider_count || index % services.count != service ||
            (node != providers[index].node && node != providers[index].former_node))
            return "the list has a name that cannot be there";
        bool is_new = node == providers[index].node;
        if (state->listed_in_check[2 * index + is_new] == state->check_count)
            return "the list has a name twice";
        state->listed_in_check[2 * index + is_new] = state->check_count;
        current_count += is_new;
    }
    uint64_t expected = (provider_count + services.count - 1 - service) / services.count;
    *is_current = current_count == expected && (uint64_t)count == expected;
    return NULL;
}

static const char *check_list(struct session *session, const struct request *request,
                              struct reply *reply)
{
    struct driver_state *state = &driver_states[session->driver->index];
    struct known_list *known = &state->known[request->key];
    struct slice bytes = reader_rest(&reply->body);
    if (known->round == round_number && slice_equal(bytes, buffer_slice(&known->bytes))) {
        reader_take(&reply->body, bytes.size);
    } else {
        const char *problem = validate_list(state, request->key, &reply->body, &known->is_current);
        if (problem != NULL)
            return problem;
        known->round = round_number;
        known->bytes.size = 0;
        buffer_append(&known->bytes, bytes);
    }
    struct subscriber *subscriber = &subscribers[session->index - provider_count];
    state->lists_read++;
    subscriber->is_watching = true;
    subscriber->is_current = known->is_current;
    if (known->is_current) {
        session->driver->awaited--;
        state->settled_ns = session->driver->now_ns;
    }
    return NULL;
}

static void subscribe(struct session *session)
{
    send_list(session, &services, true,
              (struct request){.check = check_list, .key = service_of(session)});
}

static void on_event(struct session *session, enum watch_event event, struct slice path)
{
    struct subscriber *subscriber =
        session->index < provider_count ? NULL : &subscribers[session->index - provider_count];
    if (subscriber == NULL || !subscriber->is_watching || subscriber->is_current ||
        event != WATCH_EVENT_CHILDREN_CHANGED || !path_is(path, &services, service_of(session))) {
        session_fail(session, "wrong content: no watch calls for event %d on %.*s", event,
                     SLICE_ARGS(path));
        return;
    }
    subscriber->is_watching = false;
    subscribe(session);
}

static void advance_provider(struct session *session)
{
    if (session->index >= provider_count)
        return;
    struct provider *provider = &providers[session->index];
    if (provider->step == STEP_REOPEN && session->state == SESSION_CLOSED) {
        provider->step = STEP_REGISTER;
        session_open(session);
    } else if (provider->step == STEP_REGISTER && session->state == SESSION_OPEN) {
        provider->step = STEP_NONE;
        send_create(session, &instances, CREATE_EPHEMERAL, (struct request){.key = provider->node});
    }
}

static void await_change(struct session *session)
{
    if (session->index < provider_count || changed_in_round[service_of(session)] != round_number)
        return;
    subscribers[session->index - provider_count].is_current = false;
    session->driver->awaited++;
}

static void subscribe_first(struct session *session)
{
    if (session->index < provider_count)
        return;
    session->driver->awaited++;
    subscribe(session);
}

static void close_provider(struct session *session)
{
    if (session->index >= provider_count)
        return;
    struct provider *provider = &providers[session->index];
    if (provider->node == provider->former_node)
        return;
    struct driver_state *state = &driver_states[session->driver->index];
    state->first_close_ns = LESSER(state->first_close_ns, session->driver->now_ns);
    provider->step = STEP_REOPEN;
    session_close(session);
}

static void plan_round(const struct run *run)
{
    round_number++;
    for (size_t i = 0; i < provider_count; i++)
        providers[i].former_node = providers[i].node;
    for (int64_t i = 0; i < run->options->restarts; i++) {
        providers[next_to_restart].node += stride;
        changed_in_round[next_to_restart % services.count] = round_number;
        next_to_restart = next_to_restart + 1 < provider_count ? next_to_restart + 1 : 0;
    }
    for (size_t i = 0; i < run->runner->driver_count; i++)
        driver_states[i].first_close_ns = INT64_MAX;
}

static int64_t run_round(struct run *run)
{
    static const struct phase preparing = {"preparing a round", await_change, NULL, true};
    static const struct phase restarting = {"restarting providers", close_provider,
                                            advance_provider, false};
    plan_round(run);
    if (!runner_run(run->runner, &preparing) || !runner_run(run->runner, &restarting))
        return -1;
    int64_t start_ns = INT64_MAX;
    int64_t end_ns = 0;
    for (size_t i = 0; i < run->runner->driver_count; i++) {
        start_ns = LESSER(start_ns, driver_states[i].first_close_ns);
        end_ns = GREATER(end_ns, driver_states[i].settled_ns);
    }
    return end_ns - start_ns;
}

static void allocate_state(struct run *run)
{
    const struct options *options = run->options;
    provider_count = options->providers;
    stride = (provider_count + options->services - 1) / options->services * options->services;
    providers = run_alloc(run, provider_count, sizeof *providers);
    subscribers = run_alloc(run, options->connections, sizeof *subscribers);
    changed_in_round = run_alloc(run, options->services, sizeof *changed_in_round);
    driver_states = run_alloc(run, options->threads, sizeof *driver_states);
    uint64_t *checks = run_alloc(run, options->threads * 2 * provider_count, sizeof *checks);
    struct known_list *known = run_alloc(run, options->threads * options->services, sizeof *known);
    for (int64_t i = 0; i < options->threads; i++) {
        driver_states[i].listed_in_check = checks + i * 2 * provider_count;
        driver_states[i].known = known + i * options->services;
    }
    for (size_t i = 0; i < provider_count; i++)
        providers[i] = (struct provider){i, i, STEP_REGISTER};
}

/* The drivers have stopped reading lists: the last phase has settled or the runner has failed. */
static void put_away(struct run *run)
{
    uint64_t lists_read = 0;
    for (int64_t i = 0; i < run->options->threads; i++) {
        lists_read += driver_states[i].lists_read;
        for (int64_t service = 0; service < run->options->services; service++)
            buffer_free(&driver_states[i].known[service].bytes);
    }
    results_add(&run->results, "lists_per_round", "lists read per round", UNIT_COUNT,
                (double)(lists_read - run->options->connections) /
                    (double)GREATER(round_number - 1, 1));
}

static void close_subscriber(struct session *session)
{
    if (session->index >= provider_count)
        session_close(session);
}

void storm_script(struct run *run)
{
    static const struct phase registering = {.name = "registering", .advance = advance_provider};
    static const struct phase subscribing = {.name = "subscribing", .start = subscribe_first};
    static const struct phase leaving = {"unsubscribing", close_subscriber, NULL, true};
    const struct options *options = run->options;
    if (options->restarts > options->providers || options->services > options->providers ||
        options->services > options->connections)
        usage_error("storm needs a provider for each restart, and a provider and a connection "
                    "for each service");
    allocate_state(run);
    if (!run_start(run, provider_count + options->connections) ||
        !run_populate(run, &services, options->services))
        return;
    run->runner->on_event = on_event;
    if (runner_run(run->runner, &registering) && runner_run(run->runner, &subscribing))
        measure_rounds(run, run_round);
    /* Subscribers go first, or they would be told of every provider's leaving. */
    run->runner->ignores_interrupt = true;
    runner_run(run->runner, &leaving);
    put_away(run);
}
