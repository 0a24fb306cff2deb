/* drain.c: takes no new sessions, and closes the others' connections at an even pace, so that their
 * clients go to other members without a rush. */
#include "core/tree/view.h"
#include "io/server/reactor/inspect.h"
#include "io/server/reactor/internal.h"

enum {
    STEP_MS = 20,
    BUCKETS_PER_STEP = 1024,
    /* A client cannot know whether a write that was under way took effect. So connections with
     * nothing under way go first, for as long as that keeps the pace within this. */
    PATIENCE_MS = 1000,
};

/* How many sessions may be left at that time. */
static size_t allowed_at(const struct drain *drain, int64_t at_ms)
{
    int64_t left_ms = LESSER(drain->began_ms + drain->over_ms - at_ms, drain->over_ms);
    if (at_ms < drain->began_ms)
        return SIZE_MAX;
    return left_ms <= 0 ? 0 : drain->sessions_at_start * (size_t)left_ms / (size_t)drain->over_ms;
}

/* No other member knows a local session, so moving it would end it. */
static bool must_stay(const struct client_conn *client)
{
    const struct shard *shard = client->shard;
    if (!client->local_session)
        return false;
    tree_reader_enter(shard->reader);
    bool is_upgraded = view_find_session(shard->tree, shard->view, client->session) != NULL;
    tree_reader_leave(shard->reader);
    return !is_upgraded;
}

static bool is_idle(const struct connection *connection)
{
    return connection->client.first == NULL && connection->arrived.size == 0 &&
           connection->input.size == 0 && connection->raw.size == 0;
}

static void visit(struct connection *connection, int64_t now_ms)
{
    struct client_conn *client = &connection->client;
    struct drain *drain = &connection->reactor->drain;
    bool in_session = client->stage == CONN_IN_SESSION;
    if (in_session ? must_stay(client) : client->stage != CONN_HANDSHAKING)
        return;
    drain->clear_buckets = 0;
    if (in_session && client->shard->sessions.count >
                          allowed_at(drain, is_idle(connection) ? now_ms : now_ms - PATIENCE_MS))
        client_conn_close(client, CONN_CLOSING);
}

static void step(struct timer *timer)
{
    struct reactor *reactor = CONTAINER_OF(timer, struct reactor, drain.timer);
    struct drain *drain = &reactor->drain;
    const struct table *table = &reactor->connections;
    int64_t now_ms = loop_now_ms(reactor->loop);
    /* Buckets split and merge as connections come and go, so one clear round may miss some. */
    size_t enough_buckets = 2 * table->bucket_count;
    for (size_t i = 0; i < LESSER(table->bucket_count, (size_t)BUCKETS_PER_STEP); i++) {
        drain->clear_buckets++;
        for (struct table_link *link = table->buckets[drain->cursor++ % table->bucket_count];
             link != NULL; link = link->next)
            visit(CONTAINER_OF(link, struct connection, by_generation), now_ms);
    }
    if (drain->clear_buckets <= enough_buckets && table->count > 0)
        loop_set_timer(reactor->loop, timer, now_ms + STEP_MS);
}

struct drain_order {
    struct reactor *reactor;
    bool drains;
    int64_t over_ms;
};

static void take_order(void *context)
{
    const struct drain_order *order = context;
    struct reactor *reactor = order->reactor;
    timer_cancel(&reactor->drain.timer);
    reactor->shard.refuses_sessions = order->drains;
    reactor->drain = (struct drain){.timer.fire = step,
                                    .began_ms = loop_now_ms(reactor->loop),
                                    .over_ms = order->over_ms,
                                    .sessions_at_start = reactor->shard.sessions.count};
    if (order->drains)
        loop_set_timer(reactor->loop, &reactor->drain.timer, reactor->drain.began_ms);
}

static void give_order(struct reactor_group *reactor_group, struct drain_order order)
{
    STORE_RELAXED(reactor_group->draining, order.drains);
    for (unsigned i = 0; i < reactor_group->reactor_count; i++) {
        order.reactor = reactor_group->reactors[i];
        loop_call(order.reactor->loop, take_order, &order);
    }
}

void reactor_group_drain(struct reactor_group *reactor_group, int64_t over_ms)
{
    give_order(reactor_group, (struct drain_order){.drains = true, .over_ms = over_ms});
}

void reactor_group_cancel_drain(struct reactor_group *reactor_group)
{
    give_order(reactor_group, (struct drain_order){.drains = false});
}

bool reactor_group_is_draining(const struct reactor_group *reactor_group)
{
    return LOAD_RELAXED(reactor_group->draining);
}
