/* marked.c: the two cases in which a marked member acts with no leader. Both need every voter to be
 * present: one emptied member, one never started and one out of reach look just like a new
 * ensemble. */
#include "consensus/election/ballot.h"

static bool every_voter_is_present(const struct consensus *c)
{
    struct tally tally = {0};
    tally_add(&c->quorum_config, &tally, c->id);
    LIST_EACH (each, &c->election->peers) {
        if (peer_of(each)->heard)
            tally_add(&c->quorum_config, &tally, peer_of(each)->id);
    }
    return tally_is_everyone(&c->quorum_config, tally);
}

static bool may_act(const struct consensus *c)
{
    return c->disk.mark.kind == MARK_BLANK && !quorum_config_observes(&c->quorum_config) &&
           every_voter_is_present(c);
}

/* A member that looks for a leader votes for no less than its own history. */
static bool has_no_history(const struct peer *peer)
{
    if (peer_is_marked(peer))
        return mark_yields_to(peer->mark, 0);
    if (peer->role != PEER_LOOKING)
        return false;
    return peer->has_mark ? peer->mark.held_zxid == 0
                          : peer->vote.epoch == 0 && peer->vote.zxid <= 0;
}

static int64_t reach_of(struct vote vote)
{
    return GREATER(vote.zxid, zxid_make(vote.epoch, 0));
}

/* A joiner seldom stands, so its vote says little about what it holds. */
static bool holds_no_more(const struct peer *peer, const struct peer *candidate)
{
    if (peer_is_marked(peer))
        return mark_yields_to(peer->mark, reach_of(candidate->vote));
    if (peer->extension >= EXTENSION_MARKS)
        return peer->has_mark && peer->mark.held_zxid <= reach_of(candidate->vote);
    return peer->vote.leader == peer->id && reach_of(peer->vote) <= reach_of(candidate->vote);
}

/* Whether the voters that `m` adds hold nothing beyond the candidate's history, or with no
 * candidate nothing at all. No leader will check that, since none knows of `m`. */
static bool change_is_accounted_for(const struct consensus *c, const struct membership *m,
                                    const struct peer *candidate)
{
    /* Only a transaction proves that a quorum took on the candidate's epoch. */
    if (m == NULL || (candidate != NULL && zxid_counter(candidate->vote.zxid) != 0 &&
                      candidate->vote.zxid >= m->version))
        return true;
    for (size_t i = 0; i < m->voter_count; i++) {
        int64_t id = m->members[i].id;
        const struct peer *peer = peers_find(c, id);
        if (id == c->id || quorum_config_is_voter(&c->quorum_config, id))
            continue;
        if (peer == NULL || !peer->heard ||
            !(candidate != NULL ? holds_no_more(peer, candidate) : has_no_history(peer)))
            return false;
    }
    return true;
}

/* Ours, and those that other marked members tell of. */
static bool forgotten_changes_are_accounted_for(const struct consensus *c,
                                                const struct peer *candidate)
{
    LIST_EACH (each, &c->election->peers) {
        const struct peer *peer = peer_of(each);
        if (peer_is_marked(peer) && !change_is_accounted_for(c, peer->proposed, candidate))
            return false;
    }
    return change_is_accounted_for(c, forgotten_change(c), candidate);
}

bool marked_may_found(const struct consensus *c)
{
    if (!may_act(c) || !quorum_config_is_voter(&c->quorum_config, c->id) ||
        !mark_yields_to(declared_mark(c), 0))
        return false;
    LIST_EACH (each, &c->election->peers) {
        const struct peer *peer = peer_of(each);
        if (quorum_config_is_voter(&c->quorum_config, peer->id) && !has_no_history(peer))
            return false;
    }
    return forgotten_changes_are_accounted_for(c, NULL);
}

/* The unmarked peer that every unmarked voter votes for, or NULL. */
static const struct peer *find_agreement(const struct consensus *c)
{
    const struct peer *first = NULL;
    LIST_EACH (each, &c->election->peers) {
        const struct peer *peer = peer_of(each);
        if (!quorum_config_is_voter(&c->quorum_config, peer->id) || peer_is_marked(peer))
            continue;
        first = first ?: peer;
        if (peer->vote.leader != first->vote.leader)
            return NULL;
    }
    const struct peer *candidate = first != NULL ? peers_find(c, first->vote.leader) : NULL;
    bool stands = candidate != NULL && candidate->heard && !peer_is_marked(candidate) &&
                  candidate->vote.leader == candidate->id && candidate->vote.zxid >= 0;
    return stands ? candidate : NULL;
}

/* Whether we are a voter of `m`, and its unmarked voters are no quorum. Accepts NULL. */
static bool are_needed_in(const struct consensus *c, const struct membership *m)
{
    if (m == NULL || !membership_is_voter(m, c->id))
        return false;
    voter_set unmarked = 0;
    LIST_EACH (each, &c->election->peers) {
        if (peer_of(each)->heard && !peer_is_marked(peer_of(each)))
            unmarked |= membership_voter_bit(m, peer_of(each)->id);
    }
    return !membership_is_quorum(m, unmarked);
}

/* The candidate will need a promise from these too. One that only its change names may hold more.
 */
static bool joiners_agree(const struct consensus *c, const struct peer *candidate)
{
    const struct membership *m = candidate->proposed;
    for (size_t i = 0; m != NULL && i < m->voter_count; i++) {
        const struct peer *peer = peers_find(c, m->members[i].id);
        if (m->members[i].id == c->id)
            continue;
        if (peer == NULL || !peer->heard ||
            (!peer_is_marked(peer) && peer->vote.zxid >= 0 && peer->vote.leader != candidate->id))
            return false;
    }
    return true;
}

/* We may have forgotten an open change of membership that needs us. Its other voters may be out of
 * our sight, so we go by the candidate's word only if it will check for them. */
static bool are_needed_by(const struct consensus *c, const struct peer *candidate)
{
    return are_needed_in(c, c->quorum_config.active) ||
           are_needed_in(c, c->quorum_config.proposed) ||
           (candidate->has_mark && are_needed_in(c, candidate->proposed));
}

/* A ZooKeeper has no mark, and one that votes for another may be empty too. */
bool emptied_voters_are_quorum(const struct consensus *c)
{
    const struct membership *m = c->quorum_config.active;
    voter_set emptied = is_marked(c) ? membership_voter_bit(m, c->id) : 0;
    LIST_EACH (each, &c->election->peers) {
        const struct peer *peer = peer_of(each);
        bool hides_history = peer->extension < EXTENSION_MARKS && peer->vote.leader != peer->id;
        if (peer_is_marked(peer) || (peer->heard && (hides_history || has_no_history(peer))))
            emptied |= membership_voter_bit(m, peer->id);
    }
    return membership_is_quorum(m, emptied);
}

/* Nobody could ever be refilled, so the best history that is left leads. A Paddock leader checks
 * all this again, in discovery. */
const struct peer *marked_may_yield(const struct consensus *c)
{
    const struct peer *best = may_act(c) ? find_agreement(c) : NULL;
    if (best == NULL || !are_needed_by(c, best) || !joiners_agree(c, best) ||
        best->vote.epoch < 0 || best->vote.epoch > INT32_MAX)
        return NULL;
    /* If the emptied are no quorum, an intact voter holds every change that was committed. */
    if (emptied_voters_are_quorum(c) && !forgotten_changes_are_accounted_for(c, best))
        return NULL;
    int64_t reach = reach_of(best->vote);
    LIST_EACH (each, &c->election->peers) {
        const struct peer *peer = peer_of(each);
        if (quorum_config_is_voter(&c->quorum_config, peer->id) && peer_is_marked(peer) &&
            !mark_yields_to(peer->mark, reach))
            return NULL;
    }
    return mark_yields_to(declared_mark(c), reach) ? best : NULL;
}
