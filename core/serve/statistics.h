/* statistics.h: what one shard counts. Plain fields, which only its own thread touches. */
#pragma once

#include "core/base/histogram.h"
#include "core/base/slice.h"

enum {
    MOST_NAMESPACES = 64, /* for each shard; later ones are not counted */
    NAMESPACE_BYTES = 56, /* nor are longer ones */
};

/* Bytes moved under one child of the root. */
struct namespace_traffic {
    char name[NAMESPACE_BYTES];
    size_t name_bytes;
    struct summary read_bytes;
    struct summary written_bytes;
};

struct shard_statistics {
    int64_t packets_received;
    int64_t packets_sent;
    int64_t reads;  /* answered here, pings included */
    int64_t writes; /* submitted and answered */
    int64_t events_sent;
    int64_t event_bytes;         /* these two are without the length in front of a packet */
    int64_t last_response_bytes; /* of a reply or an event */
    int64_t last_response_us;    /* the turn of that; 0 if there is none */
    int64_t connect_requests;    /* while it serves, throttled ones included */
    int64_t connections_dropped; /* by the client, with no closeSession */
    int64_t auth_failures;
    int64_t ensemble_names_accepted;
    int64_t ensemble_names_refused;
    int64_t ensemble_names_unchecked;
    int64_t delayed_by_address; /* requests, for a rate limit */
    int64_t delayed_by_identity;
    int64_t delayed_by_share;
    int64_t handshakes_throttled;
    int64_t slow_readers_closed;
    int64_t output_budget_closed; /* these three count connections */
    int64_t request_budget_closed;
    int64_t lagging_watchers_closed;
    int64_t budget_pauses; /* requests that had to wait for room in a budget */
    struct histogram read_latency_us;
    struct histogram write_latency_us;

    int64_t outside_namespaces; /* requests under a child of the root that has no entry below */
    size_t namespace_count;
    size_t last_namespace;
    struct namespace_traffic namespaces[MOST_NAMESPACES];
};

struct client_conn_statistics {
    int64_t packets_received;
    int64_t packets_sent;
    int32_t last_opcode;   /* of the last request answered; 0 if none */
    int32_t last_xid;      /* the last that was not negative, or -1 */
    int64_t last_zxid;     /* -1 if nothing was answered */
    int64_t last_reply_us; /* monotonic */
    int64_t last_latency_us;
    struct summary latency_us;
};

void statistics_count_access(struct shard_statistics *s, struct slice path, size_t data_bytes,
                             bool is_write);

static inline struct client_conn_statistics client_conn_statistics_at_start(void)
{
    struct client_conn_statistics s = {0, 0, 0, -1, -1, 0, 0, {0, 0, 0, 0, 0}};
    return s;
}
