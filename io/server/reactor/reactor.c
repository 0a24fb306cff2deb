#include "io/server/reactor/internal.h"

#include <sched.h>
#include <stdio.h>

enum {
    SUBMISSION_ENTRIES = 1024,
    SWEEP_MS = 100,
    TOUCH_DELAY_MS = 20,
    DRAINING_TIME_MS = 500,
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
        caller_close(&connection->caller, CALLER_DROPPED);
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
    desk_touch_held_up(&reactor->desk);
    lane_send_touches(reactor->lane, &reactor->desk);
}

static void set_timers(struct reactor *reactor)
{
    const struct desk *desk = &reactor->desk;
    int64_t now_ms = loop_now_ms(reactor->loop);
    if (!timer_is_armed(&reactor->touch_timer) &&
        (desk->touches.size > 0 || !list_is_empty(&desk->held_up))) {
        int32_t delay_ms = LESSER(desk->settings->session.min_timeout_ms / 8, TOUCH_DELAY_MS);
        loop_set_timer(reactor->loop, &reactor->touch_timer, now_ms + GREATER(delay_ms, 1));
    }
    int64_t audience_us = audience_due_us(&desk->audience);
    if (audience_us > desk->now_us && audience_us != INT64_MAX &&
        !timer_is_armed(&reactor->audience_timer))
        loop_set_timer(reactor->loop, &reactor->audience_timer, audience_us / 1000 + 1);
    if (!timer_is_armed(&reactor->sweep_timer) &&
        !(list_is_empty(&reactor->greeting) && list_is_empty(&reactor->closing)))
        loop_set_timer(reactor->loop, &reactor->sweep_timer, now_ms + SWEEP_MS);
}

void reactor_serve(struct reactor *reactor)
{
    struct desk *desk = &reactor->desk;
    desk_begin_turn(desk, loop_now_us(reactor->loop));
    lane_catch_up(reactor->lane, desk);
    desk_call_audience(desk);

    /* Set aside, so that a connection that wants more waits for the others. */
    struct list attention;
    list_init(&attention);
    list_append_all(&attention, &desk->attention);
    while (!list_is_empty(&attention))
        connection_advance(connection_of(CONTAINER_OF(attention.next, struct caller, attention)));

    desk_end_turn(desk);
    lane_end_turn(reactor->lane, desk);
    set_timers(reactor);
    reactor->counters.turns++;
}

static bool has_work(void *context)
{
    struct reactor *reactor = context;
    return !list_is_empty(&reactor->desk.attention) ||
           audience_due_us(&reactor->desk.audience) <= reactor->desk.now_us ||
           lane_has_reports(reactor->lane);
}

static void *run(void *context)
{
    struct reactor *reactor = context;
    if (reactor->cpu >= 0) {
        cpu_set_t cpus;
        CPU_ZERO(&cpus);
        CPU_SET(reactor->cpu, &cpus);
        if (sched_setaffinity(0, sizeof cpus, &cpus) != 0)
            log_warn("cannot pin a reactor to CPU %d", reactor->cpu);
    }
    loop_attach(reactor->loop);
    while (!reactor->ending) {
        loop_turn(reactor->loop, has_work, reactor);
        reactor_serve(reactor);
        if (reactor->draining && reactor->connections.count == 0) {
            reactor->draining = false;
            sem_post(&reactor->drained);
        }
    }
    return NULL;
}

struct reactor *reactor_create(struct front *front, unsigned index, int cpu, struct error *error)
{
    struct reactor *reactor = must_zalloc_aligned(sizeof *reactor);
    reactor->loop = loop_create(SUBMISSION_ENTRIES, error);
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

    reactor->front = front;
    reactor->cpu = cpu;
    reactor->lane = gateway_open_lane(front->gateway, index, reactor->loop);
    reactor->sweep_timer.fire = sweep;
    reactor->touch_timer.fire = send_touches;
    reactor->audience_timer.fire = timer_only_wakes;
    list_init(&reactor->greeting);
    list_init(&reactor->closing);
    sem_init(&reactor->drained, 0, 0);
    desk_init(&reactor->desk, front->settings, &reactor_desk_host, index, front->reactor_count);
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
    snprintf(name, sizeof name, "reactor-%u", reactor->desk.index);
    reactor->thread = thread_start(name, run, reactor);
}

static void begin_draining(void *context)
{
    struct reactor *reactor = context;
    reactor->draining = true;
    for (size_t i = 0; i < reactor->connections.bucket_count; i++) {
        for (struct table_link *link = reactor->connections.buckets[i]; link; link = link->next)
            caller_close(&CONTAINER_OF(link, struct connection, by_generation)->caller,
                         CALLER_CLOSING);
    }
    /* The last replies get a moment to leave. */
    reactor_serve(reactor);
    LIST_EACH (link, &reactor->closing) {
        CONTAINER_OF(link, struct connection, by_deadline)->deadline_ms =
            loop_now_ms(reactor->loop) + DRAINING_TIME_MS;
    }
}

void reactor_begin_drain(struct reactor *reactor)
{
    loop_call(reactor->loop, begin_draining, reactor);
}

void reactor_await_drain(struct reactor *reactor)
{
    while (sem_wait(&reactor->drained) != 0)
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
    desk_free(&reactor->desk);
    table_free(&reactor->connections);
    buffer_free(&reactor->scratch);
    sem_destroy(&reactor->drained);
    free(reactor);
}
