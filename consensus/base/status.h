/* status.h: what a member shows its operator. */
#pragma once

#include "consensus/base/host.h"
#include "core/base/histogram.h"
#include "core/membership/mark.h"
#include "core/session/tracker.h"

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

/* Since the start. */
struct consensus_counters {
    int64_t lookings;
    int64_t proposals; /* made or received */
    int64_t commits;
    int64_t diffs_sent;
    int64_t truncs_sent;
    int64_t snaps_sent;
    int64_t refills;   /* of this member, finished */
    int64_t holds;     /* changes of leader that our clients stayed connected through */
    int64_t log_reads; /* that let a learner do without a snapshot */
    int64_t slowdowns; /* of the writers, for a learner that was catching up */
    int64_t reconfigs;
    int64_t hand_overs;
    int64_t rollovers;
    int64_t sessions_expired;
    int64_t digest_mismatches;
    int64_t links_refused; /* for bad bytes or an unknown id */
    struct summary proposal_bytes;
    struct summary election_ms;   /* from LOOKING to broadcast */
    struct summary quorum_ack_ms; /* sampled: one proposal at a time */
};

struct learner_status {
    int64_t id;
    link_id link;
    int64_t master_id; /* the follower that sends it the transactions; -1 if this member does */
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
    enum serving_mode serving; /* nothing while it holds */
    bool holding;              /* it keeps its clients waiting until it has a leader again */
    int64_t leader_id;         /* -1 while looking */
    int64_t master_id;         /* who sends a learner its transactions: the leader, or a follower */
    bool leader_is_paddock;
    voter_set linked_voters; /* the others to which it has an election link */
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
