/* handover.c: ends a term on purpose. The leader stops taking requests, commits those that are
 * open, and names its successor. Everyone then goes straight to discovery, which is as safe without
 * an election as with one. */
#include "consensus/leader/term.h"

enum {
    /* A ZooKeeper is not told of a hand-over. It joins once it has seen a quorum around the new
     * leader, which may need us to stay this long. */
    LINGER_MS = 500,
};

void handover_close_term(struct consensus *c, enum term_closing why)
{
    if (c->term->closing != TERM_OPEN)
        return;
    c->term->closing = why;
    c->term->closing_ms = c->now_ms;
    wake_now(c);
}

static bool can_succeed(const struct consensus *c, const struct learner *l)
{
    return l != NULL && l->stage == LEARNER_LIVE && !l->observer &&
           membership_is_voter(c->quorum_config.active, l->id) &&
           membership_weight(c->quorum_config.active, l->id) > 0;
}

const struct learner *handover_best_successor(const struct consensus *c, bool paddock_only)
{
    const struct learner *best = NULL;
    LIST_EACH (each, &c->term->learners) {
        const struct learner *l = learner_of(each);
        if (can_succeed(c, l) && (l->paddock || !paddock_only) &&
            (best == NULL || l->acked > best->acked))
            best = l;
    }
    return best;
}

/* Unless those who will hear of it make a quorum, the rest would elect a leader of their own. */
static bool paddocks_are_a_quorum(const struct consensus *c, bool with_us)
{
    struct tally tally = {0};
    if (with_us)
        tally_add(&c->quorum_config, &tally, c->id);
    LIST_EACH (each, &c->term->learners) {
        const struct learner *l = learner_of(each);
        if (l->paddock && !l->observer && l->stage == LEARNER_LIVE)
            tally_add(&c->quorum_config, &tally, l->id);
    }
    return tally_is_quorum(&c->quorum_config, tally);
}

static bool rest_are_a_quorum(const struct consensus *c)
{
    struct tally tally = {0};
    LIST_EACH (each, &c->term->learners) {
        if (!learner_of(each)->observer && learner_of(each)->stage == LEARNER_LIVE)
            tally_add(&c->quorum_config, &tally, learner_of(each)->id);
    }
    return tally_is_quorum(&c->quorum_config, tally);
}

int32_t handover_to(struct consensus *c, int64_t id)
{
    if (c->settings->standalone)
        return ZK_UNIMPLEMENTED;
    if (c->term->closing != TERM_OPEN || c->quorum_config.proposed != NULL)
        return ZK_RECONFIG_IN_PROGRESS;
    if (id == c->id)
        return ZK_OK;
    const struct learner *successor = leader_find(c, id);
    if (!can_succeed(c, successor) || !successor->paddock)
        return ZK_BAD_ARGUMENTS;
    if (!paddocks_are_a_quorum(c, true))
        return ZK_UNIMPLEMENTED;
    log_info("Handing leadership to member %" PRId64, id);
    c->term->successor_id = id;
    handover_close_term(c, TERM_HANDING_OVER);
    return ZK_OK;
}

bool handover_before_stopping(struct consensus *c)
{
    if (c->term->closing != TERM_OPEN)
        return true;
    /* The rest could not keep a successor, which would take writes for a moment and then stop. */
    if (!rest_are_a_quorum(c))
        return false;
    const struct learner *successor = handover_best_successor(c, true);
    return successor != NULL && handover_to(c, successor->id) == ZK_OK;
}

static void announce_successor(struct consensus *c)
{
    LIST_EACH (each, &c->term->learners) {
        struct learner *l = learner_of(each);
        if (c->term->closing != TERM_OUT_OF_ZXIDS && l->id == c->term->successor_id &&
            l->stage == LEARNER_LIVE)
            expiry_pass_on(c, l);
        replicate_to_the_end(c, l);
        if (c->term->closing == TERM_HANDING_OVER && l->paddock && l->stage == LEARNER_LIVE) {
            size_t begun = packet_begin(&l->link->out, PACKET_HAND_OVER, -1);
            put_i64(&l->link->out, c->term->successor_id);
            packet_end(&l->link->out, begun, SLICE_NULL);
        }
    }
}

static void pass_on(struct consensus *c)
{
    announce_successor(c);
    c->counters.hand_overs++;
    if (c->stop_at_ms != INT64_MAX) {
        if (paddocks_are_a_quorum(c, false)) {
            transition_stop(&c->term->next, NULL);
            return;
        }
        c->stop_at_ms = LESSER(c->stop_at_ms, c->now_ms + LINGER_MS);
    }
    transition_hand_over(&c->term->next, c->term->successor_id);
}

void handover_advance(struct consensus *c)
{
    struct term *t = c->term;
    bool drained = c->applied == c->journal.last;
    if (t->closing == TERM_RECONFIGURED_AWAY) {
        if (drained)
            pass_on(c);
        return;
    }

    bool late = is_due(c, t->closing_ms + c->settings->tick_ms);
    if (t->closing == TERM_OUT_OF_ZXIDS) {
        if (drained || late) {
            announce_successor(c);
            c->counters.rollovers++;
            transition_look(&c->term->next, "epoch %" PRId64 " has no zxids left", t->epoch);
        }
        return;
    }
    const struct learner *successor = leader_find(c, t->successor_id);
    if (drained && can_succeed(c, successor) && successor->acked == c->journal.last)
        pass_on(c);
    else if (late || (drained && !can_succeed(c, successor)))
        transition_look(&c->term->next, "member %" PRId64 " could not take over", t->successor_id);
}
