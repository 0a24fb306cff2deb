/* roster.h: which membership is in force, and which is proposed. Every quorum needs both. */
#pragma once

#include "consensus/base/host.h"

struct roster {
    const struct settings *settings;
    const struct consensus_host *host;
    struct membership *active;   /* known to be committed, however we learnt that; never NULL */
    struct membership *proposed; /* the last change in our history; NULL, or newer than `active` */
    struct membership *incoming; /* likewise in the history that a SNAP is bringing */
    struct buffer active_text;
    struct member self; /* our line in the last membership that had one */
    /* The files do not say this yet. */
    bool active_unstored;
    bool proposed_unstored;
};

void roster_init(struct roster *r, const struct settings *settings,
                 const struct consensus_host *host, const struct tree *tree);
void roster_free(struct roster *r);
void roster_check(const struct roster *r);
/* NULL unless reconfig is on and the text is a membership newer than the active one. */
struct membership *roster_parse_newer(const struct roster *r, struct slice text);
/* The same for the tree's config node. */
struct membership *roster_read_newer(const struct roster *r, const struct tree *tree);
/* Takes a membership that is known to be committed. Accepts NULL. */
void roster_activate(struct roster *r, struct membership *committed);
/* Takes a membership, or NULL, into `*slot`, which is `proposed` or `incoming`. */
void roster_propose(struct roster *r, struct membership **slot, struct membership *proposed);
/* By the active membership, and by the proposed one if there is one. */
bool roster_is_voter(const struct roster *r, int64_t id);
bool roster_observes(const struct roster *r);
/* Whether a link from this id is welcome. */
bool roster_admits(const struct roster *r, int64_t id);

/* Counts voters in the active and the proposed membership at once. Start with it zeroed. */
struct tally {
    voter_set active;
    voter_set proposed;
};

void tally_add(const struct roster *r, struct tally *tally, int64_t id);
bool tally_is_quorum(const struct roster *r, struct tally tally);
bool tally_is_everyone(const struct roster *r, struct tally tally);
/* Whether in each membership `some` are a quorum, or `all` are every voter. */
bool tally_is_quorum_or_everyone(const struct roster *r, struct tally some, struct tally all);
