/* status.c: what a member shows its operator. */
#include "consensus/state.h"

void figure_add(struct consensus_summary *summary, int64_t value)
{
    summary->least = summary->count == 0 ? value : LESSER(summary->least, value);
    summary->most = GREATER(summary->most, value);
    summary->last = value;
    summary->sum += value;
    summary->count++;
}

static enum zab_phase phase_of(const struct consensus *c)
{
    if (c->role == PEER_LOOKING)
        return ZAB_ELECTION;
    bool leading = c->role == PEER_LEADING;
    if (leading ? c->term.phase == TERM_BROADCASTING : c->following.stage == FOLLOWING_LIVE)
        return ZAB_BROADCAST;
    if (leading ? c->term.phase >= TERM_SYNCING : c->following.stage >= FOLLOWING_EPOCH_ACKED)
        return ZAB_SYNCHRONIZATION;
    return ZAB_DISCOVERY;
}

bool consensus_is_broadcasting(const struct consensus *c)
{
    return phase_of(c) == ZAB_BROADCAST;
}

static struct learner_status describe_learner(const struct consensus *c, const struct learner *l)
{
    struct learner_status status = {
        .id = l->id,
        .link = l->link->id,
        .observer = l->observer,
        .voter = !l->observer && membership_is_voter(c->active, l->id),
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

void consensus_status(struct consensus *c, struct consensus_status *out)
{
    bool broadcasting = consensus_is_broadcasting(c);
    waiting_explain(c, &c->waiting_text);
    *out = (struct consensus_status){
        .role = c->role,
        .phase = phase_of(c),
        .serving = c->serving,
        .leader_id = c->role == PEER_LOOKING ? -1 : c->election.vote.leader,
        .leader_is_paddock =
            c->role == PEER_LEADING || (c->role != PEER_LOOKING && c->following.paddock),
        .accepted_epoch = c->accepted_epoch,
        .current_epoch = c->current_epoch,
        .last_logged_zxid = journal_last_zxid(&c->journal),
        .broadcasting_ms = broadcasting ? c->now_ms - c->broadcast_began_ms : 0,
        .open_txns = c->journal.last - c->applied,
        .pending_syncs = sync_count(&c->term.own_syncs),
        .membership = c->active,
        .proposed_membership = c->proposed,
        .sessions = c->term.sessions,
        .mark = c->mark,
        .waiting = (const char *)c->waiting_text.data,
        .passwords = &c->passwords.in_force,
        .counters = c->counters,
    };
    c->learner_statuses.size = 0;
    LIST_EACH (each, &c->term.learners) {
        struct learner_status status = describe_learner(c, learner_of(each));
        buffer_append(&c->learner_statuses, slice_of(&status, sizeof status));
        out->pending_syncs += sync_count(&learner_of(each)->syncs);
        out->learner_count++;
    }
    out->learners = (const struct learner_status *)c->learner_statuses.data;
}
