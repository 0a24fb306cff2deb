/* world.h: a whole ensemble in one thread: servers that run the production client protocol,
 * gateway, consensus, tree and storage, the network between them, clients, faults and checks.
 * Everything that happens follows from one seed.
 *
 * Time is virtual, in microseconds, and moves from one event to the next. */
#pragma once

#include "consensus/member.h"
#include "core/base/buffer.h"
#include "core/gateway/gateway.h"
#include "core/gateway/queue_pair.h"
#include "storage/log_range.h"
#include "storage/snapshot.h"
#include "storage/txnlog.h"

#include <inttypes.h>

enum {
    MOST_SERVERS = 9,
    MOST_SHARDS = 3,
    CLIENT_COUNT = 4,
    MS = 1000,
    TICK_MS = 400,
    WALL_START_MS = 1000 * 1000 * 1000,
    RARE_DELAY_FACTOR = 40,
};

#define DATA_DIR "/data"
#define LOG_DIR "/logs"

#define COVERAGE(X)                                                                                \
    X(events)                                                                                      \
    X(epochs)                                                                                      \
    X(elections)                                                                                   \
    X(transactions)                                                                                \
    X(writes_answered)                                                                             \
    X(syncs_answered)                                                                              \
    X(reads_answered)                                                                              \
    X(multis)                                                                                      \
    X(watch_events)                                                                                \
    X(missed_events)                                                                               \
    X(readers_paused)                                                                              \
    X(late_writes)                                                                                 \
    X(wrong_passwords)                                                                             \
    X(sessions_resumed)                                                                            \
    X(sessions_moved)                                                                              \
    X(sessions_expired)                                                                            \
    X(expiries_while_connected)                                                                    \
    X(diffs)                                                                                       \
    X(truncs)                                                                                      \
    X(truncs_with_reload)                                                                          \
    X(truncs_out_of_reach)                                                                         \
    X(snaps)                                                                                       \
    X(snaps_cut_short)                                                                             \
    X(log_reads)                                                                                   \
    X(slowdowns)                                                                                   \
    X(disks_replaced)                                                                              \
    X(files_damaged)                                                                               \
    X(losses_amid_refill)                                                                          \
    X(starts_as_damaged)                                                                           \
    X(syncs_by_masters)                                                                            \
    X(refills_by_masters)                                                                          \
    X(refills)                                                                                     \
    X(operator_calls)                                                                              \
    X(reconfigs)                                                                                   \
    X(restarts_amid_reconfig)                                                                      \
    X(holds)                                                                                       \
    X(calm_failovers)                                                                              \
    X(hand_overs)                                                                                  \
    X(rollovers)                                                                                   \
    X(password_switches)                                                                           \
    X(read_only_spells)                                                                            \
    X(snapshots)                                                                                   \
    X(kills)                                                                                       \
    X(power_cuts)                                                                                  \
    X(crashes_amid_disk_work)                                                                      \
    X(pauses)                                                                                      \
    X(partitions)                                                                                  \
    X(links_broken)

struct coverage {
#define DECLARE_COUNTER(name) int64_t name;
    COVERAGE(DECLARE_COUNTER)
};

struct world;
struct server;

typedef void event_handler(struct world *w, void *subject, uint64_t generation);

enum sim_job {
    SIM_JOB_NONE,
    SIM_JOB_EPOCH,
    SIM_JOB_CLEAR_MARK,
    SIM_JOB_MEMBERSHIP,
    SIM_JOB_TRUNCATE,
    SIM_JOB_INSTALL,
    SIM_JOB_IMAGE,
};

/* The paths that clients read and watch. */
enum known_path {
    PATH_ROOT,
    PATH_A,
    PATH_B,
    PATH_A_X,
    PATH_B_Y,
    KNOWN_PATHS,
    PATH_OTHER = KNOWN_PATHS,
};

/* In the order of setWatches2's lists. */
enum watched {
    WATCHED_DATA,
    WATCHED_ABSENT,
    WATCHED_CHILDREN,
    WATCHED_PERSISTENTLY,
    WATCHED_RECURSIVELY,
    WATCHED_WAYS,
};

struct watch_set {
    unsigned paths[WATCHED_WAYS]; /* a bit for each known path */
};

struct node_state {
    bool exists;
    int32_t child_count;
    int64_t token;
    int64_t mzxid;
    int64_t pzxid;
};

struct path_event {
    uint8_t type; /* enum watch_event */
    uint8_t path; /* enum known_path */
};

/* The known paths after a transaction, and the events that it raised on them. */
struct txn_effects {
    bool has_nodes;
    bool has_events;
    uint8_t event_count;
    struct path_event events[2 * KNOWN_PATHS];
    struct node_state nodes[KNOWN_PATHS];
};

/* What the gateway wakes: a shard, or else the server's consensus. */
struct sim_thread {
    struct sim_shard *sh;
    struct server *server;
};

struct sim_shard {
    struct shard shard;
    struct queue_pair *queue_pair;
    struct server *server;
    struct sim_thread thread;
    struct list conns;
    int64_t turn_us;   /* how long it usually takes to wake */
    int64_t review_us; /* when its timer is set for; or 0 */
    int64_t turn_began_us;
    bool awake;   /* its next event is scheduled */
    bool in_turn; /* it has caught up, and has yet to serve */
    bool has_input;
};

/* What a running server holds, and a crash takes away. */
struct process {
    struct consensus *consensus; /* NULL while the server is down */
    struct settings settings;
    struct storage *storage;
    struct txnlog *log;
    bool log_step_out;
    int64_t timer_us;
    bool exited;

    enum sim_job job;
    enum stored_epoch epoch_file;
    bool epoch_unrecorded; /* currentEpoch is being stored, and the record has not been told */
    int64_t job_number;    /* the epoch, or the zxid to cut at */
    bool reload;
    bool set_aside;
    struct tree_pin *pin;
    struct membership *active_to_store;
    struct membership *proposed_to_store;
    struct membership *proposed_at_start; /* the settings point to it */
    struct buffer image;
    bool has_draft;
    struct snapshot_draft draft;
    int64_t draft_needs_zxid;
    struct log_range log_range;
    int64_t epoch_at_greeting; /* the newest, when our last link to a quorum port was accepted */

    struct password_policy passwords; /* as loaded, or as last given to store */
    bool stores_passwords;
    int password_entries;

    enum serving_mode serving;
    int64_t shown_zxid;
    int64_t acked_zxid;      /* the newest write whose reply has reached a client */
    struct buffer submitted; /* pointers to the unanswered submissions, oldest first */
    struct buffer transfers;
    struct buffer retired_trees; /* that a shard may still be reading */
    struct gateway *gateway;
    struct sim_thread consensus_thread;
    struct sim_shard shards[MOST_SHARDS];
    unsigned shard_count;
    struct list ends;
};

struct server {
    struct world *world;
    int64_t id;
    uint64_t incarnation;
    struct consensus_options options;
    struct process process;
    int64_t clock_offset_ms;
    int64_t paused_until_us;
    int64_t slow_disk_until_us;

    struct faulty_disk *disk;
    bool has_forgotten;   /* or may have: it is marked, or will be when it starts */
    bool has_damaged_log; /* which a start may not need to read until the history is cut */
    uint8_t stored_secret[sizeof((struct password_policy *)0)->secret];
    bool lost_secret; /* to damage, which marks nobody */
    struct membership *stored_active;
    struct membership *stored_proposed;
};

struct client {
    struct sim_conn *conn; /* NULL while it has none */
    int64_t session;       /* 0 for none */
    uint8_t password[PASSWORD_BYTES];
    int32_t timeout_ms;
    int64_t silent_until_us;
    bool is_stubborn;  /* it stays on its connection for as long as that is open */
    int64_t seen_zxid; /* these two are as its last connection left them */
    struct watch_set watches;
};

struct failover {
    struct sim_conn *conns[CLIENT_COUNT];
    struct server *victim; /* NULL for a hand-over */
    int64_t bursts_end_us;
    int64_t closed_by_us; /* the victim's connections; INT64_MAX unless it is cut off */
};

struct world {
    uint64_t random_state;
    bool tracing;
    const struct server *running; /* for the trace */
    int64_t now_us;
    uint64_t fingerprint; /* of the events so far */
    struct buffer events;
    uint64_t events_made;
    struct coverage *coverage;

    /* Drawn once for each seed. */
    struct settings settings;
    bool mixed; /* some members may agree to no extensions */
    int64_t network_us;
    int64_t disk_us;
    size_t backlog_scale; /* makes links look full after a few bytes */
    int ambush_percent;   /* of disk jobs, those that a crash lies in wait for */

    struct server servers[MOST_SERVERS];
    size_t server_count;
    int64_t blocked_until_us[MOST_SERVERS][MOST_SERVERS]; /* from, to */
    int64_t lagging_until_us[MOST_SERVERS][3];            /* to, by enum peer_port */
    struct list connections;

    struct client clients[CLIENT_COUNT];
    struct buffer conns; /* pointers to every connection of a client so far */
    struct buffer sessions;
    struct buffer kept_tokens; /* of the acknowledged creates that nothing deletes */
    uint32_t probed;           /* a bit for each server that has taken a write since the calm */

    struct buffer password_forms;
    bool has_secret;
    bool secret_was_replaced;
    uint8_t secret[SESSION_SECRET_BYTES];

    int ambushes_left;
    int losses_left; /* of disks and files */
    bool calm;
    bool finished;
    struct failover failover;
    struct record *record;
};

static inline size_t server_index(const struct server *s)
{
    return (size_t)s->id - 1;
}

static inline bool server_is_up(const struct server *s)
{
    return s->process.consensus != NULL;
}

/* world.c */

/* Returns a fingerprint of all that happened. A failed check says why and aborts. */
uint64_t world_run(uint64_t seed, bool tracing, struct coverage *coverage);
void world_schedule(struct world *w, int64_t delay_us, event_handler *handler, void *subject,
                    uint64_t generation);
uint64_t random_below(struct world *w, uint64_t bound);
bool random_percent(struct world *w, int percent);
/* Up to `usual_us` as a rule, and now and then far more. */
int64_t random_delay_us(struct world *w, int64_t usual_us);
struct server *random_server(struct world *w);
PRINTF_LIKE(2) void world_trace(const struct world *w, const char *format, ...);
__attribute__((noreturn))
PRINTF_LIKE(2) void world_fail(const struct world *w, const char *format, ...);

#define TRACE(w, ...) (UNLIKELY((w)->tracing) ? world_trace(w, __VA_ARGS__) : (void)0)
#define REQUIRE(w, condition, ...) (LIKELY(condition) ? (void)0 : world_fail(w, __VA_ARGS__))

/* server.c */

enum crash {
    CRASH_KILL,
    CRASH_POWER_CUT,
};

void server_start_after(struct server *s, int64_t delay_us);
/* Does nothing to a server that is down. It starts again after `down_us`, unless that is negative.
 */
void server_crash(struct server *s, enum crash how, int64_t down_us);
/* As a signal would. Does nothing to a server that is down or paused. */
void server_stop(struct server *s);
/* While the server is paused, returns true and has the event come again later. */
bool server_defers(struct server *s, event_handler *handler, void *subject, uint64_t generation);
/* Has consensus take a turn soon. */
void server_wake(struct server *s);
/* Begins a turn of consensus, unless the server defers the event. */
bool server_enter(struct server *s, event_handler *handler, void *subject, uint64_t generation);
/* Ends the turn, or leaves it open for more events. */
void server_leave(struct server *s);

/* disk.c */

void disk_fill_host(struct consensus_host *host);
void disk_recover(struct server *s, struct consensus_start *start, struct buffer *recent_txns);
/* At the end of each turn. */
void disk_start_writing(struct server *s);
/* Leaves the files as a crash in the middle of the present work would. */
void disk_crash(struct server *s, enum crash how);

/* As the timer of a server that is up would. */
void disk_raise_watermark(struct server *s);

/* disk_loss.c */

/* Replaces or damages a disk, unless a whole quorum would then have forgotten something. */
void disk_loss_strike(struct server *s, int64_t down_us);
/* If the members that are whole are no quorum, gives up what the others have set aside. */
void disk_loss_call_operator(struct world *w);
/* Creates ZooKeeper's `initialize` file. */
void disk_loss_allow_founding(struct server *s);

/* passwords.c */

/* After disk_recover. */
void passwords_prepare(struct server *s, struct consensus_host *host,
                       struct consensus_start *start);
/* Before disk_crash. */
void passwords_crash(struct server *s);

/* network.c */

void network_fill_host(struct consensus_host *host);
void network_crash(struct server *s, enum crash how);
/* Breaks most links between the two. The peer hears of it through the network. */
void network_break_links(struct server *s, const struct server *peer);
void network_break_quorum_link(struct server *s, const struct server *peer);
void network_free(struct world *w);

/* clients.c */

void clients_start(struct world *w);
/* Makes some clients send a few requests now. */
void clients_burst(struct world *w);
void clients_reconfigure(struct world *w);
void clients_transfer_leader(struct world *w);
/* Sends a write through this server, to set its bit in `probed`. */
void clients_probe(struct server *s);

/* client_network.c */

void client_network_free(struct world *w);

/* shards.c */

/* Makes the gateway too. */
void shards_start(struct server *s);
/* Drops every connection and lets go of the tree, before consensus is destroyed. */
void shards_stop(struct server *s);
/* After submissions_abandon. */
void shards_free(struct server *s);
bool shards_have_connections(const struct server *s);

/* submissions.c */

void submissions_fill_host(struct consensus_host *host);
/* Moves what the gateway holds to consensus. */
void submissions_admit(struct server *s);
/* Gives back what a destroyed consensus had not answered. */
void submissions_abandon(struct server *s);
void submissions_check_kept(const struct server *s);

/* faults.c */

void faults_start(struct world *w);
/* The server has begun or ended a disk job: the moments at which order matters most. */
void faults_ambush(struct server *s);
/* A marked member dials a leader, which may be deposed before the greeting arrives. */
void faults_ambush_refill(struct server *s, struct server *leader);

/* failover.c */

/* The ensemble must have recovered. Ends the run. */
void failover_start(struct world *w);

/* record.c: the one history that everybody must agree with. */

struct record *record_create(struct membership *first);
void record_free(struct record *record);
void record_epoch_stored(struct server *s, int64_t epoch);
/* The last epoch that a leader has stored as current. */
int64_t record_newest_epoch(const struct world *w);
void record_durable(struct server *s, int64_t zxid);
/* The server shows its tree to clients: at the start of serving, or after one more transaction. */
void record_shown(struct server *s, const struct txn_header *applied);
void record_membership(struct server *s, const struct membership *active);
/* The newest transaction that anyone has shown, and the newest membership in force anywhere. */
int64_t record_newest_zxid(const struct world *w);
const struct membership *record_newest_membership(const struct world *w);
/* `zxid` itself, or for the start of an epoch the transaction before it. */
int64_t record_last_txn(const struct world *w, int64_t zxid);
/* Valid until the next call about a later zxid. */
struct txn_effects *record_effects(const struct world *w, int64_t zxid);
/* Whether the history that ends at `later` contains `zxid`. */
bool record_precedes(const struct world *w, int64_t zxid, int64_t later);
