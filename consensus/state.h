/* state.h: all that a member knows, and the functions that its roles share. Private to consensus.
 *
 * Events only record what happened, or act at once where that is cheap. Whatever waits for the
 * disk, a quorum or the clock is looked at again in each flush, by the role's `advance`. */
#pragma once

#include "consensus/election/election.h"
#include "consensus/journal.h"
#include "consensus/leader/leader.h"
#include "consensus/learner/learner.h"
#include "consensus/link.h"
#include "consensus/passwords.h"

#include <inttypes.h>

enum {
    /* Transactions applied in one go, so that a long backlog does not hold up pings. */
    APPLY_BUDGET_TXNS = 4096,
};

enum job {
    JOB_NONE,
    JOB_ACCEPTED_EPOCH,
    JOB_CURRENT_EPOCH,
    JOB_CLEAR_MARK,
    JOB_MEMBERSHIP,
    JOB_TRUNCATE,
    JOB_RELOAD,
    JOB_LOAD_IMAGE,
    JOB_INSTALL,
    JOB_STORE_TREE,
};

struct disk {
    enum job job;
    int64_t job_argument; /* the epoch, or the zxid to cut at */
    bool truncation_failed;
    bool active_unstored;
    bool proposed_unstored;
    bool reading_log;
    bool behind; /* an observer has skipped the log, and only counts that part as durable */
    /* Journal positions. */
    uint64_t appended;
    uint64_t durable;
    int64_t progress_ms; /* when the log last caught up, or got further */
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
    struct membership *proposed;
};

/* Submissions that await their answer, oldest first. */
struct own_queue {
    struct list list;
    size_t count;
    size_t bytes;
};

struct consensus {
    struct consensus_options options;
    struct consensus_host host;
    const struct settings *settings;
    int64_t id;
    int64_t init_timeout_ms;
    int64_t sync_timeout_ms;
    int64_t connect_timeout_ms;

    int64_t now_ms;
    int64_t wall_ms;
    int64_t wake_ms;

    enum peer_role role;
    enum serving_mode serving;
    bool started;
    bool stopped;
    int64_t stop_at_ms; /* INT64_MAX unless we were asked to stop */
    int64_t outage_began_ms;
    int64_t broadcast_began_ms;
    int failed_attempts; /* to lead or to follow, since the last broadcast */
    bool warned_of_charset;

    int64_t accepted_epoch; /* both as stored */
    int64_t current_epoch;
    int64_t highest_epoch_seen;
    struct mark mark; /* as stored */
    bool founded;     /* an ensemble, since this start */
    bool stayed_out;  /* of an ensemble that lacks some of our history, since we last served */

    struct membership *active;
    struct membership *proposed; /* in our history, newer than `active`; or NULL */
    struct buffer active_text;
    struct member self; /* our line in the last membership that had one */

    struct tree *tree;
    struct journal journal;
    uint64_t applied; /* the journal position that the tree stands at */
    struct txn_outcome outcome;
    struct disk disk;
    struct incoming incoming;
    struct own_queue own;
    struct passwords passwords;

    struct links links;
    struct election election;
    struct term term;
    struct following following;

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

static inline bool is_marked(const struct consensus *c)
{
    return c->mark.kind != MARK_NONE;
}

/* How far our history reaches. An epoch that we took on counts, though it may have no record. */
static inline int64_t history_reach(const struct consensus *c)
{
    return GREATER(journal_last_zxid(&c->journal), zxid_make(c->current_epoch, 0));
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

/* Our mark as others are told it: with all that we hold, set aside or not. */
static inline struct mark declared_mark(const struct consensus *c)
{
    return (struct mark){c->mark.kind, GREATER(c->mark.held_zxid, history_reach(c))};
}

/* Whether nothing that a member so marked holds is lost if a history that far replaces it. */
static inline bool mark_yields_to(struct mark mark, int64_t reach)
{
    return mark.kind == MARK_BLANK && mark.held_zxid <= reach;
}

/* member.c: changes of role. Each first ends the role that we had. */

PRINTF_LIKE(2) void become_looking(struct consensus *c, const char *why, ...);
/* Leads or follows, as the vote says. */
void become_settled(struct consensus *c, struct vote vote);
/* The same with no election, when the last leader named its successor. */
void become_settled_on(struct consensus *c, int64_t leader_id);
void become_stopped(struct consensus *c, const char *failure);
/* How long to wait for others to come to the conclusion that we did. */
int64_t patience_ms(const struct consensus *c);
void figure_add(struct consensus_summary *summary, int64_t value);

/* replica.c: the tree, and our own clients. */

void replica_serve(struct consensus *c, enum serving_mode mode);
/* The role has reached broadcast. */
void replica_begin_broadcast(struct consensus *c, enum serving_mode mode);
/* Applies the next transaction, which answers `own` unless that is NULL. With `trusted` its digest
 * is known to come from a Paddock. Returns false if we have stopped. */
bool replica_apply_next(struct consensus *c, struct submission *own, bool trusted);
/* Forgets what neither the tree, the log nor anyone at `position` needs, beyond the cache. */
void replica_trim(struct consensus *c, uint64_t position);

void own_add(struct consensus *c, struct submission *own);
/* NULL if there is none. */
struct submission *own_oldest(const struct consensus *c);
struct submission *own_take_oldest(struct consensus *c);

/* disk.c: the log, the jobs, and the state that a SNAP brings. */

/* Nothing is under way or waiting, so what we would report is what a restart would find. */
bool disk_is_settled(const struct consensus *c);
/* These four need a settled disk. */
void disk_clear_mark(struct consensus *c);
void disk_store_epoch(struct consensus *c, enum stored_epoch file, int64_t epoch);
void disk_truncate(struct consensus *c, int64_t zxid);
void disk_install_incoming(struct consensus *c);
void disk_advance(struct consensus *c);

void incoming_begin(struct consensus *c, int64_t zxid);
/* Takes the tree, which is NULL if the image was damaged. */
void incoming_loaded(struct consensus *c, struct tree *tree);
void incoming_abandon(struct consensus *c);
void incoming_free(struct consensus *c);

/* roster.c: which membership is in force, and which is proposed. */

void roster_init(struct consensus *c);
/* NULL unless reconfig is on and the text is a membership newer than the active one. */
struct membership *roster_parse_newer(const struct consensus *c, struct slice text);
/* The same for the tree's config node. */
struct membership *roster_read_newer(const struct consensus *c, const struct tree *tree);
/* Takes a membership that is known to be committed. Accepts NULL. */
void roster_activate(struct consensus *c, struct membership *committed);
/* Takes a membership, or NULL, into `*slot`: c->proposed, or that of the incoming state. */
void roster_propose(struct consensus *c, struct membership **slot, struct membership *proposed);
/* By the active membership, and by the proposed one if there is one. */
bool roster_is_voter(const struct consensus *c, int64_t id);
bool roster_observes(const struct consensus *c);
/* Whether a link from this id is welcome. */
bool roster_admits(const struct consensus *c, int64_t id);

/* Counts voters in the active and the proposed membership at once. Start with it zeroed. */
struct tally {
    voter_set active;
    voter_set proposed;
};

void tally_add(const struct consensus *c, struct tally *tally, int64_t id);
bool tally_is_quorum(const struct consensus *c, struct tally tally);
bool tally_is_everyone(const struct consensus *c, struct tally tally);
