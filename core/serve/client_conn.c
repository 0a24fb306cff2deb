#include "core/serve/internal.h"

enum {
    SHARD_INDEX_SHIFT = 48
};

static struct identity_set *identity_set_of(struct buffer bytes)
{
    struct identity_set *set = must_alloc(sizeof *set);
    *set = (struct identity_set){.references = 1, .bytes = bytes};
    return set;
}

void client_conn_init(struct client_conn *client, struct shard *shard, struct buffer *identities)
{
    *client = (struct client_conn){
        .shard = shard,
        .generation = (uint64_t)shard->index << SHARD_INDEX_SHIFT | ++shard->generations,
        .identities = identity_set_of(*identities),
        .longest_silence_us = INT64_MAX,
        .statistics = client_conn_statistics_at_start(),
    };
    *identities = (struct buffer){0};
    list_init(&client->watcher.watches);
    list_init(&client->gaps);
    list_append(&shard->clients, &client->in_shard);
    share_join(client);
    client_conn_identities_changed(client);
}

void client_conn_free(struct client_conn *client)
{
    ASSERT(client->submitted == 0 && client->first == NULL && client->watcher.bytes == 0);
    list_remove(&client->in_ready_list);
    list_remove(&client->in_shard);
    list_remove(&client->in_senders);
    long_reads_forget(client);
    rate_release(client);
    share_leave(client);
    identity_set_release(client->identities);
    output_free(&client->output);
    budget_refund(&client->shard->output_account, client->output_charge_bytes);
    budget_refund(&client->shard->request_account, client->input_charge_bytes);
}

void client_conn_charge_output(struct client_conn *client)
{
    size_t bytes = output_own_memory_bytes(&client->output);
    for (size_t i = 0; i < ARRAY_COUNT(client->sending) && client->sending[i] != NULL; i++)
        bytes += output_own_memory_bytes(client->sending[i]);
    budget_recharge(&client->shard->output_account, &client->output_charge_bytes, bytes);
}

void client_conn_set_ready(struct client_conn *client)
{
    if (!list_is_linked(&client->in_ready_list))
        list_append(&client->shard->ready_list, &client->in_ready_list);
}

void client_conn_lose(struct client_conn *client, enum client_conn_stage stage)
{
    client->shard->statistics.connections_dropped += client->stage <= CONN_IN_SESSION;
    client_conn_close(client, stage);
}

void client_conn_touch(struct client_conn *client)
{
    struct shard *shard = client->shard;
    /* Only a touch that a leader hears of in time keeps the session from expiring. */
    if (client->stage != CONN_IN_SESSION || client_conn_is_silent(client))
        return;
    client->touched_us = shard->now_us;
    if (client->touch_round == shard->touch_round)
        return;
    client->touch_round = shard->touch_round;
    struct session_touch touch = {client->session, client->timeout_ms};
    buffer_append(&shard->touches, slice_of(&touch, sizeof touch));
}

/* Watches and queued requests go later, in client_conn_settle: this may be called while they
 * fire. */
void client_conn_close(struct client_conn *client, enum client_conn_stage stage)
{
    ASSERT(stage >= CONN_CLOSING);
    if (client->stage == CONN_IN_SESSION || client->stage == CONN_LEAVING) {
        table_remove(&client->shard->sessions, &client->by_session);
        client->shard->local_sessions -= client->local_session;
        /* Read-only service has no end to its lease, but what was held back stays unsent. */
        client->drops_output |= client->shard->lease_has_lapsed || client->shard->holding;
    }
    list_remove(&client->in_hold);
    client->stage = GREATER(client->stage, stage);
    list_remove(&client->starved);
    list_remove(&client->held_up);
    list_remove(&client->in_senders);
    turn_wait_in(client, NULL);
    client_conn_set_ready(client);
}

void client_conn_settle(struct client_conn *client, int64_t now_us)
{
    list_remove(&client->in_ready_list);
    event_pacer_leave(&client->shard->pacer, &client->in_pacer);
    if (client->untimed_replies > 0)
        count_latency(client, false, now_us, client->shard->now_us, client->untimed_replies);
    client->untimed_replies = 0;
    if (UNLIKELY(client->share.is_granted))
        share_return_grant(client);
    if (client_conn_is_closing(client)) {
        queue_abandon(client);
        watch_remove_all(&client->shard->watches, &client->watcher);
        budget_recharge(&client->shard->request_account, &client->input_charge_bytes, 0);
    }
    if (client->stage == CONN_DROPPED) {
        if (client->shed_for != NULL)
            shedding_log(client);
        long_reads_forget(client);
        output_free(&client->output);
    }
    client_conn_charge_output(client);
}

struct buffer *client_conn_edit_identities(struct client_conn *client)
{
    /* Requests that are waiting keep the identities that they arrived with. */
    if (client->identities->references > 1) {
        struct buffer copy = {0};
        buffer_append(&copy, client_conn_identities(client));
        client->identities->references--;
        client->identities = identity_set_of(copy);
    }
    return &client->identities->bytes;
}

void client_conn_identities_changed(struct client_conn *client)
{
    rate_identities_changed(client);
    client->sufficient = client->shard->host->is_sufficient(client, client_conn_identities(client));
}

void client_conn_sasl_done(struct client_conn *client, int32_t error, struct slice body, bool close)
{
    client->in_sasl = false;
    client_conn_set_ready(client);
    if (!reply_has_room(client))
        return;
    struct reply reply = reply_begin(client, client->sasl_xid, 0, error);
    buffer_append(&client->output.own, body);
    reply_end(reply);
    client->shard->statistics.auth_failures += error != ZK_OK;
    if (close)
        client_conn_close(client, CONN_CLOSING);
}

void client_conn_word_done(struct client_conn *client, struct buffer *text)
{
    struct shared_bytes *shared = shared_bytes_of(text, &client->shard->output_account);
    output_share(&client->output, shared);
    shared_bytes_release(shared);
    client->shard->statistics.packets_sent++;
    client_conn_close(client, CONN_CLOSING);
}
