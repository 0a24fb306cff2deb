/* world.c: draws an ensemble from a seed, and runs its events in order. */
#include "tests/simulator/world.h"

#include "core/base/hash.h"
#include "tests/disk/faulty_disk.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MOST_EVENTS = 1000 * 1000
};

struct event {
    int64_t at_us;
    uint64_t order;
    event_handler *handler;
    void *subject;
    uint64_t generation;
};

uint64_t random_below(struct world *w, uint64_t bound)
{
    w->random_state++;
    uint64_t bits = hash_number(hash_number(hash_number(w->random_state)));
    return (uint64_t)((unsigned __int128)bits * bound >> 64);
}

bool random_percent(struct world *w, int percent)
{
    return random_below(w, 100) < (uint64_t)percent;
}

int64_t random_delay_us(struct world *w, int64_t usual_us)
{
    int64_t most_us = !w->calm && random_percent(w, 3) ? RARE_DELAY_FACTOR * usual_us : usual_us;
    return 1 + (int64_t)random_below(w, (uint64_t)most_us);
}

struct server *random_server(struct world *w)
{
    return &w->servers[random_below(w, w->server_count)];
}

static void print_line(FILE *to, const struct world *w, const char *format, va_list arguments)
{
    fprintf(to, "%10.3f ", (double)w->now_us / MS);
    if (w->running != NULL)
        fprintf(to, "[%" PRId64 "] ", w->running->id);
    vfprintf(to, format, arguments);
    fputc('\n', to);
    fflush(to);
}

void world_trace(const struct world *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, w, format, arguments);
    va_end(arguments);
}

void world_fail(const struct world *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, w, format, arguments);
    va_end(arguments);
    abort();
}

static bool is_earlier(const struct event *a, const struct event *b)
{
    return a->at_us != b->at_us ? a->at_us < b->at_us : a->order < b->order;
}

/* The events are a binary heap. */
void world_schedule(struct world *w, int64_t delay_us, event_handler *handler, void *subject,
                    uint64_t generation)
{
    struct event event = {w->now_us + delay_us, w->events_made++, handler, subject, generation};
    size_t at = w->events.size / sizeof event;
    buffer_extend(&w->events, sizeof event);
    struct event *heap = (struct event *)w->events.data;
    for (; at > 0 && is_earlier(&event, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

static struct event take_next_event(struct world *w)
{
    struct event *heap = (struct event *)w->events.data;
    struct event first = heap[0];
    w->events.size -= sizeof first;
    size_t count = w->events.size / sizeof first;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_earlier(&heap[child + 1], &heap[child]);
        if (!is_earlier(&heap[child], &heap[count]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return first;
}

static struct membership *parse_membership(const struct buffer *text)
{
    struct error error;
    struct membership *m = membership_parse(buffer_slice(text), &error);
    ASSERT(m != NULL);
    return m;
}

static void put_member(struct buffer *text, size_t id, bool observer)
{
    buffer_printf(text, "server.%zu=h%zu:2888:3888:%s;2181\n", id, id,
                  observer ? "observer" : "participant");
}

/* A spare knows the members and calls itself an observer, until a reconfig lets it in. */
static struct membership *draw_members(struct world *w)
{
    size_t voters = random_percent(w, 55) ? 3 : 5;
    int observer_percent = w->settings.quorum.observer_master_port != 0 ? 90 : 25;
    size_t members = voters + (random_percent(w, observer_percent) ? 1 + random_below(w, 2) : 0);
    w->server_count = members + (w->settings.quorum.reconfig_enabled ? random_below(w, 3) : 0);

    struct buffer text = {0};
    for (size_t id = 1; id <= members; id++)
        put_member(&text, id, id > voters);
    if (voters == 5 && random_percent(w, 15))
        buffer_printf(&text, "%s",
                      random_percent(w, 50) ? "group.1=1:2:3\ngroup.2=4\ngroup.3=5\n"
                                            : "group.1=1:2:3:4:5\nweight.1=2\nweight.5=0\n");
    size_t shared_bytes = text.size;
    struct membership *first = parse_membership(&text);
    for (size_t id = 1; id <= w->server_count; id++) {
        text.size = shared_bytes;
        if (id > members)
            put_member(&text, id, true);
        w->servers[id - 1].stored_active = parse_membership(&text);
    }
    buffer_free(&text);
    return first;
}

static void draw_settings(struct world *w, const struct settings *defaults)
{
    struct settings *s = &w->settings;
    *s = *defaults;
    s->standalone = false;
    s->tick_ms = TICK_MS;
    s->quorum.init_limit_ticks = 5;
    s->quorum.sync_limit_ticks = 2;
    s->quorum.connect_timeout_ms = 2 * TICK_MS;
    s->quorum.election_timeout_ms = 200 + (int32_t)random_below(w, 800);
    s->quorum.reconfig_enabled = random_percent(w, 50);
    s->quorum.standalone_enabled = random_percent(w, 50);
    s->quorum.observers_log = random_percent(w, 60);
    s->quorum.observer_master_port = random_percent(w, 35) ? 2191 : 0;
    s->quorum.read_only_mode = random_percent(w, 30);
    s->session.min_timeout_ms = TICK_MS;
    s->client.outstanding_limit = random_percent(w, 15) ? 6 : s->client.outstanding_limit;
    s->containers.check_interval_ms = 3 * TICK_MS;
    s->access.skip_acl = s->prepare.access.skip_acl = true;

    w->network_us = 100 << random_below(w, 7);
    w->disk_us = 200 << random_below(w, 8);
    w->backlog_scale = random_percent(w, 25) ? 8192 : 1;
    w->ambush_percent = random_percent(w, 50) ? (int)random_below(w, 40) : 0;
}

/* Small limits bring within a short run what real ones take hours to reach. */
static void draw_servers(struct world *w)
{
    struct consensus_options options = {
        .cache_bytes = random_percent(w, 50) ? 100 << random_below(w, 6) : 0,
        .backlog_bytes = random_percent(w, 10) ? 4096 : 0,
        .open_txns = random_percent(w, 10) ? 4 : 0,
        .final_counter = random_percent(w, 10) ? 40 + (uint32_t)random_below(w, 40) : 0,
    };
    bool mixed = w->mixed = random_percent(w, 25);
    int founder_percent = random_percent(w, 25) ? 60 : 0;
    int late_percent = random_percent(w, 40) ? 50 : 0;
    /* Only a Paddock leader makes sure that it still leads before it refills a member. */
    w->losses_left = !mixed && random_percent(w, 75) ? 1 + (int)random_below(w, 6) : 0;
    for (size_t i = 0; i < w->server_count; i++) {
        struct server *s = &w->servers[i];
        s->world = w;
        s->id = (int64_t)i + 1;
        s->options = options;
        s->options.no_extensions = mixed && random_percent(w, 50);
        s->disk = faulty_disk_create(random_below(w, UINT64_MAX));
        s->has_forgotten = true;
        /* A ZooKeeper that has no data votes. One of ours with no extensions and no weight
         * cannot show that it has none. */
        if (s->options.no_extensions || (mixed && s->stored_active->hierarchical) ||
            random_percent(w, founder_percent))
            disk_loss_allow_founding(s);
        server_start_after(s, random_percent(w, late_percent) ? (int64_t)random_below(w, 3000 * MS)
                                                              : 0);
    }
}

static void free_world(struct world *w)
{
    for (size_t i = 0; i < w->server_count; i++) {
        struct server *s = &w->servers[i];
        server_crash(s, CRASH_KILL, -1);
        faulty_disk_destroy(s->disk);
        membership_free(s->stored_active);
        membership_free(s->stored_proposed);
    }
    network_free(w);
    client_network_free(w);
    record_free(w->record);
    buffer_free(&w->events);
    buffer_free(&w->sessions);
    buffer_free(&w->kept_tokens);
    buffer_free(&w->password_forms);
}

static const struct world *traced_world;

static void trace_log(enum log_level level, const char *line)
{
    (void)level;
    world_trace(traced_world, "%s", line);
}

uint64_t world_run(uint64_t seed, bool tracing, struct coverage *coverage)
{
    struct world *w = must_zalloc(sizeof *w);
    w->random_state = hash_number(seed + 1);
    w->tracing = tracing;
    w->coverage = coverage;
    list_init(&w->connections);
    traced_world = w;
    log_set_sink(tracing ? trace_log : NULL, LOG_LEVEL_DEBUG);

    struct settings *defaults = settings_defaults();
    draw_settings(w, defaults);
    w->record = record_create(draw_members(w));
    draw_servers(w);
    clients_start(w);
    faults_start(w);

    for (int count = 0; !w->finished; count++) {
        REQUIRE(w, count < MOST_EVENTS, "the ensemble is busy without end");
        struct event event = take_next_event(w);
        w->now_us = event.at_us;
        w->running = NULL;
        w->fingerprint = hash_number(w->fingerprint + (uint64_t)event.at_us) + event.order;
        event.handler(w, event.subject, event.generation);
        coverage->events++;
    }

    uint64_t fingerprint = w->fingerprint;
    free_world(w);
    log_set_sink(NULL, LOG_LEVEL_ERROR);
    settings_free(defaults);
    free(w);
    return fingerprint;
}
