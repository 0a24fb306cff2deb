/* broadcast.c: turns requests into proposals, and acknowledgements into commits. */
#include "consensus/leader/term.h"

enum {
    /* Reactors answer one slice of a synced batch while the next is applied. Taken whole, a batch
     * would pass from thread to thread with all the others idle. */
    LEAST_COMMITS_PER_FLUSH = 256,
    /* Under a backlog the slices grow, since learners' requests are taken as fast as they come. */
    MOST_SLICES = 16,
};

static int64_t next_zxid(const struct consensus *c)
{
    int64_t zxid = GREATER(journal_last_zxid(&c->journal), zxid_make(c->term->epoch, 0)) + 1;
    /* Only a standalone server counts on into the next epoch. */
    return zxid_counter(zxid) == 0 ? zxid + 1 : zxid;
}

static inline void append_proposal(struct consensus *c)
{
    struct term *t = c->term;
    journal_append(&c->journal, buffer_slice(&t->txn));

    c->counters.proposals++;
    summary_add(&c->counters.proposal_bytes, (int64_t)t->txn.size, 1);
    if (t->timed_position == 0) {
        t->timed_position = c->journal.last;
        t->timed_since_ms = c->now_ms;
    }
    if (UNLIKELY(zxid_counter(journal_last_zxid(&c->journal)) + 1 >= c->options.final_counter) &&
        !c->settings->standalone)
        handover_close_term(c, TERM_OUT_OF_ZXIDS);
}

void broadcast_propose(struct consensus *c, const struct write_request *request, uint64_t owner,
                       bool local_session)
{
    struct term *t = c->term;
    ASSERT(t->closing == TERM_OPEN);
    struct prepare_context context = {
        .zxid = next_zxid(c),
        .time_ms = c->wall_ms,
        .session_error = sessions_check(c, request, owner),
        .foreign_session = local_session && c->settings->prepare.local_sessions,
    };
    t->txn.size = 0;
    if (UNLIKELY(request->opcode == OP_RECONFIG))
        reconfig_prepare(c, request, &context);
    else
        prepare_write(t->preparer, request, &context, &t->txn);
    append_proposal(c);
}

/* As a refused request, which every server logs and which changes nothing. */
void broadcast_propose_resume(struct consensus *c, int64_t session, int64_t member_id)
{
    const struct write_request request = {.session = session, .cxid = resume_cxid(member_id)};
    const struct prepare_context context = {.zxid = next_zxid(c), .time_ms = c->wall_ms};
    c->term->txn.size = 0;
    prepare_refusal(&request, &context, ZK_SESSION_MOVED, &c->term->txn);
    append_proposal(c);
}

void broadcast_submit(struct consensus *c, struct submission *own)
{
    if (own->kind == SUBMIT_TRANSFER_LEADER) {
        c->host.answer(c->host.context, own, handover_to(c, own->target_member));
        return;
    }
    own->verdict = ZK_OK;
    own_add(c, own);
    if (c->term->closing != TERM_OPEN)
        return;

    if (own->kind == SUBMIT_WRITE) {
        broadcast_propose(c, &own->request, owner_of(c->id), own->local_session);
        own->position = c->journal.last;
        own->zxid = journal_last_zxid(&c->journal);
        return;
    }
    struct session_touch touch = {own->request.session, own->timeout_ms};
    if (own->kind == SUBMIT_RESUME && !sessions_resume(c, touch, c->id))
        own->verdict = ZK_SESSION_EXPIRED;
    sync_enqueue(c, &c->term->own_syncs);
}

bool broadcast_has_room(const struct consensus *c)
{
    return c->term->closing == TERM_OPEN &&
           journal_bytes_after(&c->journal, c->applied) < c->options.backlog_bytes / 2;
}

/* The furthest position that a quorum of `m` has on disk. */
static uint64_t quorum_position(const struct consensus *c, const struct membership *m)
{
    struct {
        uint64_t position;
        voter_set voter;
    } acks[MEMBERSHIP_MAX_VOTERS + 1];
    size_t count = 1;
    acks[0].position = c->disk.durable;
    acks[0].voter = membership_voter_bit(m, c->id);
    LIST_EACH (each, &c->term->learners) {
        const struct learner *l = learner_of(each);
        voter_set voter = membership_voter_bit(m, l->id);
        if (voter == 0 || l->observer || l->stage < LEARNER_NEW_LEADER_ACKED)
            continue;
        size_t at = count++;
        for (; at > 0 && acks[at - 1].position < l->acked; at--)
            acks[at] = acks[at - 1];
        acks[at].position = l->acked;
        acks[at].voter = voter;
    }

    voter_set voters = 0;
    for (size_t i = 0; i < count; i++) {
        voters |= acks[i].voter;
        if (membership_is_quorum(m, voters))
            return acks[i].position;
    }
    return 0;
}

/* Stops at a reconfig, since what follows it is judged by the new membership alone. */
static uint64_t commit_limit(const struct consensus *c)
{
    uint64_t limit = quorum_position(c, c->quorum_config.active);
    uint64_t reconfig = c->term->reconfig_position;
    if (c->quorum_config.proposed == NULL || limit < reconfig)
        return limit;
    return quorum_position(c, c->quorum_config.proposed) >= reconfig ? reconfig : reconfig - 1;
}

static void answer_own_syncs(struct consensus *c, bool overtaken)
{
    while (sync_take(c, &c->term->own_syncs, c->applied, overtaken)) {
        struct submission *own = own_take_oldest(c);
        ASSERT(own->kind != SUBMIT_WRITE);
        c->host.answer(c->host.context, own, own->verdict);
    }
}

static bool commit_next(struct consensus *c)
{
    struct term *t = c->term;
    if (fifo_size(&t->own_syncs) > 0)
        answer_own_syncs(c, true);
    uint64_t position = c->applied + 1;
    struct submission *own = own_oldest(c);
    if (own != NULL && (own->kind != SUBMIT_WRITE || own->position != position))
        own = NULL;
    if (!replica_apply_prepared(c, &t->next, own, t->preparer))
        return false;

    const struct journal_entry *entry = journal_at(&c->journal, position);
    if (entry->type == OP_CREATE_SESSION || entry->type == OP_CLOSE_SESSION)
        sessions_applied(c, journal_txn(entry));
    if (entry->type == OP_RECONFIG)
        reconfig_committed(c);
    if (position == t->timed_position) {
        summary_add(&c->counters.quorum_ack_ms, c->now_ms - t->timed_since_ms, 1);
        t->timed_position = 0;
    }
    return true;
}

/* The furthest position up to `limit` whose transaction starts below the ceiling. */
static uint64_t limit_by_bytes(const struct consensus *c, uint64_t limit, uint64_t ceiling_bytes)
{
    uint64_t position = c->applied;
    while (position < limit && journal_at(&c->journal, position)->total_bytes < ceiling_bytes)
        position++;
    return position;
}

void broadcast_commit(struct consensus *c)
{
    uint64_t ceiling_bytes = throttle_ceiling_bytes(c);
    uint64_t slice = GREATER((c->journal.last - c->applied) / MOST_SLICES, LEAST_COMMITS_PER_FLUSH);
    uint64_t budget_end = c->applied + LESSER(slice, APPLY_BUDGET_TXNS);
    while (c->applied < c->journal.last) {
        uint64_t limit = commit_limit(c);
        if (UNLIKELY(ceiling_bytes != UINT64_MAX))
            limit = limit_by_bytes(c, LESSER(limit, budget_end + 1), ceiling_bytes);
        if (limit <= c->applied)
            break;
        if (c->applied == budget_end) {
            wake_now(c);
            break;
        }
        while (c->applied < LESSER(limit, budget_end)) {
            if (!commit_next(c))
                return;
        }
    }
    syncs_confirm(c);
    answer_own_syncs(c, false);
}
