#include "bench/workloads/consumers.h"

enum {
    ENTRY_BYTES = sizeof(int32_t) + PROVIDER_NAME_BYTES
};

/* An instance's. The arrays have the leaving at 0 and the registration at 1, as a count of changes
 * is even or odd after them. */
struct changes {
    uint32_t begun;
    uint32_t undelivered; /* counted once for each service */
    int64_t since_ns[2];
    uint32_t arrivals[SERVICES_PER_APPLICATION][2];
};

struct subscription {
    uint32_t service;
    bool is_watching;
    uint32_t change_count;
    uint8_t *seen; /* for each instance, the low byte of its count of changes */
};

enum list_part {
    AT_COUNT,
    AT_NAMES,
    AT_STAT,
    AT_END,
};

/* The list that a consumer is reading. */
struct listing {
    enum list_part part;
    uint32_t count;
    uint32_t names_left;
    struct zk_stat stat;
    uint8_t *listed; /* like `seen`, but 0 for an instance that is not in it */
    size_t carried_bytes;
    uint8_t carried[ENTRY_BYTES];
};

static const struct fleet *fleet;
static const struct node_set *services;
static void (*delivered)(struct driver *driver);
static struct changes *changes;
static struct subscription *subscriptions;
static struct listing *listings;
static uint64_t listed_bytes;

static uint32_t consumer_of(const struct session *session)
{
    return (uint32_t)session->index - fleet->instance_count;
}

static const char *take_name(struct listing *listing, uint32_t service, const uint8_t *entry)
{
    const struct application *application = fleet_application(fleet, service);
    struct provider_name name;
    if (load_i32(entry) != PROVIDER_NAME_BYTES ||
        !provider_name_load(entry + sizeof(int32_t), &name) || name.service != service ||
        name.instance - application->first_instance >= application->instances)
        return "the list has a name that cannot be there";
    uint32_t count = 2 * name.generation + 1;
    if (changes[name.instance].begun - count > 2)
        return "the list has a name that cannot be there";
    uint8_t *listed = &listing->listed[name.instance - application->first_instance];
    if (*listed != 0)
        return "the list has a name twice";
    *listed = (uint8_t)count;
    return NULL;
}

static size_t bytes_of(enum list_part part)
{
    return part == AT_NAMES ? ENTRY_BYTES : part == AT_COUNT ? sizeof(int32_t) : STAT_BYTES;
}

static const char *take_whole(struct listing *listing, uint32_t service, const uint8_t *bytes)
{
    switch (listing->part) {
    case AT_COUNT:
        listing->count = listing->names_left = (uint32_t)load_i32(bytes);
        listing->part = listing->count > 0 ? AT_NAMES : AT_STAT;
        return NULL;
    case AT_NAMES:
        listing->part = --listing->names_left > 0 ? AT_NAMES : AT_STAT;
        return take_name(listing, service, bytes);
    default: {
        struct reader r = reader_of(slice_of(bytes, STAT_BYTES));
        listing->stat = reader_stat(&r);
        listing->part = AT_END;
        return NULL;
    }
    }
}

static const char *take_part(struct session *session, const struct request *request,
                             struct slice bytes)
{
    struct listing *listing = &listings[consumer_of(session)];
    const char *problem = NULL;
    listed_bytes += bytes.size;
    while (bytes.size > 0 && problem == NULL) {
        if (listing->part == AT_END)
            return "the reply has bytes to spare";
        size_t wanted = bytes_of(listing->part);
        size_t taken = LESSER(wanted - listing->carried_bytes, bytes.size);
        const uint8_t *whole = bytes.data;
        bytes = slice_from(bytes, taken);
        if (taken < wanted) {
            memcpy(listing->carried + listing->carried_bytes, whole, taken);
            listing->carried_bytes += taken;
            if (listing->carried_bytes < wanted)
                break;
            listing->carried_bytes = 0;
            whole = listing->carried;
        }
        problem = take_whole(listing, subscriptions[request->version].service, whole);
    }
    return problem;
}

static void note_arrival(struct driver *driver, uint32_t service, uint32_t instance, int kind)
{
    struct changes *own = &changes[instance];
    uint32_t *arrivals = &own->arrivals[service % SERVICES_PER_APPLICATION][kind];
    if (++*arrivals < fleet_application(fleet, service)->subscribers)
        return;
    *arrivals = 0;
    driver_complete(driver, own->since_ns[kind]);
    driver->awaited--;
    if (--own->undelivered == 0)
        delivered(driver);
}

static const char *take_changes(struct driver *driver, struct subscription *subscription,
                                const uint8_t *listed)
{
    const struct application *application = fleet_application(fleet, subscription->service);
    for (uint32_t i = 0; i < application->instances; i++) {
        uint8_t *seen = &subscription->seen[i];
        if (LIKELY(listed[i] == *seen && listed[i] != 0))
            continue;
        uint32_t instance = application->first_instance + i;
        uint8_t shown = listed[i] != 0 ? listed[i] : (uint8_t)(*seen + *seen % 2);
        if ((uint8_t)(shown - *seen) > (uint8_t)(changes[instance].begun - *seen))
            return listed[i] == 0 ? "the list lacks a provider that has not left"
                                  : "the list has a name that had gone";
        while (*seen != shown) {
            subscription->change_count++;
            note_arrival(driver, subscription->service, instance, ++*seen % 2);
        }
    }
    return NULL;
}

static const char *check_list(struct session *session, const struct request *request,
                              struct reply *reply)
{
    (void)reply;
    struct listing *listing = &listings[consumer_of(session)];
    struct subscription *subscription = &subscriptions[request->version];
    if (listing->part != AT_END)
        return "the reply is cut short";
    uint32_t before = subscription->change_count;
    const char *problem = take_changes(session->driver, subscription, listing->listed);
    memset(listing->listed, 0, fleet_application(fleet, subscription->service)->instances);
    listing->part = AT_COUNT;
    subscription->is_watching = true;
    if (problem != NULL)
        return problem;
    if (before == 0 && listing->count < fleet_application(fleet, subscription->service)->instances)
        return "the list lacks a provider that has not left";
    if ((uint32_t)listing->stat.cversion != subscription->change_count ||
        (uint32_t)listing->stat.child_count != listing->count)
        return "the Stat does not belong to the list";
    return subscription->change_count == before ? "the list shows no change" : NULL;
}

/* The request's `version` holds the subscription's number. */
static void list(struct session *session, uint32_t number)
{
    struct request request = {.check = check_list, .version = (int32_t)number};
    size_t frame = session_begin_request(session, OP_GET_CHILDREN2, request);
    put_path(&session->output, services, subscriptions[number].service);
    put_bool(&session->output, true);
    session_end_request(session, frame);
}

static void on_event(struct session *session, enum watch_event event, struct slice path)
{
    int64_t service = path_number(path, services);
    if (session->index >= fleet->instance_count && event == WATCH_EVENT_CHILDREN_CHANGED) {
        for (uint32_t n = consumer_of(session); n < fleet->subscription_count;
             n += fleet->consumer_count) {
            if (subscriptions[n].service != service || !subscriptions[n].is_watching)
                continue;
            subscriptions[n].is_watching = false;
            list(session, n);
            return;
        }
    }
    session_fail(session, "wrong content: no watch calls for event %d on %.*s", event,
                 SLICE_ARGS(path));
}

void consumers_init(struct run *run, const struct fleet *planned, const struct node_set *parents,
                    void (*on_delivered)(struct driver *driver))
{
    fleet = planned;
    services = parents;
    delivered = on_delivered;
    changes = run_alloc(run, fleet->instance_count, sizeof *changes);
    subscriptions = run_alloc(run, fleet->subscription_count, sizeof *subscriptions);
    listings = run_alloc(run, fleet->consumer_count, sizeof *listings);

    size_t seen_bytes = 0;
    size_t largest = 0;
    for (uint32_t i = 0; i < fleet->application_count; i++) {
        const struct application *a = &fleet->applications[i];
        seen_bytes += (size_t)SERVICES_PER_APPLICATION * a->subscribers * a->instances;
        largest = GREATER(largest, (size_t)a->instances);
    }
    uint8_t *next = run_alloc(run, seen_bytes + fleet->consumer_count * largest, 1);
    for (uint32_t i = 0; i < fleet->consumer_count; i++, next += largest)
        listings[i].listed = next;
    struct subscription *subscription = subscriptions;
    for (uint32_t s = 0; s < fleet->application_count * SERVICES_PER_APPLICATION; s++) {
        const struct application *a = fleet_application(fleet, s);
        for (uint32_t i = 0; i < a->subscribers; i++, next += a->instances)
            *subscription++ = (struct subscription){.service = s, .seen = next};
    }
}

void consumers_prepare(struct session *session)
{
    session->driver->runner->on_event = on_event;
    session->take_part = take_part;
}

void consumers_subscribe(struct session *session)
{
    if (session->index < fleet->instance_count) {
        consumers_expect_change(session->driver, (uint32_t)session->index, 0);
        return;
    }
    for (uint32_t n = consumer_of(session); n < fleet->subscription_count;
         n += fleet->consumer_count)
        list(session, n);
}

void consumers_expect_change(struct driver *driver, uint32_t instance, int64_t since_ns)
{
    struct changes *own = &changes[instance];
    own->since_ns[++own->begun % 2] = since_ns;
    own->undelivered += SERVICES_PER_APPLICATION;
    driver->awaited += SERVICES_PER_APPLICATION;
}

bool consumers_have_all_changes(uint32_t instance)
{
    return changes[instance].undelivered == 0;
}

uint64_t consumers_listed_bytes(void)
{
    return listed_bytes;
}
