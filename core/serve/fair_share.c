#include "core/serve/internal.h"

enum {
    LEAST_ROOM = 64
};

struct address_share {
    struct table_link by_address;
    size_t connections;
    size_t submitted;
    size_t granted;
    struct list waiting; /* by their `starved` links, in order of arrival */
};

void shares_take_limit(struct shard *shard, unsigned shard_count)
{
    struct fair_shares *shares = &shard->shares;
    shares->limit = (size_t)GREATER(settings_current(shard->settings)->client.outstanding_limit, 0);
    shares->equal_part = shard->fair_share = shares->limit / shard_count;
}

void shares_init(struct shard *shard, struct budgets *budgets, unsigned shard_count)
{
    shares_take_limit(shard, shard_count);
    shard->shares.busy_shards = &budgets->busy_shards;
}

static void become_busy(struct shard *shard)
{
    struct fair_shares *shares = &shard->shares;
    shares->is_busy = true;
    shard->fair_share =
        shares->limit / __atomic_add_fetch(shares->busy_shards, 1, __ATOMIC_RELAXED);
}

void shares_review(struct shard *shard)
{
    struct fair_shares *shares = &shard->shares;
    if (LIKELY(!shares->is_busy))
        return;
    if (shard->submitted >= shares->equal_part && shard->submitted > 0) {
        shard->fair_share = shares->limit / LOAD_RELAXED(*shares->busy_shards);
        return;
    }
    shares->is_busy = false;
    __atomic_sub_fetch(shares->busy_shards, 1, __ATOMIC_RELAXED);
    shard->fair_share = shares->equal_part;
}

void share_join(struct client_conn *client)
{
    struct table *table = &client->shard->shares.by_address;
    uint64_t hash = hash_bytes(client_conn_address(client));
    struct table_link *link = table_find(table, hash);
    struct address_share *share = link != NULL
                                      ? CONTAINER_OF(link, struct address_share, by_address)
                                      : must_zalloc(sizeof *share);
    if (link == NULL) {
        list_init(&share->waiting);
        table_insert(table, &share->by_address, hash);
    }
    share->connections++;
    client->share.address = share;
}

void share_leave(struct client_conn *client)
{
    struct address_share *share = client->share.address;
    if (client->share.is_granted)
        share_return_grant(client);
    if (--share->connections > 0)
        return;
    table_remove(&client->shard->shares.by_address, &share->by_address);
    free(share);
}

/* Twice what pipelining can take, so that a quiet connection need not wait for a busy one. */
static bool has_room(const struct shard *shard, const struct address_share *share)
{
    return share->submitted + share->granted < GREATER(2 * shard->fair_share, (size_t)LEAST_ROOM);
}

bool share_admits(struct client_conn *client)
{
    struct address_share *share = client->share.address;
    if (client->share.is_granted || has_room(client->shard, share))
        return true;
    /* One with a submission in progress is made ready by its answer. */
    if (client->submitted == 0 && !list_is_linked(&client->starved)) {
        list_append(&share->waiting, &client->starved);
        client->shard->statistics.delayed_by_share++;
    }
    return false;
}

bool share_is_below_equal_part(const struct client_conn *client)
{
    const struct shard *shard = client->shard;
    return client->share.address->submitted * shard->shares.active < shard->fair_share;
}

/* Room goes to those that wait as soon as there is any, so nobody overtakes them. */
static void grant_room(const struct shard *shard, struct address_share *share)
{
    while (!list_is_empty(&share->waiting) && has_room(shard, share)) {
        struct client_conn *next =
            CONTAINER_OF(list_take_first(&share->waiting), struct client_conn, starved);
        next->share.is_granted = true;
        share->granted++;
        client_conn_set_ready(next);
    }
}

void share_count_submitted(struct client_conn *client)
{
    struct shard *shard = client->shard;
    if (UNLIKELY(shard->submitted >= shard->shares.equal_part) && !shard->shares.is_busy)
        become_busy(shard);
    shard->shares.active += client->share.address->submitted++ == 0;
    if (client->share.is_granted)
        share_return_grant(client);
}

void share_count_completed(struct client_conn *client)
{
    client->shard->shares.active -= --client->share.address->submitted == 0;
    grant_room(client->shard, client->share.address);
}

void share_return_grant(struct client_conn *client)
{
    client->share.is_granted = false;
    client->share.address->granted--;
    grant_room(client->shard, client->share.address);
}
