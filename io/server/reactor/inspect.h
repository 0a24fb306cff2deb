/* inspect.h: what the operator's endpoints may ask of the reactors.
 *
 * Thread: any that has no loop of its own, up to reactor_group_stop. Each call waits for the
 * reactors. Visitors run on a reactor, a slice at a time, so they only copy; what changes between
 * slices may be missed or seen twice. */
#pragma once

#include "core/serve/sampler.h"
#include "core/serve/slow_requests.h"
#include "core/serve/statistics.h"
#include "core/session/submission.h"
#include "core/watch/watch_table.h"
#include "io/os/address.h"
#include "io/server/reactor/traffic.h"

struct reactor_group;

struct reactor_figures {
    enum serving_mode mode;
    int64_t zxid;
    int64_t connections;
    int64_t sessions;
    int64_t local_sessions;   /* of those, the ones that began as local */
    int64_t sessions_to_move; /* by a drain */
    int64_t outstanding;      /* submitted and not yet answered */
    int64_t rejected;         /* connections, for a limit */
    int64_t connections_delayed;
    int64_t waiting_for_rate; /* connections, now */
    double drop_probability;  /* of the whole server */
    int64_t handshakes_timed_out;
    int64_t tls_failures;
    int64_t bytes_received;
    int64_t bytes_sent;
    int64_t turns;
    int64_t stream_lag_entries; /* published and not yet taken */
    int64_t output_bytes;       /* these two are its use of the budgets */
    int64_t request_bytes;
    int64_t output_budget_bytes; /* these two are the whole server's */
    int64_t request_budget_bytes;
    int64_t cpu_us; /* of its thread, since the start */
    struct watch_counts watches;
    struct shard_statistics shard; /* large: keep the struct off small stacks */
};

struct connection_figures {
    union address peer;
    bool secure;
    bool reading; /* false while paused */
    int64_t established_wall_ms;
    int64_t session; /* 0 before the handshake */
    int32_t timeout_ms;
    size_t queued;
    size_t backlog_bytes;
    struct client_conn_statistics statistics;
    struct traffic_rates rates;
    struct watcher_counts watches;
    struct slice identities; /* only for the time of the visit */
};

unsigned reactor_group_size(const struct reactor_group *reactor_group);
void reactor_group_figures(struct reactor_group *reactor_group, unsigned reactor,
                           struct reactor_figures *out);
void reactor_group_each_connection(struct reactor_group *reactor_group,
                                   void (*visit)(void *context,
                                                 const struct connection_figures *figures),
                                   void *context);
/* `kinds` is a set of enum watch_kind. */
void reactor_group_each_watch(struct reactor_group *reactor_group,
                              void (*visit)(void *context, int64_t session, struct slice path,
                                            unsigned kinds),
                              void *context);
/* The samples of the last `window_ms`, each with the requests a second that it stands for. */
void reactor_group_each_sample(struct reactor_group *reactor_group, int32_t window_ms,
                               void (*visit)(void *context, const struct path_sample *sample,
                                             double per_s),
                               void *context);
void reactor_group_each_slow_request(struct reactor_group *reactor_group,
                                     void (*visit)(void *context,
                                                   const struct slow_request *request),
                                     void *context);
/* For srst: packets and latencies. */
void reactor_group_reset_statistics(struct reactor_group *reactor_group);
/* For crst. */
void reactor_group_reset_connection_statistics(struct reactor_group *reactor_group);

/* Closes the connections of that share of the sessions, which live on. Returns how many. */
int64_t reactor_group_shed(struct reactor_group *reactor_group, int32_t percent);
/* Refuses handshakes from now on, and over that time closes the connection of every session that
 * another member could take. These two are for one thread at a time. */
void reactor_group_drain(struct reactor_group *reactor_group, int64_t over_ms);
void reactor_group_cancel_drain(struct reactor_group *reactor_group);
/* Does not wait for a reactor. */
bool reactor_group_is_draining(const struct reactor_group *reactor_group);

struct client_listener {
    bool is_open;
    union address address; /* that it is bound to now */
    ino_t inode;
};

/* Does not wait for a reactor. */
struct client_listener reactor_group_listener(const struct reactor_group *reactor_group,
                                              bool secure);
