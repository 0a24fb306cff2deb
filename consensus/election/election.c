#include "consensus/election/ballot.h"

enum {
    /* How long a quorum waits for a better vote, unless every reachable voter has been heard. */
    FINALIZE_WAIT_MS = 200,
    FIRST_RESEND_MS = 200,
    LONGEST_RESEND_MS = 400,
    JOINER_STANDS_MS = 3000,
    REPEATED_ANSWER_MS = 100,
    JOINER_ATTEMPTS = 2,
    SHORTEST_READ_ONLY_DELAY_MS = 2000,
};

static bool votes_equal(struct vote a, struct vote b)
{
    return a.leader == b.leader && a.zxid == b.zxid && a.epoch == b.epoch;
}

static bool vote_beats(struct vote a, struct vote b)
{
    if (a.epoch != b.epoch)
        return a.epoch > b.epoch;
    return a.zxid != b.zxid ? a.zxid > b.zxid : a.leader > b.leader;
}

static bool may_lead_in(const struct membership *m, int64_t id)
{
    return m != NULL && membership_is_voter(m, id) && membership_weight(m, id) > 0;
}

/* A joiner may alone hold the newest transactions, so a membership that is only proposed, even to
 * someone else, can supply the leader. */
static bool may_lead(const struct consensus *c, int64_t id)
{
    bool may =
        may_lead_in(c->quorum_config.active, id) || may_lead_in(c->quorum_config.proposed, id);
    LIST_EACH (each, &c->election->peers)
        may = may || may_lead_in(peer_of(each)->proposed, id);
    return may;
}

static bool abstains(const struct consensus *c)
{
    return is_marked(c) || c->election->is_outsider || quorum_config_observes(&c->quorum_config);
}

/* A ZooKeeper that has not seen the change would never vote for a joiner, so one stands only after
 * it has been turned away, and withdraws if that gets nowhere. */
static bool stands_as_joiner(const struct consensus *c)
{
    return !may_lead_in(c->quorum_config.active, c->id) &&
           may_lead_in(c->quorum_config.proposed, c->id) && c->failed_attempts >= JOINER_ATTEMPTS;
}

static struct vote own_candidacy(const struct consensus *c)
{
    if (abstains(c) || !(may_lead_in(c->quorum_config.active, c->id) || stands_as_joiner(c)))
        return NO_VOTE;
    return (struct vote){c->id, journal_last_zxid(&c->journal), c->disk.current_epoch};
}

void election_tell(struct consensus *c, struct peer *peer)
{
    if (!peer->connected || (c->role == PEER_LOOKING && !c->election->voting))
        return;
    struct notification n = {
        .role = (int32_t)c->role,
        /* Any peer would count the leader that we name as a vote. */
        .vote = is_marked(c) && !c->election->yielding ? NO_VOTE : c->election->vote,
        .round = c->election->round,
        .membership = buffer_slice(&c->quorum_config.active_text),
        .extension = c->options.no_extensions ? 0 : EXTENSION_VERSION,
        .mark = declared_mark(c),
    };
    n.has_mark = !c->options.no_extensions &&
                 (is_marked(c) || peer_is_marked(peer) || votes_equal(n.vote, NO_VOTE));
    struct buffer proposed = {0};
    if (open_change(c) != NULL) {
        membership_format(open_change(c), &proposed);
        n.proposed_membership = buffer_slice(&proposed);
    }
    notification_put(&peer->link->out, &n);
    buffer_free(&proposed);
    peer->answered_ms = c->now_ms;
}

void election_announce(struct consensus *c)
{
    LIST_EACH (each, &c->election->peers)
        election_tell(c, peer_of(each));
}

static void cast(struct consensus *c, struct vote vote)
{
    c->election->vote = vote;
    c->election->agreed_ms = INT64_MAX;
    election_announce(c);
}

static void enter_round(struct consensus *c, int64_t round)
{
    c->election->round = round;
    LIST_EACH (each, &c->election->peers)
        peer_of(each)->counted = false;
}

static void begin_voting(struct consensus *c)
{
    struct election *e = c->election;
    e->voting = true;
    e->voting_began_ms = c->now_ms;
    e->yielding = false;
    e->resend_interval_ms = FIRST_RESEND_MS;
    e->resend_ms = c->now_ms + e->resend_interval_ms;
    enter_round(c, e->round + 1);
    /* Whoever was settled may no longer be. Our vote makes them say. */
    LIST_EACH (each, &e->peers)
        peer_of(each)->heard = false;
    cast(c, own_candidacy(c));
    peers_dial_voters(c);
}

/* An observer is told only of commits, so this is its one way to know. */
static bool learn_of_promotion(struct consensus *c, const struct peer *peer)
{
    if (peer->proposed == NULL || !membership_is_voter(peer->proposed, c->id) ||
        !quorum_config_observes(&c->quorum_config))
        return false;
    c->quorum_config.is_promoted = true;
    c->election->voting = false;
    return true;
}

/* Returns whether that ended our role or our round. */
static bool learn_membership(struct consensus *c, struct peer *peer, const struct notification *n)
{
    membership_free(peer->proposed);
    peer->proposed = quorum_config_parse_newer(&c->quorum_config, n->proposed_membership);
    if (c->role != PEER_LOOKING && c->role != PEER_LEADING)
        return false;
    struct membership *newer = quorum_config_parse_newer(&c->quorum_config, n->membership);
    if (newer == NULL)
        return c->role == PEER_LOOKING && learn_of_promotion(c, peer);
    /* A leader yields only to a later numbering of its own members, which it would otherwise
     * have to turn away for good. */
    if (c->role == PEER_LEADING &&
        (c->quorum_config.proposed != NULL || !membership_equal(newer, c->quorum_config.active))) {
        membership_free(newer);
        return false;
    }
    quorum_config_activate(&c->quorum_config, newer);
    if (c->role == PEER_LEADING)
        transition_look(&c->election->next, "member %" PRId64 " has a newer membership", peer->id);
    c->election->voting = false;
    return true;
}

/* Returns whether the sender should hear our vote, and has not just been sent it. */
static bool weigh(struct consensus *c, struct peer *peer, bool repeated)
{
    struct election *e = c->election;
    bool was_counted = peer->counted;
    bool is_voter = quorum_config_is_voter(&c->quorum_config, peer->id);
    bool valid = is_voter && peer->vote.zxid != -1 && may_lead(c, peer->vote.leader);
    peer->counted = valid && peer->round == e->round;
    if (peer->role != PEER_LOOKING)
        return false;
    /* A marked member has no vote to give, but others wait to hear that it is there. */
    if (abstains(c))
        return is_marked(c) && !repeated;

    /* A joiner with no candidate of its own still sets the round, or it would never count ours. */
    if (is_voter && peer->round > e->round) {
        enter_round(c, peer->round);
        peer->counted = valid;
        struct vote own = own_candidacy(c);
        cast(c, valid && vote_beats(peer->vote, own) ? peer->vote : own);
        return false;
    }
    if (!peer->counted)
        return true;
    if (vote_beats(peer->vote, e->vote)) {
        cast(c, peer->vote);
        return false;
    }
    /* It may have been sent our vote while it was not yet looking. */
    return !was_counted || vote_beats(e->vote, peer->vote);
}

/* Our chosen leader may have missed its hand-over. In a later round it counts only those who look
 * too, so it would wait for us while we wait for it. */
static bool is_our_leader_in_later_round(const struct consensus *c, const struct peer *peer)
{
    return peer->id == c->election->vote.leader && peer->role == PEER_LOOKING &&
           peer->round > c->election->round && !c->broadcasting;
}

void election_hear(struct consensus *c, struct peer *peer, const struct notification *n)
{
    log_debug("Member %" PRId64 ", in role %d and round %" PRId64 ", votes for %" PRId64
              " at 0x%" PRIx64 " of epoch %" PRId64,
              peer->id, n->role, n->round, n->vote.leader, n->vote.zxid, n->vote.epoch);
    if (learn_membership(c, peer, n))
        return;
    bool repeated = peer->heard && (int32_t)peer->role == n->role && peer->round == n->round &&
                    votes_equal(peer->vote, n->vote);
    peer->heard = true;
    peer->role = (enum peer_role)n->role;
    peer->vote = n->vote;
    peer->round = n->round;
    peer->extension = n->extension;
    peer->has_mark = n->has_mark && !c->options.no_extensions;
    peer->mark = peer->has_mark ? n->mark : (struct mark){.kind = MARK_NONE};

    if (c->role != PEER_LOOKING) {
        if (is_our_leader_in_later_round(c, peer))
            transition_look(&c->election->next, "member %" PRId64 " began another election",
                            peer->id);
        else if (peer->role == PEER_LOOKING)
            election_tell(c, peer);
    } else if (peer_is_marked(peer) && c->election->vote.leader == peer->id) {
        /* It has lost the history that we voted for, and no other vote would beat that one. */
        c->election->voting = false;
    } else if (c->election->voting && weigh(c, peer, repeated)) {
        /* Two members that cannot accept each other's votes must not trade them without pause. */
        if (!repeated || c->now_ms - peer->answered_ms >= REPEATED_ANSWER_MS)
            election_tell(c, peer);
    }
}

/* A transaction proves that a quorum took on its epoch, so every rightful leader since has too. */
bool election_shuns(const struct consensus *c, const struct peer *peer)
{
    const struct refused_leader *refused = &c->election->refused;
    if (!peer->heard || peer->role != PEER_LEADING)
        return false;
    return peer->vote.epoch < history_epoch(c) ||
           (refused->epoch != 0 && refused->epoch == peer->vote.epoch && refused->id == peer->id);
}

/* A peer names its leader before it finds out that it has been in a later epoch. That is no
 * confirmation for a marked member, which has nothing else to go by under a ZooKeeper. */
static bool backs(const struct consensus *c, const struct peer *peer, const struct peer *leader)
{
    if (!peer->heard || peer->role == PEER_LOOKING || peer->vote.leader != leader->id ||
        peer_is_marked(peer))
        return false;
    return !is_marked(c) || peer == leader || !peer->has_mark ||
           zxid_epoch(peer->mark.held_zxid) <= leader->vote.epoch;
}

static bool has_quorum_behind(const struct consensus *c, const struct peer *leader, bool with_us)
{
    struct tally tally = {0};
    if (with_us)
        tally_add(&c->quorum_config, &tally, c->id);
    LIST_EACH (each, &c->election->peers) {
        if (backs(c, peer_of(each), leader))
            tally_add(&c->quorum_config, &tally, peer_of(each)->id);
    }
    /* Our proposed membership may be one that the leader has dropped. */
    return membership_is_quorum(c->quorum_config.active, tally.active);
}

/* A member that says it leads, and has a quorum behind it if we join. */
static const struct peer *find_established_leader(const struct consensus *c)
{
    LIST_EACH (candidate, &c->election->peers) {
        const struct peer *leader = peer_of(candidate);
        if (leader->heard && leader->role == PEER_LEADING && leader->vote.leader == leader->id &&
            may_lead(c, leader->id) && !election_shuns(c, leader) &&
            has_quorum_behind(c, leader, !abstains(c)))
            return leader;
    }
    return NULL;
}

/* A leader that is only deposed loses its quorum within syncLimit. Once the others have been
 * emptied there is nothing left to erase. */
static void judge_whether_outsider(struct consensus *c)
{
    struct election *e = c->election;
    bool shuns = false;
    struct tally emptied = {0};
    tally_add(&c->quorum_config, &emptied, c->id);
    LIST_EACH (each, &e->peers) {
        const struct peer *peer = peer_of(each);
        shuns |= election_shuns(c, peer) && has_quorum_behind(c, peer, false);
        if (peer_is_marked(peer))
            tally_add(&c->quorum_config, &emptied, peer->id);
    }
    e->shunning_ms = shuns ? LESSER(e->shunning_ms, c->now_ms) : INT64_MAX;
    bool was_outsider = e->is_outsider;
    if (shuns && is_due(c, e->shunning_ms + 2 * c->sync_timeout_ms))
        e->is_outsider = c->stayed_out = true;
    else if (tally_is_everyone(&c->quorum_config, emptied))
        e->is_outsider = false;
    if (e->is_outsider != was_outsider)
        begin_voting(c);
}

static bool vote_is_decided(struct consensus *c)
{
    struct election *e = c->election;
    if (votes_equal(e->vote, NO_VOTE))
        return false;
    struct tally tally = {0};
    tally_add(&c->quorum_config, &tally, c->id);
    bool unanimous = true;
    LIST_EACH (each, &e->peers) {
        const struct peer *peer = peer_of(each);
        if (peer->counted && votes_equal(peer->vote, e->vote))
            tally_add(&c->quorum_config, &tally, peer->id);
        else if (peer->connected && quorum_config_is_voter(&c->quorum_config, peer->id) &&
                 !peer_is_marked(peer) && (peer->heard || peer->id != e->suspect_id))
            unanimous = false;
    }
    if (!tally_is_quorum(&c->quorum_config, tally)) {
        e->agreed_ms = INT64_MAX;
        return false;
    }
    e->agreed_ms = LESSER(e->agreed_ms, c->now_ms);
    /* Just after a start, a voter with no link may only be slow to connect. */
    bool hurry = unanimous && !c->options.no_extensions && c->counters.election_ms.count > 0;
    bool everyone =
        (size_t)__builtin_popcountll(tally.active) == c->quorum_config.active->voter_count;
    return hurry || everyone || is_due(c, e->agreed_ms + FINALIZE_WAIT_MS);
}

static void serve_reads_when_due(struct consensus *c)
{
    int64_t delay_ms = GREATER(c->settings->tick_ms, SHORTEST_READ_ONLY_DELAY_MS);
    if (c->settings->quorum.read_only_mode && c->serving != SERVING_READ_ONLY && !is_marked(c) &&
        is_due(c, c->election->began_ms + delay_ms)) {
        log_warn("No quorum for %" PRId64 " ms: serving read-only clients", delay_ms);
        hold_abandon(c, "only read-only clients can be served");
        replica_serve(c, SERVING_READ_ONLY);
        replica_lease(c, INT64_MAX);
    }
}

static void resend(struct consensus *c)
{
    struct election *e = c->election;
    if (c->now_ms - e->voting_began_ms >= JOINER_STANDS_MS && stands_as_joiner(c)) {
        c->failed_attempts = 0;
        begin_voting(c);
        return;
    }
    e->resend_interval_ms = LESSER(e->resend_interval_ms * 2, LONGEST_RESEND_MS);
    e->resend_ms = c->now_ms + e->resend_interval_ms;
    peers_drop_silent(c);
    election_announce(c);
    peers_dial_voters(c);
}

static void found(struct consensus *c)
{
    log_info("Every voter is present and none has a history: founding a new ensemble");
    c->election->voting = false;
    disk_clear_mark(&c->disk);
}

static void yield(struct consensus *c, const struct peer *peer)
{
    if (peer->vote.zxid > 0)
        log_warn("Every voter is present, but too few have any data to make a quorum. Taking the "
                 "best history that is left, member %" PRId64 "'s at 0x%" PRIx64
                 ": a write that only the emptied members had is lost",
                 peer->vote.leader, peer->vote.zxid);
    c->election->yielding = true;
    c->election->round = peer->round;
    transition_settle(&c->election->next, peer->vote);
}

static void advance(struct consensus *c)
{
    struct election *e = c->election;
    if (!e->voting) {
        if (!persist_is_settled(c))
            return;
        begin_voting(c);
    }

    judge_whether_outsider(c);
    const struct peer *leader = find_established_leader(c);
    const struct peer *best = NULL;
    if (leader != NULL) {
        e->round = leader->round;
        transition_settle(&c->election->next, leader->vote);
    } else if (marked_may_found(c)) {
        if (persist_is_settled(c))
            found(c);
    } else if ((best = marked_may_yield(c)) != NULL) {
        yield(c, best);
    } else if (vote_is_decided(c)) {
        transition_settle(&c->election->next, e->vote);
    } else {
        if (c->now_ms >= e->resend_ms)
            resend(c);
        wake_at(c, e->resend_ms);
        serve_reads_when_due(c);
        waiting_log(c);
    }
}

const struct transition *election_advance(struct consensus *c)
{
    advance(c);
    return election_transition(c);
}

void election_check(const struct consensus *c)
{
    const struct election *e = c->election;
    ASSERT(!e->voting || c->role == PEER_LOOKING);
    ASSERT(!e->voting || !is_marked(c) || votes_equal(e->vote, NO_VOTE));
    ASSERT(!e->voting || !vote_beats(own_candidacy(c), e->vote));
    LIST_EACH (each, &e->peers) {
        const struct peer *peer = peer_of(each);
        ASSERT(peer->id != c->id && peers_find(c, peer->id) == peer && !peer->link->closed);
        ASSERT(!peer->heard || peer->connected);
        ASSERT(!peer->counted || !e->voting || (peer->heard && peer->round == e->round));
    }
}
