#include "io/server/reactor/internal.h"

#include <stdio.h>

enum {
    SWEEP_MS = 100,
    TOUCH_DELAY_MS = 20,
    SHUTDOWN_TIME_MS = 500,
};

/* Returns how many it dropped. */
static int64_t drop_overdue(struct reactor *reactor, struct list *connections)
{
    int64_t dropped = 0;
    LIST_EACH (link, connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, by_deadline);
        if (connection->deadline_ms > loop_now_ms(reactor->loop))
            break;
        list_remove(link);
        client_conn_close(&connection->client, CONN_DROPPED);
        dropped++;
    }
    return dropped;
}

static void sweep(struct timer *timer)
{
    struct reactor *reactor = CONTAINER_OF(timer, struct reactor, sweep_timer);
    reactor->counters.handshakes_timed_out += drop_overdue(reactor, &reactor->greeting);
    drop_overdue(reactor, &reactor->closing);
}

static void send_touches(struct timer *timer)
{
    struct reactor *reactor = CONTAINER_OF(timer, struct reactor, touch_timer);
    shard_touch_held_up(&reactor->shard);
    queue_pair_send_touches(reactor->queue_pair, &reactor->shard);
}

static void set_timers(struct reactor *reactor)
{
    const struct shard *shard = &reactor->shard;
    int64_t now_ms = loop_now_ms(reactor->loop);
    if (!timer_is_armed(&reactor->touch_timer) &&
        (shard->touches.size > 0 || !list_is_empty(&shard->held_up))) {
        int32_t delay_ms = LESSER(shard->settings->session.min_timeout_ms / 8, TOUCH_DELAY_MS);
        loop_set_timer(reactor->loop, &reactor->touch_timer, now_ms + GREATER(delay_ms, 1));
    }
    int64_t pacer_us = event_pacer_due_us(&shard->pacer);
    if (pacer_us > shard->now_us && pacer_us != INT64_MAX && !timer_is_armed(&reactor->pacer_timer))
        loop_set_timer(reactor->loop, &reactor->pacer_timer, pacer_us / 1000 + 1);
    int64_t review_us = shard_review_due_us(shard);
    if (review_us != INT64_MAX && (!timer_is_armed(&reactor->review_timer) ||
                                   review_us / 1000 + 1 < reactor->review_timer.deadline_ms))
        loop_set_timer(reactor->loop, &reactor->review_timer, review_us / 1000 + 1);
    int64_t delayed_us = deadline_heap_due_us(&shard->delayed);
    if (delayed_us != INT64_MAX)
        loop_set_timer(reactor->loop, &reactor->rate_timer, delayed_us / 1000 + 1);
    if (!timer_is_armed(&reactor->sweep_timer) &&
        !(list_is_empty(&reactor->greeting) && list_is_empty(&reactor->closing)))
        loop_set_timer(reactor->loop, &reactor->sweep_timer, now_ms + SWEEP_MS);
}

void reactor_serve(struct reactor *reactor)
{
    struct shard *shard = &reactor->shard;
    size_t work_before = shard->work;
    shard_begin_turn(shard, loop_now_us(reactor->loop));
    queue_pair_catch_up(reactor->queue_pair, shard);
    shard_release_events(shard);
    shard_release_delayed(shard);

    /* Set aside, so that a connection that wants more waits for the others. */
    struct list ready_list;
    list_init(&ready_list);
    list_append_all(&ready_list, &shard->ready_list);
    while (!list_is_empty(&ready_list))
        connection_advance(
            connection_of(CONTAINER_OF(ready_list.next, struct client_conn, in_ready_list)));

    shard_end_turn(shard);
    queue_pair_end_turn(reactor->queue_pair, shard);
    if (shard->work - work_before >= SMALL_WORK || !list_is_empty(&shard->ready_list))
        loop_gather_all(reactor->loop);
    set_timers(reactor);
    reactor->counters.turns++;
}

static bool has_work(void *context)
{
    struct reactor *reactor = context;
    return shard_has_work(&reactor->shard) || queue_pair_has_entries(reactor->queue_pair);
}

static void *run(void *context)
{
    struct reactor *reactor = context;
    if (reactor->cpu >= 0 && cpu_pin(reactor->cpu) < 0)
        log_warn("cannot pin a reactor to CPU %d", reactor->cpu);
    loop_attach(reactor->loop);
    /* The last entry, which makes the shard let go of the tree, may be many turns away. */
    while (!reactor->ending || queue_pair_has_entries(reactor->queue_pair)) {
        loop_turn(reactor->loop, has_work, reactor);
        reactor_serve(reactor);
        if (reactor->shutting_down && reactor->connections.count == 0) {
            reactor->shutting_down = false;
            sem_post(&reactor->shut_down);
        }
    }
    return NULL;
}

struct reactor *reactor_create(struct reactor_group *reactor_group, unsigned index,
                               struct reactor_sizing sizing, struct error *error)
{
    struct reactor *reactor = must_zalloc_aligned(sizeof *reactor);
    reactor->loop = loop_create(sizing.submission_entries, error);
    if (reactor->loop == NULL)
        goto free_reactor;
    struct pool_options pool = {.buffer_count = POOL_BUFFERS, .buffer_bytes = POOL_BUFFER_BYTES};
    reactor->pool = loop_add_pool(reactor->loop, pool, error);
    if (reactor->pool == NULL)
        goto destroy_loop;
    pool.buffer_bytes = SMALL_POOL_BUFFER_BYTES;
    reactor->small_pool = loop_add_pool(reactor->loop, pool, error);
    if (reactor->small_pool == NULL)
        goto destroy_loop;

    reactor->reactor_group = reactor_group;
    reactor->cpu = sizing.pinned ? cpu_at(index + 1) : -1;
    reactor->queue_pair = gateway_open_queue_pair(reactor_group->gateway, index, reactor->loop);
    reactor->sweep_timer.fire = sweep;
    reactor->touch_timer.fire = send_touches;
    reactor->pacer_timer.fire = timer_only_wakes;
    reactor->review_timer.fire = timer_only_wakes;
    reactor->rate_timer.fire = timer_only_wakes;
    slow_readers_init(reactor);
    list_init(&reactor->greeting);
    list_init(&reactor->closing);
    sem_init(&reactor->shut_down, 0, 0);
    shard_init(&reactor->shard, reactor_group->settings, &reactor_shard_host,
               gateway_budgets(reactor_group->gateway), index, reactor_group->reactor_count);
    reactor->shard.rate_limits = reactor_group->rate_limits;
    return reactor;

destroy_loop:
    loop_destroy(reactor->loop);
free_reactor:
    free(reactor);
    return NULL;
}

void reactor_start(struct reactor *reactor)
{
    char name[16];
    snprintf(name, sizeof name, "reactor-%u", reactor->shard.index);
    reactor->thread = thread_start(name, run, reactor);
}

static void begin_shutdown(void *context)
{
    struct reactor *reactor = context;
    reactor->shutting_down = true;
    for (size_t i = 0; i < reactor->connections.bucket_count; i++) {
        for (struct table_link *link = reactor->connections.buckets[i]; link; link = link->next)
            client_conn_close(&CONTAINER_OF(link, struct connection, by_generation)->client,
                              CONN_CLOSING);
    }
    /* The last replies get a moment to leave. */
    reactor_serve(reactor);
    LIST_EACH (link, &reactor->closing) {
        CONTAINER_OF(link, struct connection, by_deadline)->deadline_ms =
            loop_now_ms(reactor->loop) + SHUTDOWN_TIME_MS;
    }
}

void reactor_begin_shutdown(struct reactor *reactor)
{
    loop_call(reactor->loop, begin_shutdown, reactor);
}

void reactor_await_shutdown(struct reactor *reactor)
{
    while (sem_wait(&reactor->shut_down) != 0)
        continue;
}

static void end(void *context)
{
    ((struct reactor *)context)->ending = true;
}

void reactor_stop(struct reactor *reactor)
{
    loop_call(reactor->loop, end, reactor);
    pthread_join(reactor->thread, NULL);
}

void reactor_destroy(struct reactor *reactor)
{
    loop_destroy(reactor->loop);
    shard_free(&reactor->shard);
    table_free(&reactor->connections);
    buffer_free(&reactor->scratch);
    sem_destroy(&reactor->shut_down);
    free(reactor);
}
