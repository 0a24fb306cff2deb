/* ballot.h: the election's own state. Private to this folder. */
#pragma once

#include "consensus/election/election.h"

struct peer {
    struct list in_list;
    int64_t id;
    struct link *link; /* open, or being dialled */
    bool connected;

    /* Its last notification on this link, if `heard`. Only a connected peer is. */
    bool heard;
    enum peer_role role;
    struct vote vote;
    int64_t round;
    int32_t extension;
    bool has_mark; /* it has said whether it is marked, and how far its history reaches */
    struct mark mark;
    bool counted; /* that vote stands in our present round; only if `heard` */
    struct membership *proposed;
    int64_t answered_ms;
};

struct election {
    struct transition next;
    heartbeat_handler *on_heartbeat;
    struct list peers; /* one for each id, and none for ours */
    /* While voting: none if we abstain, and otherwise no worse than our own history. After that,
     * the final one. */
    struct vote vote;
    int64_t round;
    bool voting; /* only while looking, and not until the disk has settled */
    int64_t began_ms;
    int64_t voting_began_ms;
    int64_t suspect_id; /* a leader that fell silent; or -1 */
    int64_t resend_ms;
    int64_t resend_interval_ms;
    int64_t agreed_ms; /* since when a quorum has shared our vote; INT64_MAX if none does */

    bool yielding; /* we are marked, and vote all the same: see marked.c */
    struct refused_leader {
        int64_t id;
        int64_t epoch; /* 0 if there is none */
    } refused;         /* it turned out to lack some of our history */
    /* An ensemble has gone on without our history. If we led it we would erase its writes. */
    bool is_outsider;
    int64_t shunning_ms; /* since when we have seen such a leader with a quorum; or INT64_MAX */
    struct buffer logged_wait;
};

#define NO_VOTE ((struct vote){INT64_MIN, INT64_MIN, INT64_MIN})

static inline struct peer *peer_of(struct list *in_list)
{
    return CONTAINER_OF(in_list, struct peer, in_list);
}

static inline bool peer_is_marked(const struct peer *peer)
{
    return peer->mark.kind != MARK_NONE;
}

/* peers.c: one link to each other member, dialled by the higher id. */

/* NULL if we have no link to it. */
struct peer *peers_find(const struct consensus *c, int64_t id);
/* Dials each voter that we have no link to. */
void peers_dial_voters(struct consensus *c);
/* Gives up each link whose peer would have answered our votes by now. */
void peers_drop_silent(struct consensus *c);
void peers_free(struct election *election);

/* election.c */

void election_hear(struct consensus *c, struct peer *peer, const struct notification *n);
/* Sends our role and vote to one peer, or to all. */
void election_tell(struct consensus *c, struct peer *peer);
void election_announce(struct consensus *c);
/* Whether this peer leads an ensemble that we must not join, since it lacks some of our history. */
bool election_shuns(const struct consensus *c, const struct peer *peer);

/* marked.c: what a marked member may do when there is no leader to refill it. */

/* Whether every voter is present, and none of them has ever had a history. */
bool marked_may_found(const struct consensus *c);
/* If we may vote though marked, a peer whose vote to copy. Otherwise NULL. */
const struct peer *marked_may_yield(const struct consensus *c);
/* Whether the voters that are or may be empty could have committed what the rest lack. */
bool emptied_voters_are_quorum(const struct consensus *c);

/* waiting.c: says why we have no leader, where an operator may have to act. */

/* Logs the text of election_explain once it has lasted a moment, and again when it changes. */
void waiting_log(struct consensus *c);
