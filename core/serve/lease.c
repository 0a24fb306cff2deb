/* lease.c: a shard answers only while its member's lease lasts. Otherwise it holds: its connections
 * stay open and hear nothing, not even pings, so each client's own timer guards its locks. */
#include "core/serve/internal.h"

enum {
    HOLD_REVIEW_US = 20 * 1000,
    BUDGET_REVIEW_US = 20 * 1000,
    IDLE_REVIEW_US = 1000 * 1000,
    /* In election timeouts. After that a new client does better to try another member. */
    HANDSHAKE_WAIT_TIMEOUTS = 4,
    /* A touch takes up to half of this to reach the consensus thread. */
    LONGEST_TOUCH_MARGIN_US = 40 * 1000,
};

static int64_t timeout_us(const struct client_conn *client)
{
    return (int64_t)client->timeout_ms * 1000;
}

static int64_t election_timeout_us(const struct shard *shard)
{
    return (int64_t)shard->settings->quorum.election_timeout_ms * 1000;
}

/* Its session has expired by then if it is still here. If it has moved, nothing else closes it. */
static int64_t idle_deadline_us(const struct client_conn *client)
{
    return client->touched_us + 2 * timeout_us(client) + 2 * election_timeout_us(client->shard);
}

static int64_t deadline_us(const struct client_conn *client)
{
    const struct shard *shard = client->shard;
    return shard->holding ? shard->held_since_us + timeout_us(client) / 3
                          : idle_deadline_us(client);
}

/* Returns the next deadline. */
static int64_t close_overdue(struct shard *shard)
{
    int64_t next_us = INT64_MAX;
    struct buffer overdue = {0};
    for (size_t i = 0; i < shard->sessions.bucket_count; i++) {
        for (struct table_link *link = shard->sessions.buckets[i]; link != NULL;
             link = link->next) {
            struct client_conn *client = CONTAINER_OF(link, struct client_conn, by_session);
            if (deadline_us(client) <= shard->now_us)
                buffer_append(&overdue, slice_of(&client, sizeof client));
            else
                next_us = LESSER(next_us, deadline_us(client));
        }
    }
    struct client_conn **clients = (struct client_conn **)overdue.data;
    for (size_t i = 0; i < overdue.size / sizeof *clients; i++)
        client_conn_close(clients[i], CONN_CLOSING);
    buffer_free(&overdue);
    return next_us;
}

static bool handshakes_wait(const struct shard *shard)
{
    return shard->now_us - shard->held_since_us <
           HANDSHAKE_WAIT_TIMEOUTS * election_timeout_us(shard);
}

static void review_hold(struct shard *shard)
{
    if (shard->now_us >= shard->next_deadline_us)
        shard->next_deadline_us = close_overdue(shard);
    if (!handshakes_wait(shard)) {
        LIST_EACH (link, &shard->held_handshakes)
            client_conn_close(CONTAINER_OF(link, struct client_conn, in_hold), CONN_CLOSING);
    }
    shard->review_us = shard->now_us + HOLD_REVIEW_US;
}

static void release(struct list *held)
{
    for (struct list *link; (link = list_take_first(held)) != NULL;)
        client_conn_set_ready(CONTAINER_OF(link, struct client_conn, in_hold));
}

void shard_set_lease(struct shard *shard, int64_t until_ms)
{
    shard->offered_lease_ms = until_ms;
    shard->lease_has_lapsed = shard->now_us / 1000 >= until_ms;
}

/* A longer lease may rest on entries that the shard has not taken. Of those that end sessions the
 * tree tells (see lag.c), but a change of service has to be taken first. */
static void review_lease(struct shard *shard)
{
    if (!shard->service_will_change || shard->offered_lease_ms < shard->lease_ms)
        shard->lease_ms = shard->offered_lease_ms;
    shard->lease_has_lapsed = shard->now_us / 1000 >= shard->lease_ms;
}

void shard_review(struct shard *shard)
{
    review_lease(shard);
    bool holding = shard->lease_has_lapsed && shard->mode != SERVING_NOTHING;
    if (UNLIKELY(holding != shard->holding)) {
        shard->holding = holding;
        shard->held_since_us = shard->next_deadline_us = shard->now_us;
        shard->review_us = shard->now_us + (holding ? HOLD_REVIEW_US : IDLE_REVIEW_US);
        release(&shard->held);
        release(&shard->held_handshakes);
    }
    if (LIKELY(shard->now_us < shard->review_us))
        return;
    if (holding) {
        review_hold(shard);
    } else {
        if (!shard->settings->standalone)
            close_overdue(shard);
        shard->review_us = shard->now_us + IDLE_REVIEW_US;
    }
}

int64_t shard_review_due_us(const struct shard *shard)
{
    bool has_deadlines = shard->sessions.count > 0 && !shard->settings->standalone;
    int64_t due_us = shard->holding || has_deadlines ? shard->review_us : INT64_MAX;
    /* Nothing wakes it when other shards borrow or return. */
    if (budget_may_be_tight(&shard->output_account) || budget_may_be_tight(&shard->request_account))
        return LESSER(due_us, shard->now_us + BUDGET_REVIEW_US);
    return due_us;
}

static void hold(struct client_conn *client)
{
    struct shard *shard = client->shard;
    bool has_session = client->stage >= CONN_IN_SESSION;
    list_remove(&client->in_hold);
    list_append(has_session ? &shard->held : &shard->held_handshakes, &client->in_hold);
}

/* The leader may be about to expire it, having asked us just before its next touch. */
int64_t lease_longest_silence_us(const struct client_conn *client)
{
    if (!mode_is_in_quorum(client->shard->mode))
        return INT64_MAX;
    return timeout_us(client) - LESSER(timeout_us(client) / 4, LONGEST_TOUCH_MARGIN_US);
}

/* Also one that is closing already, since that would send what it has. */
static void close_if_silent(struct client_conn *client)
{
    if (!client_conn_is_silent(client))
        return;
    client->drops_output = true;
    if (!client_conn_is_closing(client))
        client_conn_close(client, CONN_CLOSING);
}

bool lease_admits(struct client_conn *client, bool is_word)
{
    const struct shard *shard = client->shard;
    if (shard->holding && !is_word && client->stage < CONN_WORD) {
        hold(client);
        return false;
    }
    close_if_silent(client);
    return !client_conn_is_closing(client);
}

/* A closing connection is not held, and no entry finds it. Read-only service ignores leaders. */
static bool closing_session_may_have_expired(const struct client_conn *client)
{
    const struct shard *shard = client->shard;
    return client->longest_silence_us != INT64_MAX &&
           (shard->lease_has_lapsed || shard->mode == SERVING_READ_ONLY ||
            lag_session_has_ended(client));
}

bool lease_lets_send(struct client_conn *client)
{
    close_if_silent(client);
    if (client_conn_is_closing(client) && closing_session_may_have_expired(client))
        client->drops_output = true;
    if (!client->shard->holding || client->stage == CONN_NEW || client->stage >= CONN_WORD)
        return true;
    hold(client);
    return false;
}
