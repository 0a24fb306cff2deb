/* facts.h: what the doctor judges. A gatherer fills in what it can learn and leaves the rest
 * unknown; checks.h turns that into findings. Only doctor_measure_disks does I/O.
 *
 * Thread: any one. Memory: the facts own everything in them; release them with doctor_facts_free.
 */
#pragma once

#include "core/wire/stat.h"

struct json_t;
struct settings;

enum {
    FACT_UNKNOWN = -1,
    FACT_TEXT_BYTES = 272,
    SHORTEST_GOOD_TIMEOUT_MS = 10000,
    LONGEST_GOOD_TIMEOUT_MS = 30000,
    LARGE_NODE_BYTES = 256 * 1024,
    MANY_CHILDREN = 10000,
    MANY_REWRITES_PER_S = 10,
    HERD_WATCHERS = 20,
    HOT_PATH_PER_S = 1000,
    LEAKED_WATCHES = 10000, /* of one session */
    LEAKED_SESSIONS = 100,  /* of one address */
    ACTIVITY_ENTRIES = 20,  /* to ask of each member */
    LATE_SEQUENCE_NUMBER = INT32_MAX / 10 * 9,
};

struct disk_facts {
    int64_t free_bytes;
    int64_t total_bytes;
};

enum outage_kind {
    OUTAGE_PLAIN,
    OUTAGE_MARKED,  /* it waits for a refill, or for the ensemble to be founded */
    OUTAGE_WAITING, /* it is not marked, but waits for others or stays out */
};

/* Of one member, or of one zoo.cfg. Numbers start as FACT_UNKNOWN, unless marked as counts. */
struct member_facts {
    char name[FACT_TEXT_BYTES];
    bool draining;
    char outage[5 * FACT_TEXT_BYTES]; /* why it does not serve; empty if it does */
    enum outage_kind outage_kind;
    int64_t set_aside_bytes;
    int64_t lag_txns;
    int64_t elections;  /* since its process started, the first included */
    int64_t serving_ms; /* since the last of them */
    int64_t process_ms;
    int64_t io_uring; /* 1 if it runs on io_uring, 0 on epoll */

    int64_t fsync_count;
    int64_t fsync_total_ms;
    int64_t fsync_longest_ms;
    int64_t shared_disk; /* 1 if the log and the snapshots are on one file system, else 0 */
    struct disk_facts data_disk;
    struct disk_facts log_disk;
    int64_t purge_interval_hours;

    int64_t descriptors;
    int64_t most_descriptors;
    int64_t connections;
    int64_t most_connections; /* 0 is unlimited, here and below */
    char busiest_address[FACT_TEXT_BYTES];
    int64_t busiest_address_connections;
    int64_t most_connections_per_address;

    int64_t min_timeout_ms; /* the bounds in its settings */
    int64_t max_timeout_ms;
    int64_t short_sessions; /* counts; these four come from doctor_note_session */
    int64_t long_sessions;
    int64_t shortest_timeout_ms;
    int64_t longest_timeout_ms;
};

enum node_trouble {
    TROUBLE_LARGE,
    TROUBLE_REWRITTEN,
    TROUBLE_MANY_CHILDREN,
    TROUBLE_HERD,
    TROUBLE_WORLD_WRITABLE,
    TROUBLE_LATE_SEQUENCE,
    TROUBLE_COUNT
};

enum {
    OFFENDERS_NAMED = 3
};

/* How many nodes have one kind of problem, and the worst of them, worst first. */
struct offenders {
    int64_t count;
    char *paths[OFFENDERS_NAMED];
    int64_t figures[OFFENDERS_NAMED];
};

/* Zeroed, it knows nothing. */
struct doctor_facts {
    int64_t voters; /* 0 if unknown */
    bool lacks_leader;
    const char *passwords; /* "secret" or "zookeeper", the form in force; NULL if unknown */
    char passwords_reason[2 * FACT_TEXT_BYTES]; /* for ZooKeeper's form; empty if unknown */
    struct member_facts *members;
    size_t member_count;
    struct offenders offenders[TROUBLE_COUNT];
    struct json_t *activity; /* as activity.h gives it, which is for operators; NULL if unknown */
};

void doctor_facts_free(struct doctor_facts *facts);
/* Valid until the next is added. */
struct member_facts *doctor_add_member(struct doctor_facts *facts, const char *name);

/* The voters, and the member's limits, timeout bounds and purge interval. */
void doctor_note_settings(struct doctor_facts *facts, struct member_facts *member,
                          const struct settings *settings);
/* The two disks and whether they are one. Blocks. False if a folder is not on this machine. */
bool doctor_measure_disks(struct member_facts *member, const struct settings *settings);
void doctor_note_session(struct member_facts *member, int64_t timeout_ms);

/* Call it for every node; it allocates only for the worst. `acl` may be null. It counts rewrites
 * over the node's whole life, so measure recent ones too if you can. */
void doctor_note_node(struct doctor_facts *facts, struct slice path, const struct zk_stat *stat,
                      struct slice acl, int64_t now_wall_ms);
void doctor_note_rewrites(struct doctor_facts *facts, struct slice path, int64_t per_s);
/* Whether a node queues for a lock or an election: it is ephemeral and sequential. */
bool doctor_is_contender(struct slice path, const struct zk_stat *stat);
/* For a node that has a contender among its children: the watchers on its data or children. */
void doctor_note_lock_watchers(struct doctor_facts *facts, struct slice path, int64_t watchers);
