/* member.h: one member's part in the ensemble: election, ZAB, and the tree's writes. It does no
 * I/O and reads no clock. Its host feeds it events and carries out what it asks.
 *
 * A turn of the host's loop is: consensus_set_time; any events; consensus_flush. The host starts
 * the log write and publishes the reports after that, and comes back by consensus_deadline_ms.
 *
 * Thread: one, which is the tree's writer. No function of the host may call back into consensus:
 * an outcome that is known at once, such as a failed dial, is reported later as an event.
 * Memory: slices and memberships that are passed either way last only for the call. */
#pragma once

#include "core/membership/mark.h"
#include "core/session/tracker.h"
#include "core/settings/settings.h"
#include "core/txn/apply.h"

struct consensus;

/* Consensus numbers the links, from 1, and never uses a number twice. It ignores events on a link
 * that it has closed. */
typedef uint64_t link_id;
#define LINK_NONE 0

enum peer_port {
    PEER_PORT_ELECTION,
    PEER_PORT_QUORUM,
};

struct dial_target {
    enum peer_port kind;
    int64_t member_id;
    const char *host; /* as configured: look it up anew each time */
    int32_t port;
};

enum stored_epoch {
    STORED_EPOCH_ACCEPTED,
    STORED_EPOCH_CURRENT,
};

struct consensus_host {
    void *context;

    /* Links. SASL on the quorum port, and TLS on both, come before a link is reported. */

    /* Ends in consensus_link_up or consensus_link_closed. Consensus has its own time limits. */
    void (*dial)(void *context, link_id link, const struct dial_target *target);
    /* Takes all of `bytes` and leaves it empty, by copying or by swapping in an empty buffer.
     * Called about once per link and turn. */
    void (*send)(void *context, link_id link, struct buffer *bytes);
    /* What `send` was given and the kernel has not yet taken. Consensus holds transactions back
     * while this is large, so take a turn whenever a send completes. */
    size_t (*unsent_bytes)(void *context, link_id link);
    /* All that the kernel has taken so far, images included. */
    uint64_t (*sent_bytes)(void *context, link_id link);
    /* Puts the image of `pin` (core/tree/image.h, nothing around it) into the link's stream, after
     * all that was sent so far and before all that is sent later. Encode it on another thread, no
     * faster than the link drains. The host unpins, also if the link closes first. */
    void (*send_image)(void *context, link_id link, struct tree_pin *pin);
    /* Only with `authenticate_election_links`: the handshake of an election link has been sent or
     * read, and SASL comes next. The link's bytes are the host's until it reports consensus_link_up
     * (again, on a link that we dialled) or consensus_link_closed. */
    void (*authenticate)(void *context, link_id link, int64_t member_id);
    /* Also gives up a dial. A few last bytes may have been sent just before, which should still go
     * out if the socket takes them. No event need follow. */
    void (*close)(void *context, link_id link);

    /* The log. Report progress with consensus_log_durable. A failed write stops the server. */
    void (*append)(void *context, int64_t zxid, struct slice txn);
    /* Reads back, on another thread, what a learner at `after_zxid` lacks up to `through_zxid`,
     * which is durable. One runs at a time, beside any job, and ends in consensus_log_read. */
    void (*read_log)(void *context, int64_t after_zxid, int64_t through_zxid, size_t most_bytes);

    /* Disk jobs, for another thread. One runs at a time, and each ends in consensus_job_done once
     * its effect is durable. A failed job stops the server. Standalone starts none. */

    void (*store_epoch)(void *context, enum stored_epoch file, int64_t epoch);
    /* The stored history and epochs are whole, or an ensemble is being founded. */
    void (*clear_mark)(void *context);
    /* Makes the dynamic files say this, in this order: `active` as the committed membership, unless
     * it is NULL (unchanged); then `proposed` as the .next file, or with NULL no such file. */
    void (*store_membership)(void *context, const struct membership *active,
                             const struct membership *proposed);
    /* The next two start only when all that was appended is durable, and nothing is appended while
     * they run. Abandon any snapshot of your own that is under way. */
    /* Removes every record after `zxid`, and any snapshot that reaches past it. With `reload` the
     * job's result is the tree recovered from what is left, or NULL, with the disk untouched, if
     * the files do not reach back that far. */
    void (*truncate)(void *context, int64_t zxid, bool reload);
    /* Makes `pin` the whole stored state: a snapshot named for its zxid, with no later snapshot or
     * record beside it. The pin is of the tree that consensus_tree gives when the job is done. The
     * host unpins. With `set_aside` the old files may be the only copy of something. */
    void (*install)(void *context, struct tree_pin *pin, bool set_aside);

    /* Stores the policy for session passwords, beside any job and also when standalone. One runs at
     * a time, and ends in consensus_passwords_stored. A failure stops the server. */
    void (*store_passwords)(void *context, const struct password_policy *policy);

    /* An image arrives from the leader in pieces, cut anywhere. Feed them to an image_loader on
     * another thread; nothing goes to disk. Consensus finds the end of the image by itself. */
    void (*image_piece)(void *context, struct slice bytes);
    /* A job, whose result is the tree, or NULL if the image is damaged or was cut short. Every run
     * of pieces ends with this. */
    void (*image_end)(void *context);

    /* Consensus is done with this tree. Destroy it on another thread once no reader or pin is left.
     */
    void (*retire_tree)(void *context, struct tree *tree);

    /* Reports. The first five are those of core/gateway/gateway.h. `serve` must tree_share the
     * tree.
     */

    void (*serve)(void *context, enum serving_mode mode, struct tree *tree);
    void (*applied)(void *context, const struct txn_outcome *outcome, struct submission *own);
    void (*answer)(void *context, struct submission *own, int32_t error);
    void (*session_moved)(void *context, int64_t session);
    /* First called before anything is served. */
    void (*passwords_changed)(void *context, const struct passwords_in_force *passwords);
    /* Another membership is in force. This member's own ports may have changed. */
    void (*membership_changed)(void *context, const struct membership *active);
    /* Consensus has closed its links, serves nothing and will do no more. `failure` is NULL after
     * consensus_stop, and otherwise says how the tree has diverged. */
    void (*stopped)(void *context, const char *failure);
};

/* What recovery found. */
struct consensus_start {
    struct tree *tree; /* now consensus's; its zxid is the end of the log, which must be durable */
    struct mark mark;  /* already on disk */
    int64_t accepted_epoch;
    int64_t current_epoch;
    /* May be empty. The last transactions replayed, each with an i32 length before it, ending at
     * the tree's zxid. They let a leader that has just started send a DIFF instead of a SNAP. */
    struct slice recent_txns;
    const struct password_policy *passwords; /* after password_policy_recover; NULL for none */
};

struct consensus_options {
    const struct settings *settings; /* borrowed for life */
    bool authenticate_election_links;
    uint32_t random; /* differs from one start to the next */

    /* Zero picks the default for each of these. */
    size_t open_txns;       /* admitted and not yet applied */
    size_t open_bytes;      /* likewise */
    size_t cache_bytes;     /* committed transactions kept for a DIFF */
    size_t backlog_bytes;   /* how far a learner, or our own log, may fall behind */
    uint32_t final_counter; /* a leader steps down rather than propose this counter */
    bool no_extensions;     /* agree on none with any peer, and wait as ZooKeeper does */

    /* Random bytes, which become the ensemble's secret if this member is the first to need one. */
    uint8_t new_secret[SESSION_SECRET_BYTES];
};

/* Asks nothing of the host before the first consensus_flush. Copies all three structs. */
struct consensus *consensus_create(const struct consensus_options *options,
                                   const struct consensus_host *host,
                                   const struct consensus_start *start);
/* Retires its trees and calls nothing else: links, jobs and submissions are left to the host. */
void consensus_destroy(struct consensus *c);

/* `now_ms` is monotonic. `wall_ms`, since 1970, only stamps transactions and ages TTL nodes. */
void consensus_set_time(struct consensus *c, int64_t now_ms, int64_t wall_ms);
/* Runs timers, commits, and sends what the turn's events produced. Its work is bounded. */
void consensus_flush(struct consensus *c);
/* When a turn is next needed with no event: not after `now_ms` if work is left; INT64_MAX if never.
 */
int64_t consensus_deadline_ms(const struct consensus *c);

/* Listen on both ports all the time, in any role. LINK_NONE means too many: close the socket. */
link_id consensus_link_accepted(struct consensus *c, enum peer_port port);
void consensus_link_up(struct consensus *c, link_id id);
/* Takes bytes, cut anywhere, and returns how many. That is all of them unless `authenticate` was
 * called, in which case the rest is the start of SASL. Never pause a peer's socket. */
size_t consensus_link_bytes(struct consensus *c, link_id id, struct slice bytes);
void consensus_link_closed(struct consensus *c, link_id id);

/* Every appended transaction up to and including `zxid` is on disk. */
void consensus_log_durable(struct consensus *c, int64_t zxid);
/* `txns` holds, each with an i32 length before it, every transaction after `base_zxid` up to the
 * one asked for; `base_zxid` is the last in the history at or below `after_zxid`. It is empty if
 * the log cannot vouch for that, or it is too much. Consensus takes the bytes, or frees them. */
void consensus_log_read(struct consensus *c, int64_t base_zxid, struct buffer *txns);
/* `tree` becomes consensus's. It is NULL for the jobs that have no result. */
void consensus_job_done(struct consensus *c, struct tree *tree);
void consensus_passwords_stored(struct consensus *c);

/* Whether to admit another submission. True while nothing is served: they are refused at once. */
bool consensus_has_room(const struct consensus *c);
/* The answer may come before this returns. The cxid
 * in the answering transaction need not be the client's. */
void consensus_submit(struct consensus *c, struct submission *submission);
void consensus_touch(struct consensus *c, const struct session_touch *touches, size_t count);
/* Their clients hold the secret password, so every member is to refuse the other for them. */
void consensus_sessions_switched(struct consensus *c, const int64_t *sessions, size_t count);

/* For SIGTERM. A leader first hands over if it can, which takes one tick at most. Ends in
 * `stopped`, perhaps before this returns. */
void consensus_stop(struct consensus *c);

/* For tree_collect, and for pins of the host's own. Take a snapshot only while `serve` has the tree
 * in a mode other than read-only, or consensus_is_broadcasting: at other times it may hold what is
 * not committed. */
struct tree *consensus_tree(const struct consensus *c);
/* True also for a leader that serves no clients (leaderServes=no). */
bool consensus_is_broadcasting(const struct consensus *c);

enum peer_role {
    PEER_LOOKING,
    PEER_FOLLOWING,
    PEER_LEADING,
    PEER_OBSERVING,
};

enum zab_phase {
    ZAB_ELECTION,
    ZAB_DISCOVERY,
    ZAB_SYNCHRONIZATION,
    ZAB_BROADCAST,
};

/* Since the start. With a count of 0 the rest are 0. */
struct consensus_summary {
    int64_t count;
    int64_t sum;
    int64_t least;
    int64_t most;
    int64_t last;
};

struct consensus_counters {
    int64_t lookings;
    int64_t proposals; /* made or received */
    int64_t commits;
    int64_t diffs_sent;
    int64_t truncs_sent;
    int64_t snaps_sent;
    int64_t refills;   /* of this member, finished */
    int64_t log_reads; /* that let a learner do without a snapshot */
    int64_t slowdowns; /* of the writers, for a learner that was catching up */
    int64_t reconfigs;
    int64_t hand_overs;
    int64_t rollovers;
    int64_t sessions_expired;
    int64_t digest_mismatches;
    int64_t links_refused; /* for bad bytes or an unknown id */
    struct consensus_summary proposal_bytes;
    struct consensus_summary election_ms;   /* from LOOKING to broadcast */
    struct consensus_summary quorum_ack_ms; /* sampled: one proposal at a time */
};

struct learner_status {
    int64_t id;
    link_id link;
    bool observer;
    bool voter;
    bool synced;
    bool paddock;
    bool marked;
    int64_t zxid;     /* a follower's last ACK; the last that an observer was sent */
    int64_t lag_txns; /* committed, and past that */
    int64_t silent_ms;
};

/* The pointers last until the next call of any other function here. */
struct consensus_status {
    enum peer_role role; /* standalone leads */
    enum zab_phase phase;
    enum serving_mode serving;
    int64_t leader_id; /* -1 while looking */
    bool leader_is_paddock;
    int64_t accepted_epoch;
    int64_t current_epoch;
    int64_t last_logged_zxid;
    int64_t broadcasting_ms; /* for how long; 0 in other phases */
    size_t open_txns;        /* logged or proposed, and not yet applied */
    size_t pending_syncs;
    const struct membership *membership;
    const struct membership *proposed_membership; /* or NULL */
    const struct session_tracker *sessions;       /* NULL unless leading in broadcast */
    struct mark mark;
    /* Why this member does not serve and how to go on, if that is more than an election or a
     * refill under way: one or two sentences. Otherwise empty. */
    const char *waiting;
    const struct password_policy *passwords; /* in force */
    const struct learner_status *learners;
    size_t learner_count;
    struct consensus_counters counters;
};

void consensus_status(struct consensus *c, struct consensus_status *out);
