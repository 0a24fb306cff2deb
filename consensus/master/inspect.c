/* inspect.c: looks at the observers and changes nothing: for the operator, and for tests. */
#include "consensus/master/observers.h"

void master_describe(const struct consensus *c, struct buffer *learners,
                     struct consensus_status *out)
{
    learners->size = 0;
    LIST_EACH (each, &c->master->observers) {
        const struct observer *o = observer_of(each);
        bool is_sent = o->stage >= OBSERVER_SYNCING;
        struct learner_status status = {
            .id = o->to.link->member_id,
            .link = o->to.link->id,
            .master_id = -1,
            .observer = true,
            .synced = o->stage == OBSERVER_LIVE,
            .paddock = o->to.paddock,
            .marked = o->marked && o->stage != OBSERVER_LIVE,
            .zxid = is_sent ? journal_zxid(&c->journal, o->sent) : o->to.last_zxid,
            .lag_txns = is_sent ? (int64_t)(c->applied - o->sent) : 0,
            .silent_ms = c->now_ms - o->to.link->heard_ms,
        };
        buffer_append(learners, slice_of(&status, sizeof status));
        out->learner_count++;
    }
    out->learners = (const struct learner_status *)learners->data;
}

void master_check(const struct consensus *c)
{
    ASSERT(c->role == PEER_FOLLOWING && c->broadcasting);
    LIST_EACH (each, &c->master->observers) {
        const struct observer *o = observer_of(each);
        ASSERT(!o->to.link->closed && master_find(c, o->channel) == o);
        ASSERT(o->stage < OBSERVER_SYNCING ||
               (c->journal.base <= o->sent && o->sent <= c->applied));
    }
}
