/* inspect.c: looks at a term and changes nothing: for the operator, and for tests. */
#include "consensus/leader/term.h"

static struct learner_status describe_learner(const struct consensus *c, const struct learner *l)
{
    struct learner_status status = {
        .id = l->id,
        .link = l->link->id,
        .master_id = l->link->carrier != NULL ? l->link->carrier->member_id : -1,
        .observer = l->observer,
        .voter = !l->observer && membership_is_voter(c->quorum_config.active, l->id),
        .synced = l->stage == LEARNER_LIVE,
        .paddock = l->paddock,
        .marked = l->mark.kind != MARK_NONE,
        .zxid = l->last_zxid,
        .silent_ms = c->now_ms - l->link->heard_ms,
    };
    if (l->stage >= LEARNER_SYNCING) {
        uint64_t position = l->observer || l->acked == 0 ? l->sent : l->acked;
        if (position >= c->journal.base)
            status.zxid = journal_zxid(&c->journal, position);
        status.lag_txns = c->applied > position ? (int64_t)(c->applied - position) : 0;
    }
    return status;
}

void leader_describe(const struct consensus *c, struct buffer *learners,
                     struct consensus_status *out)
{
    const struct term *t = c->term;
    out->phase = t->phase == TERM_BROADCASTING ? ZAB_BROADCAST
                 : t->phase == TERM_SYNCING    ? ZAB_SYNCHRONIZATION
                                               : ZAB_DISCOVERY;
    out->leader_id = c->id;
    out->leader_is_paddock = true;
    out->pending_syncs = sync_count(&t->own_syncs);
    out->sessions = t->sessions;
    learners->size = 0;
    LIST_EACH (each, &t->learners) {
        struct learner_status status = describe_learner(c, learner_of(each));
        buffer_append(learners, slice_of(&status, sizeof status));
        out->pending_syncs += sync_count(&learner_of(each)->syncs);
        out->learner_count++;
    }
    out->learners = (const struct learner_status *)learners->data;
}

static void check_learner(const struct consensus *c, const struct learner *l)
{
    ASSERT(leader_find(c, l->id) == l && !l->link->closed);
    ASSERT(l->mark.kind == MARK_NONE || l->stage < LEARNER_NEW_LEADER_ACKED);
    ASSERT(l->stage < LEARNER_LIVE || c->term->phase == TERM_BROADCASTING);
    if (l->stage < LEARNER_SYNCING)
        return;
    ASSERT(c->journal.base <= l->told && l->told <= l->sent && l->sent <= c->journal.last);
    ASSERT(l->acked <= l->sent);
}

void leader_check(const struct consensus *c)
{
    const struct term *t = c->term;
    ASSERT(c->broadcasting == (t->phase == TERM_BROADCASTING));
    if (!c->settings->standalone) {
        ASSERT(t->phase < TERM_PROMISING || c->disk.accepted_epoch == t->epoch);
        ASSERT(t->phase < TERM_SYNCING || c->disk.current_epoch == t->epoch);
    }
    ASSERT(t->tickets_confirmed <= t->tickets_probed && t->tickets_probed <= t->tickets_issued);
    LIST_EACH (each, &t->learners)
        check_learner(c, learner_of(each));
}
