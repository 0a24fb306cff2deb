/* syncs.c: makes sync linearizable. A deposed leader lacks the newest commits, so before it answers
 * a leader hears from a quorum: through the commit of a later proposal, or else through a round of
 * pings. One round runs at a time, for all the syncs that arrived before it began. */
#include "consensus/leader/term.h"

uint64_t sync_issue_ticket(struct consensus *c)
{
    return ++c->term->tickets_issued;
}

void sync_enqueue(struct consensus *c, struct fifo *syncs)
{
    struct waiting_sync sync = {.barrier = c->journal.last, .ticket = sync_issue_ticket(c)};
    buffer_append(&syncs->bytes, slice_of(&sync, sizeof sync));
}

size_t sync_count(const struct fifo *syncs)
{
    return fifo_size(syncs) / sizeof(struct waiting_sync);
}

static struct waiting_sync oldest_sync(const struct fifo *syncs)
{
    struct waiting_sync sync = {.barrier = UINT64_MAX};
    if (fifo_size(syncs) > 0)
        memcpy(&sync, fifo_front(syncs).data, sizeof sync);
    return sync;
}

uint64_t sync_next_barrier(const struct fifo *syncs)
{
    return oldest_sync(syncs).barrier;
}

bool sync_take(struct consensus *c, struct fifo *syncs, uint64_t told, bool overtaken)
{
    struct waiting_sync sync = oldest_sync(syncs);
    if (told < sync.barrier || (!overtaken && sync.ticket > c->term->tickets_confirmed))
        return false;
    fifo_take(syncs, sizeof sync);
    return true;
}

static bool answered_the_probe(const struct consensus *c, const struct learner *l)
{
    (void)c;
    return l->probe_ping != 0 && l->pings_answered >= l->probe_ping;
}

static bool finish_round(struct consensus *c)
{
    struct term *t = c->term;
    if (t->tickets_confirmed < t->tickets_probed && leader_has_quorum(c, answered_the_probe))
        t->tickets_confirmed = t->tickets_probed;
    return t->tickets_confirmed == t->tickets_probed;
}

void syncs_confirm(struct consensus *c)
{
    struct term *t = c->term;
    if (!finish_round(c) || t->tickets_probed == t->tickets_issued)
        return;
    t->tickets_probed = t->tickets_issued;
    LIST_EACH (each, &t->learners) {
        struct learner *l = learner_of(each);
        l->probe_ping = 0;
        if (!l->observer)
            ping_learner(c, l);
    }
    finish_round(c);
}
