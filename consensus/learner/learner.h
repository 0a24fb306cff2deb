/* learner.h: following or observing one leader, from the dial to the end of the link. Private to
 * consensus.
 *
 * While the learner waits for its disk it leaves the leader's packets unread, so each step of the
 * protocol sees the effects of the one before. */
#pragma once

#include "consensus/link.h"
#include "consensus/passwords.h"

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

struct following {
    enum following_stage stage;
    struct link *link;
    int64_t began_ms;
    int64_t dial_ms;
    bool paddock;      /* the leader is one */
    int32_t extension; /* its version of the extensions, or 0 */
    int64_t epoch;
    bool epoch_is_new;
    bool from_nothing; /* we told the leader that we have no history */
    struct image_scanner scanner;
    struct membership *leader_membership; /* from NEWLEADER, if newer than ours */

    /* Journal positions. */
    uint64_t committed;
    uint64_t acked;
    int64_t next_leader_id; /* to turn to once `committed` is applied */
    bool redirected;

    struct session_tracker *touched; /* since the last ping; or NULL */
    struct fifo verdicts;            /* a byte for each REVALIDATE answered */
    struct list transfers;
    struct following_passwords passwords;

    /* These outlast a leader. */
    uint32_t next_cxid;
    struct refill {
        bool wanted;
        int64_t leader_id;
        int64_t epoch; /* 0 for any */
    } refill;
};

/* learner.c: the link to the leader, and broadcast. */

void following_begin(struct consensus *c);
void following_advance(struct consensus *c);
void following_end(struct consensus *c);
void following_free(struct following *f);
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

/* forward.c: our own clients' requests. The `take` functions return false as above. */

void forward_submit(struct consensus *c, struct submission *own);
void forward_touch(struct consensus *c, struct session_touch touch);
/* The submission that this transaction answers, or NULL. */
struct submission *forward_match(const struct consensus *c, struct slice txn);
void forward_answer_ping(struct consensus *c, int64_t zxid);
bool forward_take_sync(struct consensus *c);
bool forward_take_verdict(struct consensus *c, struct slice data);
bool forward_take_transfer(struct consensus *c, struct slice data);
/* Answers the oldest transfer. False if there is none. */
bool forward_answer_transfer(struct consensus *c, int32_t error);
