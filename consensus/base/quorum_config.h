/* quorum_config.h: which membership is in force, and which is proposed. Every quorum needs both. */
#pragma once

#include "consensus/base/host.h"

struct quorum_config {
    const struct settings *settings;
    const struct consensus_host *host;
    struct membership *active;   /* known to be committed, however we learnt that; never NULL */
    struct membership *proposed; /* the last change in our history; NULL, or newer than `active` */
    struct membership *incoming; /* likewise in the history that a SNAP is bringing */
    struct buffer active_text;
    struct member self; /* our line in the last membership that had one */
    /* We are an observer, but an open change makes us a voter. It may need us to be committed. */
    bool is_promoted;
    /* The files do not say this yet. */
    bool active_unstored;
    bool proposed_unstored;
};

void quorum_config_init(struct quorum_config *r, const struct settings *settings,
                        const struct consensus_host *host, const struct tree *tree);
/* The change that the files had at our start, even if the history lacks it; NULL once it is not
 * newer than the active membership. */
const struct membership *quorum_config_stored_change(const struct quorum_config *r);
void quorum_config_free(struct quorum_config *r);
void quorum_config_check(const struct quorum_config *r);
/* NULL unless reconfig is on and the text is a membership newer than the active one. */
struct membership *quorum_config_parse_newer(const struct quorum_config *r, struct slice text);
/* The same for the tree's config node. */
struct membership *quorum_config_read_newer(const struct quorum_config *r, const struct tree *tree);
/* Replaces wildcards in the active membership with the hosts in another member's, of any version.
 * This is how a member whose own line is 0.0.0.0 finds its name before it can hand that line on. */
void quorum_config_learn_hosts(struct quorum_config *r, struct slice text);
/* Takes a membership that is known to be committed. Accepts NULL. */
void quorum_config_activate(struct quorum_config *r, struct membership *committed);
/* Takes a membership, or NULL, into `*slot`, which is `proposed` or `incoming`. */
void quorum_config_propose(struct quorum_config *r, struct membership **slot,
                           struct membership *proposed);
/* By the active membership, and by the proposed one if there is one. */
bool quorum_config_is_voter(const struct quorum_config *r, int64_t id);
bool quorum_config_observes(const struct quorum_config *r);
/* Whether a link from this id is welcome. */
bool quorum_config_admits(const struct quorum_config *r, int64_t id);

/* Counts voters in the active and the proposed membership at once. Start with it zeroed. */
struct tally {
    voter_set active;
    voter_set proposed;
};

void tally_add(const struct quorum_config *r, struct tally *tally, int64_t id);
bool tally_is_quorum(const struct quorum_config *r, struct tally tally);
bool tally_is_everyone(const struct quorum_config *r, struct tally tally);
/* Whether in each membership `some` are a quorum, or `all` are every voter. */
bool tally_is_quorum_or_everyone(const struct quorum_config *r, struct tally some,
                                 struct tally all);
