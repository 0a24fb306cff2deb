/* masters.c: which follower an observer goes through. Any choice is safe, since a master sends only
 * what is committed. */
#include "consensus/election/election.h"
#include "consensus/learner/following.h"

enum {
    /* We settle on the first quorum that answers. Without a wait its members would get us all. */
    WAIT_FOR_VOTE_MS = 50
};

enum fitness {
    FITNESS_NO_CANDIDATE,
    FITNESS_UNHEARD,
    FITNESS_HEARD,
    FITNESS_RELAYS, /* so leases and holds go through it */
};

static enum fitness fitness_of(const struct consensus *c, size_t voter)
{
    const struct following *f = c->following;
    int64_t id = c->quorum_config.active->members[voter].id;
    if (id == f->leader_id || id == c->id || (f->masters.tried >> voter & 1))
        return FITNESS_NO_CANDIDATE;
    int32_t extension = election_extension_of(c, id);
    if (extension < 0)
        return FITNESS_UNHEARD;
    return extension >= EXTENSION_HEARTBEATS ? FITNESS_RELAYS : FITNESS_HEARD;
}

/* The first of the fittest, in our own order. `*first` is the fitness of the first candidate. */
static enum fitness find_best(const struct consensus *c, size_t *best, enum fitness *first)
{
    size_t count = c->quorum_config.active->voter_count;
    enum fitness most = *first = FITNESS_NO_CANDIDATE;
    for (size_t i = 0; i < count; i++) {
        size_t voter = (c->options.random + i) % count;
        enum fitness fitness = fitness_of(c, voter);
        if (*first == FITNESS_NO_CANDIDATE)
            *first = fitness;
        if (fitness > most) {
            most = fitness;
            *best = voter;
        }
    }
    return most;
}

const struct member *masters_choose(struct consensus *c, const struct member *leader)
{
    struct following *f = c->following;
    const struct membership *m = c->quorum_config.active;
    if (c->role != PEER_OBSERVING || c->settings->quorum.observer_master_port == 0)
        return leader;
    struct master_search *search = &f->masters;
    if (!search->has_begun || search->leader_id != f->leader_id) {
        voter_set tried = search->leader_id == f->leader_id ? search->tried : 0;
        *search = (struct master_search){true, f->leader_id, c->now_ms, tried, false};
    }

    size_t best = 0;
    enum fitness first, fitness = find_best(c, &best, &first);
    if (fitness == FITNESS_NO_CANDIDATE) {
        search->tried = 0;
        if (search->is_last_round) {
            log_warn("No follower has taken us on observerMasterPort; observing the leader itself");
            search->is_last_round = false;
            return leader;
        }
        search->is_last_round = c->now_ms - search->began_ms >= c->sync_timeout_ms;
        fitness = find_best(c, &best, &first);
    }
    if (first == FITNESS_UNHEARD && !is_due(c, f->began_ms + WAIT_FOR_VOTE_MS))
        return NULL;
    /* A leader that needs no follower may have none. */
    bool leads_alone = membership_is_quorum(m, membership_voter_bit(m, f->leader_id));
    if (fitness == FITNESS_NO_CANDIDATE || (fitness == FITNESS_UNHEARD && leads_alone))
        return leader;
    search->tried |= (voter_set)1 << best;
    return &m->members[best];
}

void masters_settle(struct consensus *c)
{
    struct following *f = c->following;
    /* If this link ends, its master is the one to try last. */
    f->masters = (struct master_search){
        .leader_id = f->leader_id,
        .tried = membership_voter_bit(c->quorum_config.active, f->master_id),
    };
    if (has_master(f))
        log_info("Observing through member %" PRId64, f->master_id);
}
