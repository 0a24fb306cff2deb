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
    void *context;
};

unsigned front_reactor_count(const struct front *front)
{
    return front->reactor_count;
}

static void copy_figures(void *context)
{
    const struct survey *survey = context;
    const struct reactor *reactor = survey->reactor;
    const struct desk *desk = &reactor->desk;
    struct reactor_figures *out = survey->context;
    out->mode = desk->mode;
    out->zxid = desk->zxid;
    out->connections = (int64_t)reactor->open_connections;
    out->sessions = (int64_t)desk->sessions.count;
    out->local_sessions = desk->local_sessions;
    out->outstanding = (int64_t)desk->submitted;
    out->rejected = reactor->counters.rejected;
    out->handshakes_timed_out = reactor->counters.handshakes_timed_out;
    out->tls_failures = reactor->counters.tls_failures;
    out->bytes_received = reactor->counters.bytes_received;
    out->bytes_sent = reactor->counters.bytes_sent;
    out->turns = reactor->counters.turns;
    out->cpu_us = clock_read_us(CLOCK_THREAD_CPUTIME_ID);
    out->watches = desk->watches.counts;
    out->desk = desk->statistics;
}

static void catch_up_and_copy(void *context)
{
    reactor_serve(((struct survey *)context)->reactor);
    copy_figures(context);
}

void front_figures(struct front *front, unsigned reactor, struct reactor_figures *out)
{
    struct survey survey = {.reactor = front->reactors[reactor], .context = out};
    loop_call(survey.reactor->loop, catch_up_and_copy, &survey);
}

static void survey_reactors(struct front *front, void (*slice)(void *context), struct survey survey)
{
    for (unsigned i = 0; i < front->reactor_count; i++) {
        survey.reactor = front->reactors[i];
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
            if (!caller_is_closing(&connection->caller))
                survey->visit_connection(survey, connection);
        }
    }
    survey->more = survey->cursor < table->bucket_count;
}

static void show_connection(struct survey *survey, struct connection *connection)
{
    const struct caller *caller = &connection->caller;
    struct connection_figures figures = {
        .peer = connection->peer,
        .secure = connection->tls != NULL,
        .reading = caller->wait == CALLER_WANTS_INPUT,
        .established_wall_ms = connection->established_wall_ms,
        .session = caller->session,
        .timeout_ms = caller->timeout_ms,
        .queued = caller->queued,
        .backlog_bytes = caller_backlog_bytes(caller),
        .statistics = caller->statistics,
    };
    survey->show_connection(survey->context, &figures);
}

void front_each_connection(struct front *front,
                           void (*visit)(void *context, const struct connection_figures *figures),
                           void *context)
{
    survey_reactors(front, slice_of_connections,
                    (struct survey){.visit_connection = show_connection,
                                    .show_connection = visit,
                                    .context = context});
}

static void show_watch(void *context, struct watcher *watcher, struct slice path, unsigned kinds)
{
    const struct survey *survey = context;
    const struct caller *caller = CONTAINER_OF(watcher, struct caller, watcher);
    if (!caller_is_closing(caller))
        survey->show_watch(survey->context, caller->session, path, kinds);
}

static void slice_of_watches(void *context)
{
    struct survey *survey = context;
    if (survey->cursor == 0)
        reactor_serve(survey->reactor);
    survey->more = watch_table_visit(&survey->reactor->desk.watches, &survey->cursor,
                                     VISITS_PER_SLICE, show_watch, survey);
}

void front_each_watch(struct front *front,
                      void (*visit)(void *context, int64_t session, struct slice path,
                                    unsigned kinds),
                      void *context)
{
    survey_reactors(front, slice_of_watches,
                    (struct survey){.show_watch = visit, .context = context});
}

static void reset_statistics(void *context)
{
    struct desk_statistics *statistics = &((struct survey *)context)->reactor->desk.statistics;
    statistics->packets_received = statistics->packets_sent = statistics->auth_failures = 0;
    statistics->read_latency_us = statistics->write_latency_us = (struct histogram){0};
}

void front_reset_statistics(struct front *front)
{
    survey_reactors(front, reset_statistics, (struct survey){0});
}

static void reset_connection(struct survey *survey, struct connection *connection)
{
    (void)survey;
    connection->caller.statistics = caller_statistics_at_start();
}

void front_reset_connection_statistics(struct front *front)
{
    survey_reactors(front, slice_of_connections,
                    (struct survey){.visit_connection = reset_connection});
}
