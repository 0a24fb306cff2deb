/* expiry.c: decides that a session is over only on fresh word from every member that could hold it.
 * A leader that was paused, or that a learner's touches reach late, would otherwise end the
 * sessions of clients that have pinged all along. */
#include "consensus/leader/term.h"

enum {
    /* Our own reactors have this long to read what is waiting, and to pass it on. */
    REACTOR_DELAY_MS = 100,
    DEADLINE_BYTES = TOUCH_BYTES + sizeof(int32_t),
};

static void ask_learners(struct consensus *c)
{
    LIST_EACH (each, &c->term->learners) {
        struct learner *l = learner_of(each);
        if (l->extension < EXTENSION_HEARTBEATS)
            ping_learner(c, l);
        else
            heartbeats_send(c, l);
    }
}

static bool all_have_reported(const struct consensus *c, int64_t since_ms)
{
    LIST_EACH (each, &c->term->learners) {
        const struct learner *l = learner_of(each);
        if (l->stage == LEARNER_LIVE && l->reported_ms < since_ms)
            return false;
    }
    return c->now_ms < c->term->lease_ms;
}

bool expiry_take(struct consensus *c, int64_t *session)
{
    struct term *t = c->term;
    struct expiry_round *round = &t->expiry;
    int64_t deadline_ms = session_tracker_next_deadline_ms(t->sessions);
    if (deadline_ms > round->through_ms) {
        if (deadline_ms == INT64_MAX || !is_due(c, deadline_ms - REACTOR_DELAY_MS))
            return false;
        *round = (struct expiry_round){.through_ms = GREATER(deadline_ms, c->now_ms),
                                       .ask_ms = c->now_ms + REACTOR_DELAY_MS};
    }
    if (!round->asked) {
        /* If this turn is late, the reactors may have been stopped as well. */
        if (c->now_ms > round->ask_ms + REACTOR_DELAY_MS)
            round->ask_ms = c->now_ms + REACTOR_DELAY_MS;
        if (!is_due(c, round->ask_ms))
            return false;
        round->asked = true;
        round->ask_ms = c->now_ms;
        ask_learners(c);
    }
    return is_due(c, t->no_expiry_until_ms) && all_have_reported(c, round->ask_ms) &&
           session_tracker_take_expired(t->sessions, round->through_ms, session);
}

struct deadline_writer {
    struct buffer *out;
    int64_t now_ms;
};

static void put_deadline(void *context, int64_t id, int32_t timeout_ms, int64_t deadline_ms)
{
    struct deadline_writer *writer = context;
    put_i64(writer->out, id);
    put_i32(writer->out, timeout_ms);
    put_i32(writer->out, (int32_t)LESSER(GREATER(deadline_ms - writer->now_ms, 0), INT32_MAX));
}

/* Only a learner with heartbeats keeps for the next leader the touches that we have not had. */
void expiry_pass_on(struct consensus *c, struct learner *successor)
{
    LIST_EACH (each, &c->term->learners) {
        if (learner_of(each)->extension < EXTENSION_HEARTBEATS)
            return;
    }
    struct buffer *out = &successor->link->out;
    size_t begun = packet_begin(out, PACKET_DEADLINES, -1);
    session_tracker_each(c->term->sessions, put_deadline,
                         &(struct deadline_writer){out, c->now_ms});
    packet_end(out, begun, SLICE_NULL);
}

void expiry_begin(struct consensus *c)
{
    struct term *t = c->term;
    t->expiry.through_ms = INT64_MIN;
    /* The last leader, and after it its learners, may go on answering for one timeout each. */
    if (!c->settings->standalone)
        t->no_expiry_until_ms =
            c->now_ms + 2 * GREATER(c->election_timeout_ms, c->last_leaders_timeout_ms);

    /* The time with no leader does not count, since no client could be heard in it. */
    struct passed_deadlines *passed = &c->passed_deadlines;
    struct reader r = reader_of(buffer_slice(&passed->entries));
    while (passed->epoch == t->inherited_epoch && r.left_bytes >= DEADLINE_BYTES) {
        struct session_touch touch = touch_read(&r);
        int64_t deadline_ms = c->now_ms + reader_i32(&r);
        int64_t touched_ms = deadline_ms - GREATER(touch.timeout_ms, 0) - 1;
        session_tracker_touch(t->sessions, touch.session, touch.timeout_ms,
                              LESSER(touched_ms, c->now_ms));
    }
    buffer_free(&passed->entries);

    touches_rewind(&c->touches);
    for (r = reader_of(touches_send(&c->touches)); r.left_bytes > 0;)
        sessions_touch(c, touch_read(&r));
    touches_free(&c->touches);
}
