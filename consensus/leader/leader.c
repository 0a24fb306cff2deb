#include "consensus/leader/term.h"

enum {
    /* A follower that lost its link, or was not told of a hand-over, has this long to dial. */
    QUORUM_GRACE_MS = 200,
};

void leader_begin(struct consensus *c)
{
    c->term = must_alloc(sizeof *c->term);
    *c->term = (struct term){
        .phase = c->settings->standalone ? TERM_SYNCING : TERM_GATHERING,
        .inherited = c->journal.last,
        .inherited_epoch = c->disk.current_epoch,
        .began_ms = c->now_ms,
        .unlinked_ms = INT64_MAX,
        .unsynced_ms = INT64_MAX,
    };
    list_init(&c->term->learners);
}

void term_destroy(struct term *term)
{
    if (term == NULL)
        return;
    if (term->preparer != NULL) {
        preparer_destroy(term->preparer);
        session_tracker_destroy(term->sessions);
    }
    buffer_free(&term->txn);
    buffer_free(&term->passwords.switched);
    fifo_free(&term->own_syncs);
    fifo_free(&term->reapable_paths);
    free(term);
}

void leader_end(struct consensus *c)
{
    LIST_EACH (each, &c->term->learners)
        link_hang_up(c, learner_of(each)->link);
    term_destroy(c->term);
    c->term = NULL;
}

const struct transition *leader_transition(const struct consensus *c)
{
    return transition_if_due(&c->term->next);
}

bool leader_can_hold(const struct consensus *c)
{
    return c->term->logs_resumes;
}

bool leader_takes_requests(const struct consensus *c)
{
    return c->term->closing == TERM_OPEN && throttle_admits(c);
}

bool leader_excuses_mark(const struct consensus *c, const struct learner *l)
{
    return c->term->unanimous && c->term->phase <= TERM_PROMISING &&
           mark_yields_to(l->mark, history_reach(c));
}

static bool counts(const struct consensus *c, const struct learner *l)
{
    if (l->observer)
        return false;
    return l->mark.kind == MARK_NONE || leader_excuses_mark(c, l) ||
           (l->promised && c->term->phase < TERM_BROADCASTING);
}

bool leader_has_quorum(const struct consensus *c, learner_test *test)
{
    struct tally tally = {0};
    tally_add(&c->quorum_config, &tally, c->id);
    struct tally unmarked = tally;
    LIST_EACH (each, &c->term->learners) {
        const struct learner *l = learner_of(each);
        if (!counts(c, l) || !test(c, l))
            continue;
        tally_add(&c->quorum_config, &tally, l->id);
        if (l->mark.kind == MARK_NONE)
            tally_add(&c->quorum_config, &unmarked, l->id);
    }
    if (c->term->unanimous && c->term->phase <= TERM_PROMISING)
        return tally_is_quorum_or_everyone(&c->quorum_config, unmarked, tally);
    return tally_is_quorum(&c->quorum_config, tally);
}

struct learner *leader_find(const struct consensus *c, int64_t id)
{
    LIST_EACH (each, &c->term->learners) {
        if (learner_of(each)->id == id)
            return learner_of(each);
    }
    return NULL;
}

/* While promises are being counted, one that could not give its promise is of no use. */
static bool is_linked(const struct consensus *c, const struct learner *l)
{
    return c->term->phase != TERM_PROMISING || l->stage < LEARNER_EPOCH_ACKED || l->promised;
}

static bool has_promised(const struct consensus *c, const struct learner *l)
{
    (void)c;
    return l->promised;
}

static bool keeps_its_promise(const struct consensus *c, const struct learner *l)
{
    return l->promised && (l->extension < EXTENSION_MARKS ||
                           (!c->term->check_is_stale && l->checked_round == c->term->check_round));
}

/* A member can promise, lose its disk and be refilled by the last leader before the rest of the
 * quorum has promised. So all are asked again, once all their promises are in. */
static bool promises_hold(struct consensus *c)
{
    struct term *t = c->term;
    if (!leader_has_quorum(c, has_promised))
        return false;
    if (t->check_is_stale) {
        t->check_is_stale = false;
        t->check_round++;
        LIST_EACH (each, &t->learners) {
            struct learner *l = learner_of(each);
            if (l->promised && l->extension >= EXTENSION_MARKS)
                packet_put(&l->link->out, PACKET_PROMISE_CHECK, t->check_round, SLICE_NULL);
        }
    }
    return leader_has_quorum(c, keeps_its_promise);
}

static bool has_gathered(struct consensus *c)
{
    if (leader_has_quorum(c, is_linked))
        return true;
    c->term->unanimous = true;
    c->term->unanimous = leader_has_quorum(c, is_linked);
    if (c->term->unanimous && journal_last_zxid(&c->journal) > 0)
        log_warn("Every voter is present, but too few have any data to make a quorum. Leading with "
                 "the best history that is left, ours at 0x%" PRIx64
                 ": a write that only the emptied members had is lost",
                 journal_last_zxid(&c->journal));
    return c->term->unanimous;
}

static bool has_our_history(const struct consensus *c, const struct learner *l)
{
    (void)c;
    return l->stage >= LEARNER_NEW_LEADER_ACKED;
}

static void enter_phase(struct consensus *c, enum term_phase phase)
{
    c->term->phase = phase;
    wake_now(c);
}

static void choose_epoch(struct consensus *c)
{
    int64_t highest = GREATER(c->disk.accepted_epoch, c->highest_epoch_seen);
    highest = GREATER(highest, zxid_epoch(journal_last_zxid(&c->journal)));
    /* The membership's files can outlive the data, and a change takes its version from its zxid.
     * A version comes from a file's name, so it must not use up the epochs. */
    int64_t membership_epoch = zxid_epoch(c->quorum_config.active->version);
    if (c->settings->quorum.reconfig_enabled && membership_epoch < INT32_MAX / 2)
        highest = GREATER(highest, membership_epoch);
    LIST_EACH (each, &c->term->learners)
        highest = GREATER(highest, learner_of(each)->accepted_epoch);
    c->term->epoch = highest + 1;
    disk_store_epoch(&c->disk, STORED_EPOCH_ACCEPTED, c->term->epoch);
    enter_phase(c, TERM_STORING_ACCEPTED);
}

/* Returns whether the tree now holds all that the term inherited. */
static bool apply_inherited(struct consensus *c)
{
    for (int budget = APPLY_BUDGET_TXNS; c->applied < c->term->inherited; budget--) {
        if (budget == 0) {
            wake_now(c);
            return false;
        }
        if (!replica_apply_next(c, &c->term->next, NULL, false))
            return false;
    }
    return true;
}

/* A quorum of both memberships has our history, so an inherited change is committed. Returns
 * whether we are still to lead. */
static bool settle_membership(struct consensus *c)
{
    if (c->quorum_config.proposed != NULL) {
        bool stays = reconfig_keeps_leader(c, c->quorum_config.proposed);
        quorum_config_activate(&c->quorum_config, membership_copy(c->quorum_config.proposed));
        if (!stays)
            transition_look(&c->term->next, "the membership that we inherited has us lead no more");
        return stays;
    }
    if (c->settings->quorum.reconfig_enabled && c->quorum_config.active->version == 0) {
        struct membership *numbered = membership_copy(c->quorum_config.active);
        numbered->version = zxid_make(c->term->epoch, 0);
        quorum_config_activate(&c->quorum_config, numbered);
    }
    return true;
}

static void begin_broadcast(struct consensus *c)
{
    const struct settings *s = c->settings;
    if (!s->standalone) {
        if (!settle_membership(c))
            return;
        tree_set_zxid(c->tree, zxid_make(c->term->epoch, 0));
    }
    c->term->preparer = preparer_create(c->tree, &s->prepare);
    preparer_set_max_txn_bytes(c->term->preparer, passwords_max_txn_bytes(c));
    c->term->unsynced_ms = INT64_MAX;
    sessions_begin(c);
    enter_phase(c, TERM_BROADCASTING);
    enum serving_mode mode = s->quorum.leader_serves ? SERVING_LEADER : SERVING_NOTHING;
    replica_begin_broadcast(c);
    replica_begin_serving(c, s->standalone ? SERVING_STANDALONE : mode, broadcast_submit);
    heartbeats_renew_lease(c);
}

static bool a_learner_waits_for_an_image(const struct consensus *c)
{
    LIST_EACH (each, &c->term->learners) {
        if (feed_awaits_image(c, learner_of(each)))
            return true;
    }
    return false;
}

static bool needs_no_image(const struct consensus *c, const struct learner *l)
{
    return !feed_awaits_image(c, l);
}

static void establish(struct consensus *c)
{
    struct term *t = c->term;
    switch (t->phase) {
    case TERM_GATHERING:
        /* A settled disk also means that all we inherit is durable. */
        if (persist_is_settled(c) && has_gathered(c))
            choose_epoch(c);
        break;
    case TERM_STORING_ACCEPTED:
        if (c->disk.accepted_epoch == t->epoch)
            enter_phase(c, TERM_PROMISING);
        break;
    case TERM_PROMISING:
        if (persist_is_settled(c) && promises_hold(c)) {
            t->inherited = c->journal.last;
            leader_passwords_decide(c);
            enter_phase(c, TERM_STORING_CURRENT);
        }
        break;
    case TERM_STORING_CURRENT:
        if (c->disk.current_epoch == t->epoch)
            enter_phase(c, TERM_SYNCING);
        else if (persist_is_settled(c))
            disk_store_epoch(&c->disk, STORED_EPOCH_CURRENT, t->epoch);
        break;
    case TERM_SYNCING:
        /* The tree stays clear of what may yet be truncated, unless an image of it is needed. */
        if (leader_has_quorum(c, has_our_history)) {
            if (apply_inherited(c) && t->passwords.is_in_force)
                begin_broadcast(c);
        } else if (a_learner_waits_for_an_image(c) && c->applied < t->inherited &&
                   !(c->hold.active && leader_has_quorum(c, needs_no_image))) {
            hold_abandon(c, "a snapshot has to show what is not yet committed");
            apply_inherited(c);
        }
        break;
    case TERM_BROADCASTING:
        break;
    }
}

static const char *overdue(struct consensus *c, struct learner *l)
{
    /* Only an observer's master can see whether its sync moves. */
    if (l->stage < LEARNER_LIVE && link_is_relayed(l->link))
        return NULL;
    if (l->stage < LEARNER_LIVE) {
        int64_t deadline_ms = history_deadline_ms(c, l->link, &l->progress, l->stage_ms,
                                                  l->stage == LEARNER_NEW_LEADER_SENT);
        return is_due(c, deadline_ms) ? "its sync made no progress for initLimit" : NULL;
    }
    if (heartbeats_have_stopped(c, l))
        return "it was silent for paddock.electionTimeoutMs";
    if (is_due(c, l->link->heard_ms + c->sync_timeout_ms))
        return "it was silent for syncLimit";
    if (l->observer || l->acked >= l->sent)
        l->ack_progress_ms = c->now_ms;
    else if (is_due(c, l->ack_progress_ms + c->sync_timeout_ms))
        return "it acknowledged nothing for syncLimit";
    return NULL;
}

/* Returns the oldest position that a learner still needs. */
static uint64_t tend_learners(struct consensus *c)
{
    uint64_t oldest = UINT64_MAX;
    LIST_EACH (each, &c->term->learners) {
        struct learner *l = learner_of(each);
        const char *fault = overdue(c, l);
        uint64_t needed = feed_needed_position(c, l);
        if (fault == NULL && history_is_too_far_behind(c, needed))
            fault = "it has fallen too far behind";
        if (fault != NULL) {
            learner_drop(c, l, fault);
            continue;
        }
        replicate_to_learner(c, l);
        needed = feed_needed_position(c, l);
        oldest = LESSER(oldest, needed);
    }
    return oldest;
}

static void ping_when_due(struct consensus *c)
{
    struct term *t = c->term;
    if (list_is_empty(&t->learners))
        return;
    if (c->now_ms >= t->ping_ms) {
        t->ping_ms = c->now_ms + GREATER(c->settings->tick_ms / 2, 1);
        LIST_EACH (each, &t->learners)
            ping_learner(c, learner_of(each));
    }
    wake_at(c, t->ping_ms);
}

/* Times run from the turn that first saw a quorum missing. INT64_MAX means that none is. */
static bool has_lacked(struct consensus *c, learner_test *test, int64_t *since_ms, int64_t limit_ms)
{
    if (leader_has_quorum(c, test)) {
        *since_ms = INT64_MAX;
        return false;
    }
    *since_ms = LESSER(*since_ms, c->now_ms);
    return is_due(c, *since_ms + limit_ms);
}

static bool is_being_synced(const struct consensus *c, const struct learner *l)
{
    (void)c;
    return l->stage >= LEARNER_SYNCING;
}

static const char *reason_to_step_down(struct consensus *c)
{
    struct term *t = c->term;
    if (t->phase != TERM_BROADCASTING) {
        if (has_lacked(c, is_linked, &t->unlinked_ms, patience_ms(c)))
            return "no quorum came to follow us";
        /* Each sync has a limit of its own. Those that are done come and go meanwhile. */
        if (!has_lacked(c, is_being_synced, &t->unsynced_ms, c->init_timeout_ms))
            return NULL;
        return is_due(c, t->began_ms + 2 * c->init_timeout_ms) ? "no quorum synced with us" : NULL;
    }
    if (has_lacked(c, is_linked, &t->unlinked_ms, QUORUM_GRACE_MS) ||
        has_lacked(c, has_our_history, &t->unsynced_ms, c->sync_timeout_ms))
        return "we have lost our quorum";
    /* A sole voter has nobody to make way for. */
    if (c->disk.durable == c->disk.appended || c->quorum_config.active->voter_count == 1)
        return NULL;
    if (is_due(c, c->disk.progress_ms + c->sync_timeout_ms))
        return "our log has written nothing for syncLimit";
    /* The followers commit without our log, so nothing else bounds what waits for it. */
    if (journal_bytes_after(&c->journal, c->disk.durable) > c->options.backlog_bytes)
        return "our log cannot keep up with the followers";
    return NULL;
}

static void advance(struct consensus *c)
{
    leader_passwords_advance(c);
    establish(c);
    if (c->term->phase == TERM_BROADCASTING)
        broadcast_commit(c);
    if (transition_is_due(&c->term->next))
        return;
    if (c->term->phase == TERM_BROADCASTING) {
        sessions_advance(c);
        ping_when_due(c);
    }
    heartbeats_advance(c);
    replica_trim(c, tend_learners(c));
    if (c->settings->standalone)
        return;

    const char *reason = reason_to_step_down(c);
    if (reason != NULL)
        transition_look(&c->term->next, "%s", reason);
    else if (c->term->closing != TERM_OPEN)
        handover_advance(c);
}

const struct transition *leader_advance(struct consensus *c)
{
    advance(c);
    return leader_transition(c);
}
