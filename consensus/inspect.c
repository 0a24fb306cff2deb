/* inspect.c: looks at a member and changes nothing: for the operator, and for tests. */
#include "consensus/member.h"

#include "consensus/election/election.h"
#include "consensus/leader/leader.h"
#include "consensus/learner/learner.h"
#include "consensus/master/master.h"

bool consensus_is_broadcasting(const struct consensus *c)
{
    return c->broadcasting;
}

struct tree *consensus_tree(const struct consensus *c)
{
    return c->tree;
}

void consensus_status(struct consensus *c, struct consensus_status *out)
{
    election_explain(c, &c->waiting_text);
    *out = (struct consensus_status){
        .role = c->role,
        .phase = ZAB_ELECTION,
        .serving = c->hold.active ? SERVING_NOTHING : c->serving,
        .holding = c->hold.active,
        .leader_id = -1,
        .master_id = -1,
        .accepted_epoch = c->disk.accepted_epoch,
        .current_epoch = c->disk.current_epoch,
        .last_logged_zxid = journal_last_zxid(&c->journal),
        .broadcasting_ms = c->broadcasting ? c->now_ms - c->broadcast_began_ms : 0,
        .open_txns = c->journal.last - c->applied,
        .membership = c->quorum_config.active,
        .proposed_membership = c->quorum_config.proposed,
        .passwords = &c->passwords.in_force,
        .mark = c->disk.mark,
        .waiting = (const char *)c->waiting_text.data,
        .counters = c->counters,
    };
    for (size_t i = 0; i < out->membership->voter_count; i++) {
        if (election_link_to(c, out->membership->members[i].id) != NULL)
            out->linked_voters |= (voter_set)1 << i;
    }
    if (c->role == PEER_LEADING)
        leader_describe(c, &c->learner_statuses, out);
    else if (c->role != PEER_LOOKING)
        following_describe(c, out);
    if (c->master != NULL)
        master_describe(c, &c->learner_statuses, out);
}

void consensus_check(const struct consensus *c)
{
    ASSERT(c->journal.base <= c->applied && c->applied <= c->journal.last);
    ASSERT((c->term != NULL) == (c->role == PEER_LEADING));
    ASSERT(!is_marked(c) || (c->role != PEER_LEADING && c->serving == SERVING_NOTHING));
    ASSERT(c->serving == SERVING_NOTHING ||
           (c->serving == SERVING_READ_ONLY ? c->role == PEER_LOOKING
                                            : c->broadcasting || c->hold.active));
    ASSERT(c->own.count == 0 || c->broadcasting || c->hold.active);
    disk_check(&c->disk, &c->journal);
    quorum_config_check(&c->quorum_config);
    if (!c->stopped)
        election_check(c);
    if (c->role == PEER_LEADING)
        leader_check(c);
    else if (c->role != PEER_LOOKING)
        following_check(c);
    if (c->master != NULL)
        master_check(c);
}
