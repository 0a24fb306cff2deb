/* following.h: a learner's own state. Private to this folder.
 *
 * While the learner waits for its disk it leaves the leader's packets unread, so each step of the
 * protocol sees the effects of the one before. */
#pragma once

#include "consensus/learner/learner.h"
#include "consensus/master/master.h"
#include "consensus/wire/request.h"

enum following_stage {
    FOLLOWING_DIALLING,
    FOLLOWING_GREETED,
    FOLLOWING_STORING_ACCEPTED,
    FOLLOWING_EPOCH_ACKED,
    FOLLOWING_TRUNCATING,
    FOLLOWING_TAKING_IMAGE,
    FOLLOWING_TAKING_SIGNATURE,
    FOLLOWING_LOADING_IMAGE,
    FOLLOWING_SYNCING,
    FOLLOWING_PERSISTING, /* NEWLEADER has come */
    FOLLOWING_NEW_LEADER_ACKED,
    FOLLOWING_CATCHING_UP, /* UPTODATE has come */
    FOLLOWING_LIVE,
};

/* What a learner keeps for one leader. */
struct following_passwords {
    struct password_policy offered; /* with the history; it counts only once that is ours */
    bool leader_shares;
    bool adopted;
    int64_t acknowledged;
};

/* An observer's search for a follower of this leader that will take it. See masters.c. */
struct master_search {
    bool has_begun;
    int64_t leader_id;
    int64_t began_ms;
    voter_set tried;    /* in this round */
    bool is_last_round; /* before the leader itself is tried */
};

struct following {
    struct transition next;
    enum following_stage stage; /* LIVE exactly while the member is in broadcast */
    int64_t leader_id;
    int64_t master_id; /* whom we dialled: the leader, or an observer master */
    struct link *link; /* open in every stage but the first */
    int64_t began_ms;
    int64_t dial_ms;
    bool paddock;      /* the leader is one */
    int32_t extension; /* its version of the extensions, or 0 */
    /* Stored as acceptedEpoch from EPOCH_ACKED on. From NEW_LEADER_ACKED on it is stored as
     * currentEpoch too, no SNAP is pending and the member is not marked. */
    int64_t epoch;
    bool epoch_is_new;
    bool from_nothing; /* we told the leader that we have no history */
    struct image_scanner scanner;
    struct membership *leader_membership; /* from NEWLEADER, if newer than ours */

    /* Journal positions, from NEW_LEADER_ACKED on. */
    uint64_t committed;     /* applied <= committed <= last */
    uint64_t acked;         /* at most what is durable */
    int64_t next_leader_id; /* to turn to once `committed` is applied */
    bool redirected;

    /* Under a leader that sends heartbeats: see lease.c. */
    uint64_t token;
    int64_t timeout_ms; /* the leader's election timeout */
    bool has_had_heartbeat;
    int64_t heartbeat_ms;
    int64_t redialled_ms;
    link_id touch_link; /* that the last touches went out on */
    bool fencing;       /* only when live, and then we serve nothing or hold */
    int64_t fenced_ms;
    int64_t lease_ms;
    int64_t awaited_zxid; /* the leader had committed this by `awaited_ms` */
    int64_t awaited_ms;

    int64_t touches_sent_ms; /* under any other */
    struct fifo verdicts;    /* a byte for each REVALIDATE answered */
    struct list transfers;
    struct following_passwords passwords;

    /* These outlast a leader. */
    uint32_t next_cxid;
    struct master_search masters;
    struct refill {
        bool wanted;
        int64_t leader_id;
        int64_t epoch; /* 0 for any */
    } refill;
};

static inline bool has_heartbeats(const struct following *f)
{
    return f->extension >= EXTENSION_HEARTBEATS;
}

static inline bool has_master(const struct following *f)
{
    return f->master_id != f->leader_id;
}

static inline enum serving_mode serving_mode_of(const struct consensus *c)
{
    return c->role == PEER_OBSERVING ? SERVING_OBSERVER : SERVING_FOLLOWER;
}

/* lease.c */

void lease_fence(struct consensus *c);
void lease_pass_fence(struct consensus *c);
void lease_advance(struct consensus *c);

/* masters.c */

/* Whom to dial: `leader`, or a follower on its observerMasterPort. NULL to wait for a later turn.
 */
const struct member *masters_choose(struct consensus *c, const struct member *leader);
/* We are in broadcast. */
void masters_settle(struct consensus *c);

/* learner.c: the link to the leader, and broadcast. */

void following_enter(struct consensus *c, enum following_stage stage);
/* Applies a bounded part of what is committed. True if that was all, and we still follow. */
bool following_apply(struct consensus *c);

/* catchup.c: discovery and synchronisation. */

void catchup_greet(struct consensus *c);
/* These return false if the packet is malformed or out of place. */
bool catchup_take_packet(struct consensus *c, const struct packet *packet);
enum parse_result catchup_take_image(struct consensus *c, struct slice *bytes, size_t most_bytes);
void catchup_advance(struct consensus *c);
/* Leaves this leader, to ask it for a whole tree when we are back. */
void catchup_ask_for_refill(struct consensus *c, int64_t epoch, const char *why);

/* proposals.c: the leader's transactions, in any stage. Both return false as above. */

bool proposals_take(struct consensus *c, struct slice txn);
bool proposals_commit(struct consensus *c, int64_t zxid);
void proposals_acknowledge(struct consensus *c);

/* passwords.c */

/* Makes the leader's policy ours, or notes that it has none to share. */
void passwords_adopt(struct consensus *c);
/* False if the packet is malformed or out of place. */
bool passwords_take_from_leader(struct consensus *c, const struct packet *packet);
void passwords_acknowledge(struct consensus *c);
void passwords_go_live(struct consensus *c);

/* forward.c: our own clients' requests. The `take` functions return false as above. */

/* The submission that this transaction answers, or NULL. */
struct submission *forward_match(const struct consensus *c, struct slice txn);
/* A ZooKeeper takes touches that it has not asked for, and its pings may be held up. */
void forward_overdue_touches(struct consensus *c);
void forward_answer_ping(struct consensus *c, int64_t zxid);
bool forward_take_sync(struct consensus *c);
bool forward_take_verdict(struct consensus *c, struct slice data);
bool forward_take_transfer(struct consensus *c, struct slice data);
/* Answers the oldest transfer. False if there is none. */
bool forward_answer_transfer(struct consensus *c, int32_t error);
