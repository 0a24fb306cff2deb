/* stats.h: the figures of one server at one moment, from which every status answer is made.
 *
 * Thread: any that has no loop of its own; collecting waits for the server's threads.
 * Memory: release the stats with stats_free. */
#pragma once

#include "io/operate/status/condition.h"
#include "io/server/reactor/inspect.h"
#include "io/server/replica/inspect.h"
#include "storage/storage.h"

#define NOT_SERVING_TEXT "This ZooKeeper instance is not currently serving requests"

/* The version and the time of the build, in the form that clients parse. */
extern const char full_version[];

struct audit_log;
struct authenticator;

/* The parts of a running server. */
struct server_parts {
    const struct settings *settings;
    struct replica *replica;
    struct reactor_group *reactor_group;
    int64_t started_ms;
    int64_t trace_mask; /* atomic; kept for gtmk and stmk, though nothing is traced */
    const struct authenticator *authenticator;
    struct audit_log *audit;     /* may be NULL */
    union address admin_address; /* zero if there is no admin port */
    char instance[17];           /* random; by it a tool knows that two ports are one server's */
    int64_t failed_restores;     /* atomic */
    bool had_damaged_aside;      /* atomic; at the last subject_measure_damage */
};

struct learner_stats {
    struct learner_status status;
    bool has_address;
    union address address;
};

struct reactor_load {
    int64_t connections;
    int64_t turns;
    int64_t cpu_us;
};

struct volume {
    int64_t free_bytes; /* both are 0 if the file system did not answer */
    int64_t total_bytes;
};

struct host_figures {
    struct storage_sizes sizes;
    struct aside_sizes aside;
    struct volume snapshots;
    struct volume log;
    bool one_device; /* holds both */
    int64_t open_descriptors;
    int64_t most_descriptors;
    int64_t resident_bytes;
    int64_t cpu_us;
};

enum quota_figure {
    QUOTA_COUNT_LIMIT,
    QUOTA_BYTES_LIMIT,
    QUOTA_COUNT_USAGE,
    QUOTA_BYTES_USAGE,
    QUOTA_EXCEEDED,
};

struct namespace_quota {
    char *name;
    int64_t figures[QUOTA_EXCEEDED + 1];
};

struct server_stats {
    const struct settings *settings;
    int64_t uptime_ms;

    struct consensus_status consensus; /* of its pointers, only `membership` is set */
    struct condition condition;
    struct learner_stats *learners;
    struct tree_totals totals;
    int64_t zxid;
    int64_t log_backlog_bytes;
    int64_t consensus_cpu_us;
    struct disk_statistics disk;
    int64_t failed_restores;

    struct reactor_figures clients; /* summed over the reactors */
    struct summary latency_us;      /* of reads and writes together */
    struct namespace_traffic *namespaces;
    size_t namespace_count;
    struct reactor_load *reactors;
    unsigned reactor_count;

    struct namespace_quota *quotas; /* none until stats_add_quotas */
    size_t quota_count;
    struct host_figures host; /* zero until stats_add_host */
};

struct server_stats *stats_collect(const struct server_parts *server);
/* Asks the file systems, and so may block on a slow disk. */
void stats_add_host(struct server_stats *stats, const struct server_parts *server);
void stats_free(struct server_stats *stats);

/* Cheaper than stats_collect. `condition` may be NULL. */
enum serving_mode server_mode(const struct server_parts *server, struct condition *condition);

/* The bytes that are set aside, if any were set aside as damaged; otherwise 0. May block. */
int64_t subject_measure_damage(struct server_parts *server);

/* As srvr has it: "leader", "read-only". */
const char *mode_name(enum serving_mode mode);
const char *role_name(enum peer_role role);
const char *phase_name(enum zab_phase phase);

/* ZooKeeper counts the root twice. */
static inline int64_t stats_node_count(const struct server_stats *stats)
{
    return stats->totals.nodes + 1;
}

/* Of an ensemble, and serving or not. */
bool stats_is_leader(const struct server_stats *stats);
/* The mean in milliseconds, to four places. */
double mean_ms(const struct summary *microseconds);
/* What was added since `before`; everything, if there has been a reset. Keeps the extremes. */
struct histogram histogram_since(const struct histogram *now, const struct histogram *before);
/* The last, least and largest size of a proposal; each is -1 before the first. */
struct summary stats_proposal_sizes(const struct server_stats *stats);
