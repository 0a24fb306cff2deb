/* turn.c: bounds a shard's turn. Small requests and small sends always go. Costly ones go while the
 * turn and the budgets have room, and otherwise wait in lines, from which each turn takes a few. */
#include "core/serve/internal.h"

enum {
    COSTLY_READS_PER_TURN = 16,
    SENT_PER_TURN_BYTES = 8 << 20,
    /* A send costs as much as copying this, and the kernel takes little more than that at once. */
    LEAST_SEND_COST_BYTES = 32 << 10,
    MOST_SEND_COST_BYTES = 1 << 20,
};

void shard_begin_turn(struct shard *shard, int64_t now_us)
{
    shard->now_us = now_us;
    shard->work_limit = shard->work + TURN_WORK;
    shard->sent_in_turn_bytes = 0;
    if (shard->reader != NULL)
        tree_reader_enter(shard->reader);
}

void shard_end_entries(struct shard *shard)
{
    shard->work_limit = shard->work + TURN_WORK;
    shedding_review_lag(shard);
    lag_release(shard);
}

void turn_wait_in(struct client_conn *client, struct list *line)
{
    if (client->line == line)
        return;
    list_remove(&client->in_line);
    client->line = line;
    if (line != NULL)
        list_append(line, &client->in_line);
}

void turn_release(struct client_conn *client)
{
    turn_wait_in(client, NULL);
    client_conn_set_ready(client);
}

static struct client_conn *let_first_go(struct list *line)
{
    struct client_conn *client = CONTAINER_OF(line->next, struct client_conn, in_line);
    turn_release(client);
    return client;
}

bool turn_admits_read(struct client_conn *client, int32_t opcode, struct slice body)
{
    struct shard *shard = client->shard;
    bool is_tight = shard->output_account.is_tight;
    bool has_room = shard->work < shard->work_limit && list_is_empty(&shard->walks) &&
                    list_is_empty(&shard->costly_reads);
    if (LIKELY(has_room && !is_tight) || !read_is_costly(client, opcode, body))
        return true;
    if (client->has_read_turn && !is_tight) {
        client->has_read_turn = false;
        return true;
    }
    shard->statistics.budget_pauses += is_tight && client->line != &shard->costly_reads;
    return false;
}

static size_t send_cost_bytes(const struct client_conn *client)
{
    return LESSER(GREATER(client_conn_backlog_bytes(client), (size_t)LEAST_SEND_COST_BYTES),
                  (size_t)MOST_SEND_COST_BYTES);
}

void turn_send_later(struct client_conn *client)
{
    if (client->has_send_turn)
        client_conn_set_ready(client);
    else if (!list_is_linked(&client->in_senders))
        list_append(&client->shard->senders, &client->in_senders);
}

void turn_drop_later(struct client_conn *client)
{
    client_conn_close(client, CONN_DROPPED);
    list_remove(&client->in_ready_list);
    event_pacer_leave(&client->shard->pacer, &client->in_pacer);
    list_append(&client->shard->senders, &client->in_senders);
}

static bool admits_send(struct client_conn *client)
{
    struct shard *shard = client->shard;
    if (client->has_send_turn || client_conn_backlog_bytes(client) < LARGE_SEND_BYTES ||
        client_conn_is_closing(client))
        return true;
    if (list_is_empty(&shard->senders) && shard->sent_in_turn_bytes < SENT_PER_TURN_BYTES) {
        shard->sent_in_turn_bytes += send_cost_bytes(client);
        return true;
    }
    turn_send_later(client);
    return false;
}

bool client_conn_review_output(struct client_conn *client)
{
    bool has_lease = lease_lets_send(client);
    bool has_ended = lag_hides_end_of_session(client);
    /* For good, since something else may close the connection before that entry does. If it has
     * asked to close its session, only the entry tells that from an expiry. */
    client->drops_output |= has_ended && client->stage != CONN_LEAVING;
    if (client->drops_output) {
        long_reads_forget(client);
        output_free(&client->output);
    }
    return has_lease && list_is_empty(&client->gaps) && !has_ended && admits_send(client);
}

static void release_lines(struct shard *shard)
{
    if (list_is_empty(&shard->walks) && !shard->output_account.is_tight) {
        for (int i = 0; i < COSTLY_READS_PER_TURN && !list_is_empty(&shard->costly_reads); i++)
            let_first_go(&shard->costly_reads)->has_read_turn = true;
    }
    while (!list_is_empty(&shard->large_frames) && !shard->request_account.is_tight)
        admission_reserve_frame(let_first_go(&shard->large_frames));
    for (size_t bytes = 0; bytes < SENT_PER_TURN_BYTES && !list_is_empty(&shard->senders);) {
        struct client_conn *client =
            CONTAINER_OF(list_take_first(&shard->senders), struct client_conn, in_senders);
        bytes += send_cost_bytes(client);
        client->has_send_turn = true;
        client_conn_set_ready(client);
    }
    list_batches_release(shard, SENT_PER_TURN_BYTES);
}

void shard_end_turn(struct shard *shard)
{
    budget_review(&shard->output_account);
    budget_review(&shard->request_account);
    shares_review(shard);
    shedding_enforce_budgets(shard);
    long_reads_advance(shard);
    release_lines(shard);
    if (shard->reader != NULL)
        tree_reader_leave(shard->reader);
}

bool shard_has_work(const struct shard *shard)
{
    return !list_is_empty(&shard->ready_list) ||
           event_pacer_due_us(&shard->pacer) <= shard->now_us ||
           (!list_is_empty(&shard->walks) && !long_reads_await_budget(shard));
}
