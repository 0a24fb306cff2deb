/* term.h: a leader's own state. Private to this folder.
 *
 * The leader keeps no queue for a learner, only its positions in the journal. */
#pragma once

#include "consensus/base/history.h"
#include "consensus/leader/leader.h"
#include "core/base/log_limit.h"

enum term_phase {
    TERM_GATHERING, /* a quorum's accepted epochs */
    TERM_STORING_ACCEPTED,
    TERM_PROMISING, /* a quorum's ACKEPOCH */
    TERM_STORING_CURRENT,
    TERM_SYNCING, /* a quorum's ACK of NEWLEADER */
    TERM_BROADCASTING,
};

/* Why the leader takes no more requests. It ends its term once the open ones are committed. */
enum term_closing {
    TERM_OPEN,
    TERM_HANDING_OVER,
    TERM_RECONFIGURED_AWAY,
    TERM_OUT_OF_ZXIDS,
};

enum learner_stage {
    LEARNER_GREETED,
    LEARNER_EPOCH_SENT,
    LEARNER_EPOCH_ACKED,
    LEARNER_SYNCING,
    LEARNER_NEW_LEADER_SENT,
    LEARNER_NEW_LEADER_ACKED,
    LEARNER_LIVE,
};

/* A sync is answered once the history is committed through `barrier`, and a quorum has shown since
 * it arrived that we still lead. */
struct waiting_sync {
    uint64_t barrier;
    uint64_t ticket;
};

/* What a leader keeps for one term. */
struct term_passwords {
    bool decided;      /* `latest` is of this term */
    bool is_in_force;  /* and so is `in_force` */
    int64_t review_ms; /* when to decide again */

    struct buffer switched; /* session ids that are yet to be added */
    bool has_pruned;
    int64_t switched_ms; /* not before */
};

/* What a leader keeps for one learner. The numbers are versions, or 0. */
struct learner_passwords {
    struct known_member seen; /* from its promise on */
    int64_t first_counted;    /* the first that takes it into account */
    int64_t sent;
    int64_t stored;
    int64_t told_in_force;
};

struct learner {
    struct list in_list;
    struct link *link;
    int64_t id;
    bool observer;
    bool paddock;
    int32_t extension; /* its version of the extensions, or 0 */
    struct mark mark;  /* until it acknowledges NEWLEADER */
    enum learner_stage stage;
    int64_t stage_ms;
    int64_t accepted_epoch;
    int64_t last_zxid;
    bool promised;          /* its ACKEPOCH counts */
    int64_t checked_round;  /* the last check of promises that it answered */
    uint64_t refill_ticket; /* a marked learner is sent nothing until this is confirmed */
    enum log_lookup log_lookup;

    struct send_progress progress; /* kept until it is live */

    /* See throttle.c. Byte counts are the journal's running totals. */
    bool catching_up;
    bool throttles;
    uint64_t image_bytes; /* about how large its snapshot is; 0 without one */
    uint64_t paced_sent_bytes;
    uint64_t taken_bytes;
    uint64_t ceiling_bytes;
    int64_t ceiling_ms;

    /* Journal positions, from LEARNER_SYNCING on. base <= told <= sent <= last, and acked <= sent.
     */
    uint64_t sync_point; /* where its history stands at NEWLEADER */
    uint64_t sent;
    uint64_t told; /* to be committed */
    uint64_t acked;
    int64_t ack_progress_ms;

    /* Pings are answered in order, so counting them tells which one an answer is to. */
    uint64_t pings_sent;
    uint64_t pings_answered;
    uint64_t probe_ping;    /* the first since the present round of confirmation began; or 0 */
    struct fifo ping_times; /* of those that are unanswered */
    struct fifo syncs;

    /* See heartbeats.c. */
    int64_t heartbeat_ms; /* when the last came */
    int64_t its_clock_ms; /* what that said; or NO_ECHO */
    int64_t confirmed_ms; /* it followed us then */
    int64_t reported_ms;  /* we have the touches that it had then */
    int64_t touch_batch;

    struct learner_passwords passwords;
};

/* The sessions that were due by `through_ms` end once all have reported since `ask_ms`. */
struct expiry_round {
    int64_t through_ms;
    int64_t ask_ms;
    bool asked;
};

struct term {
    struct transition next;
    enum term_phase phase;
    int64_t
        epoch; /* stored as acceptedEpoch from PROMISING on, and as currentEpoch from SYNCING on */
    uint64_t inherited;      /* the journal position at which the term began */
    int64_t inherited_epoch; /* our currentEpoch then */
    int64_t began_ms;
    /* The unmarked voters are no quorum. Every voter must promise, and the blank ones count. */
    bool unanimous;
    int64_t check_round;
    bool check_is_stale; /* a promise has come since the last round began */
    struct list learners;
    int64_t unlinked_ms; /* since when we have lacked a quorum of links */
    int64_t unsynced_ms; /* likewise of synced followers */
    int64_t ping_ms;
    int64_t heartbeat_ms;
    int64_t lease_ms; /* no other leader expires a session before this */
    int64_t lease_candidate_ms;
    /* Once a learner that can hold its clients has greeted, each resume gets a transaction. */
    bool logs_resumes;
    bool has_unlogged_resume;

    bool throttled;
    struct preparer *preparer;
    struct buffer txn;
    uint64_t timed_position; /* the proposal whose wait is being measured; or 0 */
    int64_t timed_since_ms;

    struct fifo own_syncs;
    /* confirmed <= probed <= issued */
    uint64_t tickets_issued;
    uint64_t tickets_probed;
    uint64_t tickets_confirmed;

    struct session_tracker *sessions;
    struct expiry_round expiry;
    struct log_limit expiry_lines;
    int64_t no_expiry_until_ms;     /* a member that we do not hear may answer clients until then */
    uint64_t housekeeping_position; /* of the last expiry or reaping */
    int64_t reap_ms;
    struct fifo reapable_paths;
    struct term_passwords passwords;

    uint64_t reconfig_position; /* of the last reconfig proposed; or 0 */
    enum term_closing closing;
    int64_t closing_ms;
    int64_t successor_id;
};

/* A session belongs to a member, and so stays with one that links anew. */
static inline uint64_t owner_of(int64_t member_id)
{
    return (uint64_t)member_id + 1;
}

static inline struct learner *learner_of(struct list *in_list)
{
    return CONTAINER_OF(in_list, struct learner, in_list);
}

/* leader.c: discovery, and the timers that end a term. */

typedef bool learner_test(const struct consensus *c, const struct learner *l);

/* Whether we and the unmarked followers that pass the test make a quorum. */
bool leader_has_quorum(const struct consensus *c, learner_test *test);
/* Whether it is marked, and has a say in founding this term all the same. */
bool leader_excuses_mark(const struct consensus *c, const struct learner *l);
/* NULL if it is not linked. */
struct learner *leader_find(const struct consensus *c, int64_t id);

/* intake.c: what learners send. */

void learner_enter(struct consensus *c, struct learner *l, enum learner_stage stage);
void learner_drop(struct consensus *c, struct learner *l, const char *why);

/* replicate.c: what learners are sent. */

/* Whether nothing but an image of the tree is lacking to begin its sync. */
bool feed_awaits_image(const struct consensus *c, const struct learner *l);
/* The oldest position that the journal must keep for it; UINT64_MAX for none. */
uint64_t feed_needed_position(const struct consensus *c, const struct learner *l);
void replicate_to_learner(struct consensus *c, struct learner *l);
/* Sends a live learner everything, even if its link is full, unless it is far behind. */
void replicate_to_the_end(struct consensus *c, struct learner *l);
void ping_learner(struct consensus *c, struct learner *l);

/* broadcast.c: proposals and commits. */

/* Gives the request its transaction. The term must be open. */
void broadcast_propose(struct consensus *c, const struct write_request *request, uint64_t owner,
                       bool local_session);
/* Records in the history that the session is now on this member. The term must be open. */
void broadcast_propose_resume(struct consensus *c, int64_t session, int64_t member_id);
void broadcast_commit(struct consensus *c);
/* Whether the leader may add work of its own. */
bool broadcast_has_room(const struct consensus *c);

/* heartbeats.c */

void heartbeats_advance(struct consensus *c);
void heartbeats_send(struct consensus *c, struct learner *l);
/* The learner has answered something that we sent then. */
void heartbeats_confirm(struct consensus *c, struct learner *l, int64_t sent_ms);
void heartbeats_renew_lease(struct consensus *c);
bool heartbeats_have_stopped(struct consensus *c, const struct learner *l);
/* Its link is gone, which it may not know yet. */
void heartbeats_lose(struct consensus *c, const struct learner *l);

/* expiry.c */

/* Once the tracker holds every session. */
void expiry_begin(struct consensus *c);
/* Marks one session as closing and gives its id. False if none may be closed yet. */
bool expiry_take(struct consensus *c, int64_t *session);
void expiry_pass_on(struct consensus *c, struct learner *successor);

/* throttle.c */

/* Commits stop once the journal's running total of bytes has reached this. */
uint64_t throttle_ceiling_bytes(struct consensus *c);
/* Whether to take another request of our own clients. */
bool throttle_admits(const struct consensus *c);

/* syncs.c */

/* The ticket is confirmed once a quorum has shown, after this call, that we still lead. */
uint64_t sync_issue_ticket(struct consensus *c);
void sync_enqueue(struct consensus *c, struct fifo *syncs);
size_t sync_count(const struct fifo *syncs);
/* The barrier of the oldest; UINT64_MAX if there is none. */
uint64_t sync_next_barrier(const struct fifo *syncs);
/* Takes the oldest if it can be answered by one who knows of the commits through `told`. With
 * `overtaken` the transaction after that is known to be committed too. */
bool sync_take(struct consensus *c, struct fifo *syncs, uint64_t told, bool overtaken);
void syncs_confirm(struct consensus *c);

/* sessions.c: expiry, and the reaping of containers and TTL nodes. */

void sessions_begin(struct consensus *c);
/* Whether the session lives. If so it is renewed, and now belongs to that member. The term must be
 * open. */
bool sessions_resume(struct consensus *c, struct session_touch touch, int64_t member_id);
/* Notes a request that is about to be proposed, and returns its session error. */
int32_t sessions_check(struct consensus *c, const struct write_request *request, uint64_t owner);
void sessions_applied(struct consensus *c, struct slice bytes);
void sessions_advance(struct consensus *c);

/* passwords.c. The `take` functions return false if a packet is malformed or out of place. */

bool leader_passwords_take_promise(struct consensus *c, struct learner *l, struct reader *rest);
bool leader_passwords_take(struct consensus *c, struct learner *l, const struct packet *packet);
/* Once a quorum has promised. */
void leader_passwords_decide(struct consensus *c);
void leader_passwords_advance(struct consensus *c);
/* Just before NEWLEADER. */
void leader_passwords_offer(struct consensus *c, struct learner *l);
/* Whether a policy that takes this learner into account is in force, and it has been told. */
bool leader_passwords_admit(const struct consensus *c, const struct learner *l);

/* reconfig.c */

/* Appends the reconfig, or its refusal, to the term's `txn`. */
void reconfig_prepare(struct consensus *c, const struct write_request *request,
                      const struct prepare_context *context);
/* The proposed membership is committed. */
void reconfig_committed(struct consensus *c);
/* Whether we may go on leading once `next` is in force. */
bool reconfig_keeps_leader(const struct consensus *c, const struct membership *next);

/* handover.c: the orderly ends of a term. */

void handover_close_term(struct consensus *c, enum term_closing why);
/* Returns a zk_error. */
int32_t handover_to(struct consensus *c, int64_t id);
/* The voter that has acknowledged most, or NULL. */
const struct learner *handover_best_successor(const struct consensus *c, bool paddock_only);
void handover_advance(struct consensus *c);
