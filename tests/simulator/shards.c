/* shards.c: drives the production core/serve as the reactors do. Each shard takes a turn only when
 * it is woken, and some time later. */
#include "tests/simulator/client_path.h"

#include "core/acl/access.h"

static struct sim_conn *conn_of(struct client_conn *client_conn)
{
    return CONTAINER_OF(client_conn, struct sim_conn, client_conn);
}

static void on_submit(struct client_conn *client_conn, struct request *request)
{
    queue_pair_submit(conn_of(client_conn)->owner->queue_pair, request);
}

static bool on_is_sufficient(struct client_conn *client_conn, struct slice identities)
{
    (void)client_conn;
    (void)identities;
    return true;
}

/* The clients send no credentials and no four-letter words. */
static const struct shard_host serve_host = {.submit = on_submit,
                                             .is_sufficient = on_is_sufficient};

static void on_turn(struct world *w, void *subject, uint64_t incarnation);

static void wake_shard(struct sim_shard *sh)
{
    struct world *w = sh->server->world;
    if (!sh->awake) {
        sh->awake = true;
        world_schedule(w, random_delay_us(w, sh->turn_us), on_turn, sh, sh->server->incarnation);
    }
}

static void on_wake(void *thread)
{
    struct sim_thread *woken = thread;
    if (woken->sh != NULL)
        wake_shard(woken->sh);
    else
        server_wake(woken->server);
}

void shards_notice(struct sim_conn *conn)
{
    conn->owner->has_input = true;
    wake_shard(conn->owner);
}

void shards_accept(struct sim_conn *conn)
{
    struct process *p = &conn->server->process;
    conn->owner = &p->shards[random_below(conn->world, p->shard_count)];
    conn->shard_turn_us = conn->owner->turn_us;
    list_append(&conn->owner->conns, &conn->in_owner);
    struct buffer identities = {0};
    identities_add(&identities, (struct identity){slice_text("ip"), slice_text("127.0.0.1")});
    client_conn_init(&conn->client_conn, &conn->owner->shard, &identities);
}

static void collect_input(struct sim_shard *sh)
{
    sh->has_input = false;
    LIST_EACH (link, &sh->conns) {
        struct sim_conn *conn = CONTAINER_OF(link, struct sim_conn, in_owner);
        struct client_conn *client_conn = &conn->client_conn;
        if (conn->arrived.size > 0 || client_conn->wait == CONN_AWAITS_OUTPUT)
            client_conn_set_ready(client_conn);
        else if (conn->hung_up && conn->to_server.size == 0)
            client_conn_close(client_conn, CONN_DROPPED);
        sh->has_input |= conn->hung_up && conn->arrived.size > 0;
        buffer_append(&conn->input, buffer_slice(&conn->arrived));
        conn->arrived.size = 0;
    }
}

static void send_output(struct sim_conn *conn)
{
    struct client_conn *client_conn = &conn->client_conn;
    if (!client_conn_may_send(client_conn))
        return;
    size_t before = conn->to_client.size;
    for (struct slice piece;
         client_conn->stage != CONN_DROPPED && output_peek(&client_conn->output, &piece, 1) > 0;) {
        buffer_append(&conn->to_client, piece);
        output_advance(&client_conn->output, piece.size);
        conn_send_back(conn);
    }
    if (conn->to_client.size > before)
        sessions_check_output(conn, slice_from(buffer_slice(&conn->to_client), before));
    output_free(&client_conn->output);
    client_conn->sending_bytes = conn->to_client.size * conn->world->backlog_scale;
}

static void advance(struct sim_conn *conn)
{
    struct client_conn *client_conn = &conn->client_conn;
    if (!client_conn_is_closing(client_conn)) {
        size_t taken = client_conn_receive(client_conn, buffer_slice(&conn->input));
        if (taken > 0)
            buffer_consume(&conn->input, taken);
        conn->world->coverage->readers_paused += client_conn->wait == CONN_AWAITS_OUTPUT;
    }
    client_conn_settle(client_conn, client_conn->shard->now_us);
    send_output(conn);
    if (!client_conn_is_closing(client_conn)) {
        if (client_conn->wait == CONN_WANTS_TURN)
            client_conn_set_ready(client_conn);
        return;
    }
    client_conn_settle(client_conn, 0); /* again, in case it was sending that closed it */
    conn->shut_down = true;
    conn_send_back(conn);
    if (client_conn->submitted == 0) {
        client_conn_free(client_conn);
        list_remove(&conn->in_owner);
        conn->owner = NULL;
    }
}

static void begin_turn(struct sim_shard *sh)
{
    sh->in_turn = true;
    sh->turn_began_us = sh->server->world->now_us;
    shard_begin_turn(&sh->shard, sh->server->world->now_us + sh->server->clock_offset_ms * MS);
    queue_pair_catch_up(sh->queue_pair, &sh->shard);
    shard_release_events(&sh->shard);
}

static void finish_turn(struct sim_shard *sh)
{
    struct list ready;
    list_init(&ready);
    list_append_all(&ready, &sh->shard.ready_list);
    while (!list_is_empty(&ready))
        advance(conn_of(CONTAINER_OF(ready.next, struct client_conn, in_ready_list)));
    shard_end_turn(&sh->shard);
    shard_touch_held_up(&sh->shard);
    queue_pair_send_touches(sh->queue_pair, &sh->shard);
    queue_pair_end_turn(sh->queue_pair, &sh->shard);
    sh->in_turn = false;
}

static void on_review_due(struct world *w, void *subject, uint64_t incarnation)
{
    struct sim_shard *sh = subject;
    if (incarnation != sh->server->incarnation || w->now_us < sh->review_us)
        return;
    sh->review_us = 0;
    wake_shard(sh);
}

static void plan_review(struct sim_shard *sh)
{
    struct server *s = sh->server;
    int64_t due_us = shard_review_due_us(&sh->shard);
    if (due_us == INT64_MAX)
        return;
    due_us = GREATER(due_us - s->clock_offset_ms * MS, s->world->now_us + 1);
    if (sh->review_us == 0 || due_us < sh->review_us) {
        sh->review_us = due_us;
        world_schedule(s->world, due_us - s->world->now_us, on_review_due, sh, s->incarnation);
    }
}

static void on_turn(struct world *w, void *subject, uint64_t incarnation)
{
    struct sim_shard *sh = subject;
    struct server *s = sh->server;
    if (incarnation != s->incarnation || server_defers(s, on_turn, sh, incarnation))
        return;
    w->running = s;
    if (!sh->in_turn) {
        if (sh->has_input)
            collect_input(sh);
        begin_turn(sh);
        /* Other threads go on between a shard's catching up and its serving. */
        if (!list_is_empty(&sh->shard.ready_list) && random_percent(w, 25)) {
            world_schedule(w, random_delay_us(w, sh->turn_us), on_turn, sh, incarnation);
            return;
        }
    }
    finish_turn(sh);
    sh->awake = false;
    if (sh->has_input || !list_is_empty(&sh->shard.ready_list) || sh->shard.pacer.size > 0 ||
        sh->shard.touches.size > 0 || queue_pair_has_entries(sh->queue_pair))
        wake_shard(sh);
    plan_review(sh);
}

void shards_start(struct server *s)
{
    struct world *w = s->world;
    struct process *p = &s->process;
    p->shard_count = 2 + (unsigned)random_below(w, MOST_SHARDS - 1);
    p->consensus_thread.server = s;
    /* All of them, since an event may be left from a start that had more. */
    for (unsigned i = 0; i < MOST_SHARDS; i++)
        p->shards[i].server = s;
    const struct gateway_host host = {.wake = on_wake, .consensus_thread = &p->consensus_thread};
    p->gateway = gateway_create(&p->settings, &host, p->shard_count);
    for (unsigned i = 0; i < p->shard_count; i++) {
        struct sim_shard *sh = &p->shards[i];
        sh->thread.sh = sh;
        sh->turn_us = 50 << random_below(w, 8);
        sh->queue_pair = gateway_open_queue_pair(p->gateway, i, &sh->thread);
        list_init(&sh->conns);
        shard_init(&sh->shard, &p->settings, &serve_host, gateway_budgets(p->gateway), i,
                   p->shard_count);
    }
}

static void take_last_entries(struct process *p)
{
    gateway_publish(p->gateway);
    for (struct sim_shard *sh = p->shards; sh < p->shards + p->shard_count; sh++) {
        if (sh->in_turn)
            finish_turn(sh);
        begin_turn(sh);
        finish_turn(sh);
    }
}

void shards_stop(struct server *s)
{
    struct process *p = &s->process;
    for (struct sim_shard *sh = p->shards; sh < p->shards + p->shard_count; sh++) {
        sh->awake = true;
        LIST_EACH (link, &sh->conns)
            client_conn_close(&CONTAINER_OF(link, struct sim_conn, in_owner)->client_conn,
                              CONN_DROPPED);
    }
    gateway_serve(p->gateway, SERVING_NOTHING, NULL);
    take_last_entries(p);
}

void shards_free(struct server *s)
{
    struct process *p = &s->process;
    take_last_entries(p);
    for (struct sim_shard *sh = p->shards; sh < p->shards + p->shard_count; sh++) {
        ASSERT(list_is_empty(&sh->conns));
        shard_free(&sh->shard);
    }
    gateway_destroy(p->gateway);
    p->gateway = NULL;
}

bool shards_have_connections(const struct server *s)
{
    for (unsigned i = 0; i < s->process.shard_count; i++) {
        if (!list_is_empty(&s->process.shards[i].conns))
            return true;
    }
    return false;
}
