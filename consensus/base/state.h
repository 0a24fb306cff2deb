/* state.h: what the roles share: the clock, the history, the files, the memberships and the links.
 * Each role's own state is defined in its folder, and nobody else sees into it.
 *
 * Events only record what happened, or act at once where that is cheap. Whatever waits for the
 * disk, a quorum or the clock is looked at again in each flush, by the role's `advance`. */
#pragma once

#include "consensus/base/disk.h"
#include "consensus/base/link.h"
#include "consensus/base/passwords.h"
#include "consensus/base/quorum_config.h"
#include "consensus/base/session_set.h"
#include "consensus/base/status.h"
#include "consensus/base/touches.h"
#include "consensus/base/transition.h"
#include "core/txn/prepare.h"

#include <inttypes.h>

enum {
    /* Transactions applied in one go, so that a long backlog does not hold up pings. */
    APPLY_BUDGET_TXNS = 4096,
    FIRST_PATIENCE_MS = 1000,
    LEAST_PACKET_LIMIT_BYTES = 16 << 20,
};

enum incoming_stage {
    INCOMING_NONE,
    INCOMING_ARRIVING,
    INCOMING_ENDED,
    INCOMING_LOADING,
    INCOMING_LOADED,
    INCOMING_INSTALLING,
};

/* The state that a SNAP brings. It replaces ours only once it is whole, exact and on disk. */
struct incoming {
    enum incoming_stage stage;
    bool abandoned;
    struct tree *tree;
    struct journal journal; /* its base is the tree's zxid */
};

/* Submissions that await their answer, oldest first. */
struct own_queue {
    struct list list;
    size_t count;
    size_t bytes;
    struct session_set resuming; /* their resumes are among these, and not yet in the history */
};

/* From the end of one leader until we serve under the next. See hold.c. */
struct hold {
    bool active; /* only while we have a tree that takes writes */
    int64_t began_ms;
    struct submission *next_write; /* the oldest of ours, or NULL */
};

/* From a leader that hands over to us: see leader/expiry.c. */
struct passed_deadlines {
    int64_t epoch;
    struct buffer entries;
};

struct consensus {
    struct consensus_options options;
    struct consensus_host host;
    const struct settings *settings;
    int64_t id;
    int64_t init_timeout_ms;
    int64_t sync_timeout_ms;
    int64_t connect_timeout_ms;
    int64_t election_timeout_ms;
    int64_t last_leaders_timeout_ms;

    int64_t now_ms;
    int64_t wall_ms;
    int64_t wake_ms;
    int64_t stalled_until_ms; /* when a turn last came much later than it was asked for */

    enum peer_role role;       /* a marked member never leads */
    bool broadcasting;         /* the role has reached that phase; never while marked */
    enum serving_mode serving; /* read-only while looking, and any other in broadcast or a hold */
    bool started;
    bool stopped;
    int64_t stop_at_ms; /* INT64_MAX unless we were asked to stop */
    int64_t outage_began_ms;
    int64_t broadcast_began_ms;
    int failed_attempts; /* to lead or to follow, since the last broadcast */
    bool warned_of_charset;

    int64_t highest_epoch_seen;
    bool stayed_out; /* of an ensemble that lacks some of our history, since we last served */

    struct quorum_config quorum_config;
    int64_t shown_membership; /* the version that the tree's config node was last given */

    struct tree *tree;
    struct journal journal;
    uint64_t applied; /* the journal position that the tree stands at; base <= applied <= last */
    struct txn_outcome outcome;
    struct disk disk;
    struct incoming incoming;
    struct own_queue own;
    struct hold hold;
    struct touches touches;
    struct passed_deadlines passed_deadlines;
    struct passwords passwords;

    struct links links;
    struct election *election;
    struct term *term; /* NULL unless we lead */
    struct following *following;
    struct master *master; /* NULL unless we follow, in broadcast, and observers may join us */

    struct consensus_counters counters;
    struct buffer learner_statuses;
    struct buffer waiting_text;
};

static inline void wake_at(struct consensus *c, int64_t at_ms)
{
    c->wake_ms = LESSER(c->wake_ms, at_ms);
}

static inline void wake_now(struct consensus *c)
{
    wake_at(c, c->now_ms);
}

/* True if the time has come. If not, asks for a turn when it does. */
static inline bool is_due(struct consensus *c, int64_t at_ms)
{
    if (c->now_ms >= at_ms)
        return true;
    wake_at(c, at_ms);
    return false;
}

/* After a stall of our own, the other end has half the time again to be heard. */
static inline bool has_been_silent(struct consensus *c, int64_t heard_ms, int64_t timeout_ms)
{
    return is_due(c, GREATER(heard_ms + timeout_ms, c->stalled_until_ms + timeout_ms / 2));
}

static inline bool is_marked(const struct consensus *c)
{
    return c->disk.mark.kind != MARK_NONE;
}

/* How far our history reaches. An epoch that we took on counts, though it may have no record. */
static inline int64_t history_reach(const struct consensus *c)
{
    return GREATER(journal_last_zxid(&c->journal), zxid_make(c->disk.current_epoch, 0));
}

/* The last epoch that our history proves to have had a quorum. The start of one is only a label. */
static inline int64_t history_epoch(const struct consensus *c)
{
    int64_t zxid = journal_last_zxid(&c->journal);
    return zxid_counter(zxid) != 0 ? zxid_epoch(zxid) : 0;
}

/* Our history ends in transactions of a standalone server, every one of which is committed. */
static inline bool history_is_standalone(const struct consensus *c)
{
    int64_t zxid = journal_last_zxid(&c->journal);
    return zxid > 0 && zxid_epoch(zxid) == 0;
}

/* A change of members that our files show and our lost history may have held, or NULL. Its new
 * voters may have gone on without us. */
static inline const struct membership *forgotten_change(const struct consensus *c)
{
    return is_marked(c) ? quorum_config_stored_change(&c->quorum_config) : NULL;
}

/* The last change of members that we know to be undecided, or NULL. */
static inline const struct membership *open_change(const struct consensus *c)
{
    return c->quorum_config.proposed ?: forgotten_change(c);
}

/* Our mark as others are told it: with all that we hold, set aside or not. */
static inline struct mark declared_mark(const struct consensus *c)
{
    return (struct mark){c->disk.mark.kind, GREATER(c->disk.mark.held_zxid, history_reach(c))};
}

/* Whether nothing that a member so marked holds is lost if a history that far replaces it. */
static inline bool mark_yields_to(struct mark mark, int64_t reach)
{
    return mark.kind == MARK_BLANK && mark.held_zxid <= reach;
}

/* How long to wait for others to come to the conclusion that we did. */
static inline int64_t patience_ms(const struct consensus *c)
{
    return LESSER((int64_t)FIRST_PATIENCE_MS << LESSER(c->failed_attempts, 6), c->init_timeout_ms);
}

/* A ping lists every active session of its learner. */
static inline size_t learner_packet_limit_bytes(const struct consensus *c)
{
    return GREATER(2 * (size_t)c->settings->client.max_frame_bytes, LEAST_PACKET_LIMIT_BYTES);
}

/* replica.c: the tree, and our own clients. */

void replica_serve(struct consensus *c, enum serving_mode mode);
/* The role has reached broadcast. */
void replica_begin_broadcast(struct consensus *c);
/* And nothing that we sent to an earlier leader is still open. What we held goes to `submit`. */
void replica_begin_serving(struct consensus *c, enum serving_mode mode,
                           void (*submit)(struct consensus *c, struct submission *own));
/* Does nothing while nothing is served. */
void replica_lease(struct consensus *c, int64_t until_ms);
/* The cxid of the transaction that records a resume on this member. It is like those that learners
 * forward under, with the one bit set that they leave clear. */
int32_t resume_cxid(int64_t member_id);
/* Applies the next transaction, which answers `own` unless that is NULL. With `trusted` its digest
 * is known to come from a Paddock. If the tree has diverged it asks to stop, and returns false. */
bool replica_apply_next(struct consensus *c, struct transition *next, struct submission *own,
                        bool trusted);
/* Likewise, for a leader's own proposal. */
bool replica_apply_prepared(struct consensus *c, struct transition *next, struct submission *own,
                            struct preparer *preparer);
/* Forgets what neither the tree, the log nor anyone at `position` needs, beyond the cache. */
void replica_trim(struct consensus *c, uint64_t position);

void own_add(struct consensus *c, struct submission *own);
/* NULL if there is none. */
struct submission *own_oldest(const struct consensus *c);
struct submission *own_take_oldest(struct consensus *c);

/* hold.c */

void hold_begin(struct consensus *c);
/* Closes every client connection, held or not. `why` may be NULL. */
void hold_abandon(struct consensus *c, const char *why);
void hold_advance(struct consensus *c);
/* The write that this transaction answers, which is then the oldest submission; or NULL. */
struct submission *hold_match(struct consensus *c, const struct journal_entry *entry);
void hold_release(struct consensus *c, void (*submit)(struct consensus *c, struct submission *own));

/* persist.c */

/* Nothing is under way or waiting, so what we would report is what a restart would find. Roles
 * start a job only then. */
bool persist_is_settled(const struct consensus *c);
void persist_truncate(struct consensus *c, int64_t zxid);
void persist_install_incoming(struct consensus *c, bool set_aside);
void persist_job_done(struct consensus *c, struct tree *tree);
void persist_advance(struct consensus *c);

/* incoming.c */

void incoming_begin(struct consensus *c, int64_t zxid);
/* Takes the tree, which is NULL if the image was damaged. */
void incoming_loaded(struct consensus *c, struct tree *tree);
void incoming_abandon(struct consensus *c);
void incoming_free(struct consensus *c);
