/* fair_share.h: shares a shard's submissions among client addresses. However many connections an
 * address has, it gets a bounded number in progress, and so another's write waits behind no more.
 *
 * Each shard may have an equal part of globalOutstandingLimit in progress. The shards that want
 * more divide the whole limit among themselves, so idle ones take nothing from a busy one.
 *
 * Thread: the shard's. Reads never come here. */
#pragma once

#include "core/base/list.h"
#include "core/base/table.h"

struct budgets;
struct client_conn;
struct shard;

struct fair_shares {
    size_t limit; /* globalOutstandingLimit */
    size_t equal_part;
    size_t *busy_shards;
    bool is_busy; /* and is counted there */
    struct table by_address;
    size_t active; /* addresses with a submission in progress */
};

struct client_share {
    struct address_share *address;
    bool is_granted; /* it has waited, and room is kept for it until it settles */
};

void shares_init(struct shard *shard, struct budgets *budgets, unsigned shard_count);
/* Takes the globalOutstandingLimit that is now in force. */
void shares_take_limit(struct shard *shard, unsigned shard_count);
/* Sets the shard's `fair_share`. Call once a turn. */
void shares_review(struct shard *shard);

void share_join(struct client_conn *client);
void share_leave(struct client_conn *client);
/* False if its address has no room. The connection is made ready once it has. */
bool share_admits(struct client_conn *client);
/* Whether its address has less in progress than an equal part of globalOutstandingLimit. */
bool share_is_below_equal_part(const struct client_conn *client);
void share_count_submitted(struct client_conn *client);
void share_count_completed(struct client_conn *client);
/* Passes on a grant that was not used. */
void share_return_grant(struct client_conn *client);
