/* rate_limits.h: the limits on requests and handshakes a second, as a shard applies them. A request
 * past a limit stays in its connection's input until its time comes.
 *
 * Thread: a server's shards share one struct rate_limits. The rest is for a shard's own thread. */
#pragma once

#include "core/base/deadline_heap.h"
#include "core/rate/connection_throttle.h"
#include "core/rate/rate_limiter.h"

struct client_conn;
struct shard;

/* Each is NULL unless it is set. */
struct rate_limits {
    struct rate_limiter *per_address;
    struct rate_limiter *per_identity;
    struct connection_throttle *handshakes;
};

struct client_rate {
    bool is_limited;
    bool has_reserved; /* for the frame at the front of its input */
    bool has_waited;   /* ever */
    struct rate_bucket *address;
    struct rate_bucket *identity;
    struct deadline_link in_delayed;
};

struct rate_limits rate_limits_create(const struct settings *settings);
/* Makes new limiters for the limits that have changed, and returns the old ones. Destroy those once
 * every shard has had shard_replace_rate_limits. */
struct rate_limits rate_limits_renew(struct rate_limits *limits, const struct settings *before,
                                     const struct settings *now);
void rate_limits_destroy(struct rate_limits *limits);

/* Open connections come under the new limits, and stop waiting for the old ones. */
void shard_replace_rate_limits(struct shard *shard, const struct rate_limits *limits);
/* Makes the connections ready whose time has come. `shard->delayed` says when that is next. */
void shard_release_delayed(struct shard *shard);

/* For core/serve. */

void rate_identities_changed(struct client_conn *client);
void rate_release(struct client_conn *client);
/* False if the frame has to wait. Clear `has_reserved` once it is taken. */
bool rate_admits_request(struct client_conn *client, struct slice frame);
bool rate_admits_handshake(struct shard *shard, bool resumes);
