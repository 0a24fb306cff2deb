#include "core/serve/internal.h"

enum {
    /* A client hangs up after two thirds of its timeout with no reply, and its pings are behind the
     * request that waits. So no request waits for longer than this part of the timeout. */
    LONGEST_WAIT_DIVISOR = 4,
    WARNING_INTERVAL_US = 60 * 1000 * 1000,
};

struct rate_limits rate_limits_create(const struct settings *settings)
{
    return (struct rate_limits){rate_limiter_create(settings->rates.requests_per_address),
                                rate_limiter_create(settings->rates.requests_per_identity),
                                connection_throttle_create(&settings->throttle)};
}

static void renew_limiter(struct rate_limiter **limiter, struct rate_limiter **old, int32_t before,
                          int32_t now)
{
    if (now != before) {
        *old = *limiter;
        *limiter = rate_limiter_create(now);
    }
}

static bool throttles_equal(const struct throttle_settings *a, const struct throttle_settings *b)
{
    return a->tokens == b->tokens && a->fill_time_ms == b->fill_time_ms &&
           a->fill_count == b->fill_count && a->freeze_time_ms == b->freeze_time_ms &&
           a->drop_increase == b->drop_increase && a->drop_decrease == b->drop_decrease &&
           a->decrease_ratio == b->decrease_ratio && a->weighted == b->weighted &&
           a->global_weight == b->global_weight && a->local_weight == b->local_weight &&
           a->renew_weight == b->renew_weight;
}

struct rate_limits rate_limits_renew(struct rate_limits *limits, const struct settings *before,
                                     const struct settings *now)
{
    struct rate_limits old = {0};
    renew_limiter(&limits->per_address, &old.per_address, before->rates.requests_per_address,
                  now->rates.requests_per_address);
    renew_limiter(&limits->per_identity, &old.per_identity, before->rates.requests_per_identity,
                  now->rates.requests_per_identity);
    if (!throttles_equal(&before->throttle, &now->throttle)) {
        old.handshakes = limits->handshakes;
        limits->handshakes = connection_throttle_create(&now->throttle);
    }
    return old;
}

void rate_limits_destroy(struct rate_limits *limits)
{
    rate_limiter_destroy(limits->per_address);
    rate_limiter_destroy(limits->per_identity);
    connection_throttle_destroy(limits->handshakes);
}

/* The first after its address, so that adding another does not get it a new bucket. `super` is a
 * rank and not a name: it comes with the identity that earned it. */
static bool find_identity_key(const struct client_conn *client, uint64_t *key)
{
    struct reader r = reader_of(client_conn_identities(client));
    for (int32_t left = reader_i32(&r); left > 0; left--) {
        struct identity identity = reader_identity(&r);
        if (!slice_is(identity.scheme, "ip") && !slice_is(identity.scheme, "super")) {
            *key = hash_number(hash_bytes(identity.scheme)) ^ hash_bytes(identity.id);
            return true;
        }
    }
    return false;
}

void rate_identities_changed(struct client_conn *client)
{
    const struct shard *shard = client->shard;
    const struct rate_limits *limits = &shard->rate_limits;
    struct client_rate *rate = &client->rate;
    uint64_t key;
    if (limits->per_address != NULL && rate->address == NULL) {
        key = hash_bytes(client_conn_address(client));
        rate->address = rate_bucket_open(limits->per_address, key, shard->now_us);
    }
    if (limits->per_identity != NULL && rate->identity == NULL && find_identity_key(client, &key))
        rate->identity = rate_bucket_open(limits->per_identity, key, shard->now_us);
    rate->is_limited = rate->address != NULL || rate->identity != NULL;
}

void rate_release(struct client_conn *client)
{
    deadline_heap_remove(&client->shard->delayed, &client->rate.in_delayed);
    rate_bucket_close(client->rate.address);
    rate_bucket_close(client->rate.identity);
}

void shard_replace_rate_limits(struct shard *shard, const struct rate_limits *limits)
{
    bool keeps_buckets = shard->rate_limits.per_address == limits->per_address &&
                         shard->rate_limits.per_identity == limits->per_identity;
    shard->rate_limits = *limits;
    if (keeps_buckets)
        return;
    LIST_EACH (link, &shard->clients) {
        struct client_conn *client = CONTAINER_OF(link, struct client_conn, in_shard);
        if (client->rate.in_delayed.position != 0)
            client_conn_set_ready(client);
        rate_release(client);
        client->rate = (struct client_rate){.has_waited = client->rate.has_waited};
        rate_identities_changed(client);
    }
}

static void note_delay(struct client_conn *client, bool by_address)
{
    struct shard *shard = client->shard;
    client->rate.has_waited = true;
    *(by_address ? &shard->statistics.delayed_by_address
                 : &shard->statistics.delayed_by_identity) += 1;
    if (shard->now_us < shard->next_rate_warning_us)
        return;
    shard->next_rate_warning_us = shard->now_us + WARNING_INTERVAL_US;
    log_warn("slowing a client at %.*s: it has reached paddock.requestsPerSecondPer%s",
             SLICE_ARGS(client_conn_address(client)), by_address ? "Address" : "Identity");
}

static void reserve(struct client_conn *client)
{
    struct client_rate *rate = &client->rate;
    int64_t now_us = client->shard->now_us;
    int64_t longest_us = (int64_t)client->timeout_ms * 1000 / LONGEST_WAIT_DIVISOR;
    int64_t address_us =
        rate->address != NULL ? rate_bucket_reserve(rate->address, now_us, longest_us) : now_us;
    int64_t identity_us =
        rate->identity != NULL ? rate_bucket_reserve(rate->identity, now_us, longest_us) : now_us;
    rate->has_reserved = true;
    rate->in_delayed.due_us = LESSER(GREATER(address_us, identity_us), now_us + longest_us);
    if (rate->in_delayed.due_us > now_us) {
        deadline_heap_insert(&client->shard->delayed, &rate->in_delayed);
        note_delay(client, address_us >= identity_us);
    }
}

bool rate_admits_request(struct client_conn *client, struct slice frame)
{
    if (frame.size < REQUEST_HEADER_BYTES)
        return true;
    int32_t opcode = load_i32(frame.data + sizeof(int32_t));
    if (opcode == OP_PING || opcode == OP_CLOSE_SESSION)
        return true;
    if (!client->rate.has_reserved)
        reserve(client);
    return client->rate.in_delayed.position == 0;
}

void shard_release_delayed(struct shard *shard)
{
    for (struct deadline_link *link;
         (link = deadline_heap_take_due(&shard->delayed, shard->now_us)) != NULL;)
        client_conn_set_ready(CONTAINER_OF(link, struct client_conn, rate.in_delayed));
}

bool rate_admits_handshake(struct shard *shard, bool resumes)
{
    enum handshake_kind kind = resumes                          ? HANDSHAKE_RESUMED_SESSION
                               : shard->settings->session.local ? HANDSHAKE_LOCAL_SESSION
                                                                : HANDSHAKE_GLOBAL_SESSION;
    if (shard->rate_limits.handshakes == NULL ||
        connection_throttle_admits(shard->rate_limits.handshakes, kind, shard->now_us / 1000))
        return true;
    shard->statistics.handshakes_throttled++;
    if (shard->now_us >= shard->next_throttle_warning_us) {
        shard->next_throttle_warning_us = shard->now_us + WARNING_INTERVAL_US;
        log_warn("refusing handshakes: they come faster than connection_throttle_* allows");
    }
    return false;
}
