#include "io/server/reactor/inspect.h"

#include "io/os/clock.h"
#include "io/server/reactor/internal.h"

enum {
    VISITS_PER_SLICE = 1024
};

struct survey {
    struct reactor *reactor;
    size_t cursor;
    bool more;
    void (*visit_connection)(struct survey *survey, struct connection *connection);
    void (*show_connection)(void *context, const struct connection_figures *figures);
    void (*show_watch)(void *context, int64_t session, struct slice path, unsigned kinds);
    void (*show_sample)(void *context, const struct path_sample *sample, double per_s);
    void (*show_slow_request)(void *context, const struct slow_request *request);
    int32_t window_ms;
    void *context;
};

unsigned reactor_group_size(const struct reactor_group *reactor_group)
{
    return reactor_group->reactor_count;
}

static void copy_figures(void *context)
{
    const struct survey *survey = context;
    const struct reactor *reactor = survey->reactor;
    const struct shard *shard = &reactor->shard;
    struct reactor_figures *out = survey->context;
    out->mode = shard->mode;
    out->zxid = shard->zxid;
    out->connections = (int64_t)reactor->open_connections;
    out->sessions = (int64_t)shard->sessions.count;
    out->local_sessions = shard->local_sessions;
    out->sessions_to_move = timer_is_armed(&reactor->drain.timer) ? out->sessions : 0;
    out->outstanding = (int64_t)shard->submitted;
    out->rejected = reactor->counters.rejected + shard->statistics.handshakes_throttled;
    out->connections_delayed = reactor->counters.connections_delayed;
    out->waiting_for_rate = (int64_t)deadline_heap_count(&shard->delayed);
    out->drop_probability = connection_throttle_drop_probability(shard->rate_limits.handshakes);
    out->handshakes_timed_out = reactor->counters.handshakes_timed_out;
    out->tls_failures = reactor->counters.tls_failures;
    out->bytes_received = reactor->counters.bytes_received;
    out->bytes_sent = reactor->counters.bytes_sent;
    out->turns = reactor->counters.turns;
    out->stream_lag_entries = (int64_t)(shard->entries_published - shard->entries_taken);
    out->output_bytes = (int64_t)shard->output_account.used_bytes;
    out->request_bytes = (int64_t)shard->request_account.used_bytes;
    out->output_budget_bytes = (int64_t)shard->output_account.budget->limit_bytes;
    out->request_budget_bytes = (int64_t)shard->request_account.budget->limit_bytes;
    out->cpu_us = clock_read_us(CLOCK_THREAD_CPUTIME_ID);
    out->watches = shard->watches.counts;
    out->shard = shard->statistics;
}

static void catch_up_and_copy(void *context)
{
    reactor_serve(((struct survey *)context)->reactor);
    copy_figures(context);
}

void reactor_group_figures(struct reactor_group *reactor_group, unsigned reactor,
                           struct reactor_figures *out)
{
    struct survey survey = {.reactor = reactor_group->reactors[reactor], .context = out};
    loop_call(survey.reactor->loop, catch_up_and_copy, &survey);
}

static void survey_reactors(struct reactor_group *reactor_group, void (*slice)(void *context),
                            struct survey survey)
{
    for (unsigned i = 0; i < reactor_group->reactor_count; i++) {
        survey.reactor = reactor_group->reactors[i];
        survey.cursor = 0;
        do
            loop_call(survey.reactor->loop, slice, &survey);
        while (survey.more);
    }
}

static void slice_of_connections(void *context)
{
    struct survey *survey = context;
    const struct table *table = &survey->reactor->connections;
    size_t end = LESSER(survey->cursor + VISITS_PER_SLICE, table->bucket_count);
    for (; survey->cursor < end; survey->cursor++) {
        for (struct table_link *link = table->buckets[survey->cursor]; link; link = link->next) {
            struct connection *connection = CONTAINER_OF(link, struct connection, by_generation);
            if (!client_conn_is_closing(&connection->client))
                survey->visit_connection(survey, connection);
        }
    }
    survey->more = survey->cursor < table->bucket_count;
}

static void show_connection(struct survey *survey, struct connection *connection)
{
    const struct client_conn *client = &connection->client;
    struct connection_figures figures = {
        .peer = connection->peer,
        .secure = connection->tls != NULL,
        .reading = client->wait == CONN_WANTS_INPUT,
        .established_wall_ms = connection->established_wall_ms,
        .session = client->session,
        .timeout_ms = client->timeout_ms,
        .queued = client->queued,
        .backlog_bytes = client_conn_backlog_bytes(client),
        .statistics = client->statistics,
        .rates = traffic_meter_rates(&connection->traffic, loop_now_us(survey->reactor->loop),
                                     client->statistics.packets_received),
        .watches = client->watcher.counts,
        .identities = buffer_slice(&client->identities->bytes),
    };
    survey->show_connection(survey->context, &figures);
}

void reactor_group_each_connection(struct reactor_group *reactor_group,
                                   void (*visit)(void *context,
                                                 const struct connection_figures *figures),
                                   void *context)
{
    survey_reactors(reactor_group, slice_of_connections,
                    (struct survey){.visit_connection = show_connection,
                                    .show_connection = visit,
                                    .context = context});
}

static void show_watch(void *context, struct watcher *watcher, struct slice path, unsigned kinds)
{
    const struct survey *survey = context;
    const struct client_conn *client = CONTAINER_OF(watcher, struct client_conn, watcher);
    if (!client_conn_is_closing(client))
        survey->show_watch(survey->context, client->session, path, kinds);
}

static void slice_of_watches(void *context)
{
    struct survey *survey = context;
    if (survey->cursor == 0)
        reactor_serve(survey->reactor);
    survey->more = watch_table_visit(&survey->reactor->shard.watches, &survey->cursor,
                                     VISITS_PER_SLICE, show_watch, survey);
}

void reactor_group_each_watch(struct reactor_group *reactor_group,
                              void (*visit)(void *context, int64_t session, struct slice path,
                                            unsigned kinds),
                              void *context)
{
    survey_reactors(reactor_group, slice_of_watches,
                    (struct survey){.show_watch = visit, .context = context});
}

static void show_samples(void *context)
{
    const struct survey *survey = context;
    const struct sampler *sampler = &survey->reactor->shard.sampler;
    reactor_serve(survey->reactor);
    struct sample_window window =
        sampler_window(sampler, clock_now_us(), (int64_t)survey->window_ms * 1000);
    for (size_t age = 0; age < window.count; age++)
        survey->show_sample(survey->context, sampler_at(sampler, age), window.per_s);
}

void reactor_group_each_sample(struct reactor_group *reactor_group, int32_t window_ms,
                               void (*visit)(void *context, const struct path_sample *sample,
                                             double per_s),
                               void *context)
{
    survey_reactors(
        reactor_group, show_samples,
        (struct survey){.show_sample = visit, .window_ms = window_ms, .context = context});
}

static void show_slow_requests(void *context)
{
    const struct survey *survey = context;
    const struct slow_requests *slow = &survey->reactor->shard.slow_requests;
    for (size_t i = 0; i < LESSER(slow->count, (uint64_t)MOST_SLOW_REQUESTS); i++)
        survey->show_slow_request(survey->context, &slow->ring[i]);
}

void reactor_group_each_slow_request(struct reactor_group *reactor_group,
                                     void (*visit)(void *context,
                                                   const struct slow_request *request),
                                     void *context)
{
    survey_reactors(reactor_group, show_slow_requests,
                    (struct survey){.show_slow_request = visit, .context = context});
}

static void reset_statistics(void *context)
{
    struct shard_statistics *statistics = &((struct survey *)context)->reactor->shard.statistics;
    statistics->packets_received = statistics->packets_sent = statistics->auth_failures = 0;
    statistics->last_response_us = 0;
    statistics->read_latency_us = statistics->write_latency_us = (struct histogram){0};
}

void reactor_group_reset_statistics(struct reactor_group *reactor_group)
{
    survey_reactors(reactor_group, reset_statistics, (struct survey){0});
}

static void reset_connection(struct survey *survey, struct connection *connection)
{
    connection->traffic = traffic_meter_start(loop_now_us(survey->reactor->loop));
    connection->client.statistics = client_conn_statistics_at_start();
}

void reactor_group_reset_connection_statistics(struct reactor_group *reactor_group)
{
    survey_reactors(reactor_group, slice_of_connections,
                    (struct survey){.visit_connection = reset_connection});
}

struct shedding {
    int32_t percent;
    int32_t owed_percent; /* of one connection */
    int64_t closed;
};

static void shed_connection(struct survey *survey, struct connection *connection)
{
    struct shedding *shedding = survey->context;
    if (connection->client.stage != CONN_IN_SESSION)
        return;
    shedding->owed_percent += shedding->percent;
    if (shedding->owed_percent < 100)
        return;
    shedding->owed_percent -= 100;
    shedding->closed++;
    client_conn_close(&connection->client, CONN_CLOSING);
}

int64_t reactor_group_shed(struct reactor_group *reactor_group, int32_t percent)
{
    /* Half is owed from the start, which rounds the count to the nearest. */
    struct shedding shedding = {.percent = percent, .owed_percent = 50};
    survey_reactors(reactor_group, slice_of_connections,
                    (struct survey){.visit_connection = shed_connection, .context = &shedding});
    return shedding.closed;
}
