/* shedding.c: closes the connections that hold the most of a budget, or that cause a shard's lag.
 */
#include "core/serve/internal.h"

#include <inttypes.h>

enum {
    /* A budget that is tight for this long is held by clients that do not go on. */
    MOST_TIGHT_US = 2000 * 1000,
    /* The memory of a closed connection is freed only once its socket has let go. */
    FREEING_US = 20 * 1000,
    /* Besides those of the shard's own writers, whom its lag slows down. */
    MANY_ENTRIES = 2048,
    MOST_LAG_OF_MANY_US = 250 * 1000,
    MOST_LAG_US = 2000 * 1000,
    SHEDDING_INTERVAL_US = 100 * 1000,
};

struct holder {
    struct client_conn *client;
    size_t amount;
};

struct shedding_cause {
    size_t (*amount_of)(const struct client_conn *client);
    const char *unit;
    const char *reason;
    size_t (*left_by_closed)(const struct shard *shard); /* may be NULL */
};

static int largest_first(const void *a, const void *b)
{
    size_t left = ((const struct holder *)a)->amount, right = ((const struct holder *)b)->amount;
    return (left < right) - (left > right);
}

/* Returns how many it closed to be rid of `excess`. */
static int64_t close_largest(struct shard *shard, const struct shedding_cause *cause, size_t excess)
{
    if (cause->left_by_closed != NULL)
        excess -= LESSER(excess, cause->left_by_closed(shard));
    struct buffer found = {0};
    LIST_EACH (link, &shard->clients) {
        struct holder holder = {CONTAINER_OF(link, struct client_conn, in_shard), 0};
        holder.amount = cause->amount_of(holder.client);
        if (holder.client->stage == CONN_DROPPED)
            excess -= LESSER(excess, holder.amount);
        else if (holder.amount > 0)
            buffer_append(&found, slice_of(&holder, sizeof holder));
    }
    struct holder *holders = (struct holder *)found.data;
    size_t count = found.size / sizeof *holders, closed = 0;
    if (count > 0)
        qsort(holders, count, sizeof *holders, largest_first);
    for (; closed < count && excess > 0; closed++) {
        struct holder holder = holders[closed];
        holder.client->shed_for = cause;
        holder.client->shed_amount = holder.amount;
        turn_drop_later(holder.client);
        excess -= LESSER(excess, holder.amount);
    }
    buffer_free(&found);
    return (int64_t)closed;
}

void shedding_log(struct client_conn *client)
{
    log_warn("closing the connection of session 0x%" PRIx64 " from %.*s, which has %zu %s: %s",
             client->session, SLICE_ARGS(client_conn_address(client)), client->shed_amount,
             client->shed_for->unit, client->shed_for->reason);
    client->shed_for = NULL;
}

static size_t output_held(const struct client_conn *client)
{
    size_t bytes = client->output_charge_bytes + output_part_of_shared_bytes(&client->output);
    for (size_t i = 0; i < ARRAY_COUNT(client->sending) && client->sending[i] != NULL; i++)
        bytes += output_part_of_shared_bytes(client->sending[i]);
    return bytes;
}

static size_t requests_held(const struct client_conn *client)
{
    size_t bytes = client->input_charge_bytes;
    for (const struct request *request = client->first; request != NULL; request = request->next)
        bytes += request_memory_bytes(request);
    return bytes;
}

/* The submitted requests of closed connections, which are freed when they are answered. */
static size_t abandoned_request_bytes(const struct shard *shard)
{
    size_t bytes = shard->request_account.used_bytes;
    for (const struct list *link = shard->clients.next; link != &shard->clients; link = link->next)
        bytes -= requests_held(CONTAINER_OF(link, struct client_conn, in_shard));
    return bytes;
}

static size_t unfinished_frame_held(const struct client_conn *client)
{
    const struct shard *shard = client->shard;
    /* The input of a client that pipelines often ends in the middle of a small request. */
    if (client->wait == CONN_WANTS_INPUT && !client->receives_large_frame &&
        shard->now_us - client->touched_us < MOST_TIGHT_US / 2)
        return 0;
    /* Writes in progress will make room for those in line. */
    bool is_stuck = client->line == &shard->large_frames && shard->submitted == 0;
    return is_stuck || client->wait == CONN_WANTS_INPUT ? client->input_charge_bytes : 0;
}

static size_t recent_events(const struct client_conn *client)
{
    return client->lag_period == client->shard->lag.period ? client->lag_events : 0;
}

static int64_t enforce(struct shard *shard, struct budget_account *account,
                       struct shedding_state *state, const struct shedding_cause *exceeded,
                       const struct shedding_cause *stalled)
{
    if (!account->is_tight) {
        state->was_tight = false;
        return 0;
    }
    /* During a hold no client can go on. */
    if (!state->was_tight || shard->holding)
        state->tight_since_us = shard->now_us;
    state->was_tight = true;
    bool is_stalled = shard->now_us - state->tight_since_us >= MOST_TIGHT_US;
    bool has_grown = account->used_bytes > state->shed_at_bytes + account->equal_part_bytes / 8;
    if (!(account->is_exceeded || is_stalled) || (shard->now_us < state->next_us && !has_grown))
        return 0;
    state->next_us = shard->now_us + FREEING_US;
    state->shed_at_bytes = account->used_bytes;
    state->tight_since_us = shard->now_us;
    return close_largest(shard, account->is_exceeded ? exceeded : stalled,
                         budget_excess_bytes(account));
}

void shedding_enforce_budgets(struct shard *shard)
{
    static const char output_reason[] = "paddock.outputBudgetInKb is used up";
    static const char request_reason[] = "paddock.requestBudgetInKb is used up";
    static const struct shedding_cause output = {output_held, "bytes of unsent output",
                                                 output_reason, NULL};
    static const struct shedding_cause requests = {requests_held, "bytes of requests",
                                                   request_reason, abandoned_request_bytes};
    /* Whole requests wait for us, and closing their connections would not hurry them. */
    static const struct shedding_cause frames = {
        unfinished_frame_held, "bytes of an unfinished request", request_reason, NULL};
    shard->statistics.output_budget_closed +=
        enforce(shard, &shard->output_account, &shard->output_shedding, &output, &output);
    shard->statistics.request_budget_closed +=
        enforce(shard, &shard->request_account, &shard->request_shedding, &requests, &frames);
}

static void begin_period(struct shard *shard)
{
    shard->lag.period++;
    shard->lag.events = 0;
    shard->lag.waiting = shard->entries_published - shard->entries_taken;
    shard->lag.work_before = shard->work;
}

void shedding_review_lag(struct shard *shard)
{
    static const struct shedding_cause watchers = {recent_events, "recent watch events",
                                                   "the server cannot keep up with them", NULL};
    struct lag_state *lag = &shard->lag;
    if (shard->entries_taken >= lag->entries) {
        lag->entries = shard->entries_published;
        lag->since_us = shard->now_us;
        begin_period(shard);
        return;
    }
    /* One transaction, however large, keeps nothing else waiting. */
    uint64_t waiting = shard->entries_published - shard->entries_taken - 1;
    int64_t most_us =
        waiting >= MANY_ENTRIES + shard->submitted ? MOST_LAG_OF_MANY_US : MOST_LAG_US;
    if (waiting == 0 || shard->now_us - lag->since_us < most_us || shard->now_us < lag->next_us)
        return;
    /* At that pace the lag is gone within a few periods. */
    bool is_catching_up = waiting < lag->waiting - lag->waiting / 8;
    if (!is_catching_up && lag->events >= (shard->work - lag->work_before) / 4)
        shard->statistics.lagging_watchers_closed +=
            close_largest(shard, &watchers, lag->events / 2);
    lag->next_us = shard->now_us + SHEDDING_INTERVAL_US;
    begin_period(shard);
}
