/* heartbeats.c: what a leader knows of who still follows it, and since when.
 *
 * A learner's answer to something sent at time t shows that it followed us at t, and brings the
 * touches that it had then. The first gives us a lease, and the second lets sessions expire. */
#include "consensus/election/election.h"
#include "consensus/leader/term.h"

enum {
    HEARTBEATS_PER_TIMEOUT = 5,
    TIMEOUTS_WITHOUT_HEARTBEATS = 6, /* enough for the learner to dial that link anew, twice */
};

static bool beats(const struct learner *l)
{
    return l->extension >= EXTENSION_HEARTBEATS && l->stage >= LEARNER_EPOCH_SENT;
}

static int64_t lease_from(const struct consensus *c, const struct learner *l)
{
    return l->confirmed_ms + (beats(l) ? c->election_timeout_ms : c->sync_timeout_ms);
}

static bool grants_the_candidate(const struct consensus *c, const struct learner *l)
{
    return l->stage >= LEARNER_NEW_LEADER_ACKED && lease_from(c, l) >= c->term->lease_candidate_ms;
}

static void try_lease(struct consensus *c, int64_t until_ms)
{
    struct term *t = c->term;
    t->lease_candidate_ms = until_ms;
    if (until_ms > t->lease_ms && leader_has_quorum(c, grants_the_candidate))
        t->lease_ms = until_ms;
}

void heartbeats_renew_lease(struct consensus *c)
{
    struct term *t = c->term;
    if (t->phase != TERM_BROADCASTING)
        return;
    if (c->settings->standalone)
        t->lease_ms = INT64_MAX;
    else
        try_lease(c, c->now_ms + c->election_timeout_ms);
    LIST_EACH (each, &t->learners) {
        if (!learner_of(each)->observer)
            try_lease(c, lease_from(c, learner_of(each)));
    }
    replica_lease(c, t->lease_ms);
}

void heartbeats_confirm(struct consensus *c, struct learner *l, int64_t sent_ms)
{
    l->confirmed_ms = GREATER(l->confirmed_ms, sent_ms);
    heartbeats_renew_lease(c);
}

void heartbeats_send(struct consensus *c, struct learner *l)
{
    struct link *link = beats(l) ? election_link_to(c, l->id) : NULL;
    if (link == NULL)
        return;
    const struct term *t = c->term;
    const struct heartbeat h = {
        .epoch = t->epoch,
        .token = l->link->id,
        .sent_ms = c->now_ms,
        /* A leader that is cut off must not keep its learners answering. */
        .echo_ms = c->now_ms < t->lease_ms ? l->its_clock_ms : NO_ECHO,
        .batch = l->touch_batch,
        .committed_zxid = journal_zxid(&c->journal, c->applied),
        .touches = slice_text(""),
    };
    heartbeat_put(&link->out, &h);
}

void leader_take_heartbeat(struct consensus *c, int64_t id, const struct heartbeat *h)
{
    struct learner *l = leader_find(c, id);
    if (l == NULL || !beats(l) || h->epoch != c->term->epoch || h->token != l->link->id ||
        h->echo_ms > c->now_ms)
        return;
    l->heartbeat_ms = c->now_ms;
    bool takes_touches = l->stage == LEARNER_LIVE;
    for (struct reader r = reader_of(h->touches); takes_touches && r.left_bytes > 0;)
        sessions_touch(c, touch_read(&r));
    if (h->echo_ms == NO_ECHO)
        return;
    l->its_clock_ms = h->sent_ms;
    if (takes_touches && h->batch != NO_BATCH) {
        l->touch_batch = h->batch;
        l->reported_ms = h->echo_ms;
    }
    heartbeats_confirm(c, l, h->echo_ms);
}

void heartbeats_advance(struct consensus *c)
{
    struct term *t = c->term;
    if (c->settings->standalone || !is_due(c, t->heartbeat_ms))
        return;
    t->heartbeat_ms = c->now_ms + GREATER(c->election_timeout_ms / HEARTBEATS_PER_TIMEOUT, 1);
    wake_at(c, t->heartbeat_ms);
    heartbeats_renew_lease(c);
    LIST_EACH (each, &t->learners)
        heartbeats_send(c, learner_of(each));
}

static int64_t last_heard_ms(const struct learner *l)
{
    return GREATER(l->heartbeat_ms, l->link->heard_ms);
}

bool heartbeats_have_stopped(struct consensus *c, const struct learner *l)
{
    /* One that sends only on its other link would keep every session from expiring. */
    return beats(l) && (has_been_silent(c, last_heard_ms(l), c->election_timeout_ms) ||
                        has_been_silent(c, GREATER(l->heartbeat_ms, l->stage_ms),
                                        TIMEOUTS_WITHOUT_HEARTBEATS * c->election_timeout_ms));
}

void heartbeats_lose(struct consensus *c, const struct learner *l)
{
    struct term *t = c->term;
    if (beats(l) && l->stage == LEARNER_LIVE)
        t->no_expiry_until_ms =
            GREATER(t->no_expiry_until_ms, last_heard_ms(l) + c->election_timeout_ms);
}
