/* lease.c: when a learner may answer its clients, under a leader that sends heartbeats.
 *
 * It begins behind a fence: a sync, which is answered after all that the leader had proposed. It
 * goes on for one timeout from the last of its own times that the leader has echoed. Until then the
 * leader expires no session without its word. */
#include "consensus/election/election.h"
#include "consensus/learner/following.h"

static void extend(struct consensus *c, int64_t from_ms)
{
    struct following *f = c->following;
    f->lease_ms = GREATER(f->lease_ms, from_ms + f->timeout_ms);
    if (f->stage == FOLLOWING_LIVE && !f->fencing)
        replica_lease(c, f->lease_ms);
}

void following_take_heartbeat(struct consensus *c, int64_t id, const struct heartbeat *h)
{
    struct following *f = c->following;
    if (!has_heartbeats(f) || id != f->leader_id || h->epoch != f->epoch || h->token != f->token ||
        h->echo_ms > c->now_ms)
        return;
    f->heartbeat_ms = c->now_ms;
    f->has_had_heartbeat = true;
    if (h->echo_ms != NO_ECHO)
        extend(c, h->echo_ms);
    bool names_a_txn =
        zxid_epoch(h->committed_zxid) == f->epoch && zxid_counter(h->committed_zxid) != 0;
    if (names_a_txn && f->awaited_zxid <= journal_zxid(&c->journal, c->applied)) {
        f->awaited_zxid = h->committed_zxid;
        f->awaited_ms = c->now_ms;
    }

    struct link *link = election_link_to(c, id);
    touches_confirm(&c->touches, h->batch);
    if (link->id != f->touch_link)
        touches_rewind(&c->touches);
    f->touch_link = link->id;
    struct heartbeat answer = {
        .epoch = f->epoch,
        .token = f->token,
        .sent_ms = c->now_ms,
        .echo_ms = h->sent_ms,
        .batch = NO_BATCH,
        .touches = slice_text(""),
    };
    /* Before that the leader may have nowhere to put them. */
    if (f->stage == FOLLOWING_LIVE) {
        answer.touches = touches_send(&c->touches);
        answer.batch = c->touches.last_batch;
    }
    heartbeat_put(&link->out, &answer);
}

void lease_fence(struct consensus *c)
{
    c->following->fencing = true;
    c->following->fenced_ms = c->now_ms;
    sync_put(&c->following->link->out, 0, 0);
}

void lease_pass_fence(struct consensus *c)
{
    struct following *f = c->following;
    if (c->now_ms - f->fenced_ms > c->sync_timeout_ms) {
        lease_fence(c);
        return;
    }
    f->fencing = false;
    f->awaited_zxid = 0;
    replica_begin_serving(c, serving_mode_of(c), forward_submit);
    extend(c, f->fenced_ms);
}

/* Judged by heartbeats, so that a silent leader is not taken for lag when syncLimit is short. */
static bool lags(const struct consensus *c)
{
    const struct following *f = c->following;
    return f->stage == FOLLOWING_LIVE && !f->fencing &&
           f->awaited_zxid > journal_zxid(&c->journal, c->applied) &&
           f->heartbeat_ms >= f->awaited_ms + c->sync_timeout_ms;
}

void lease_advance(struct consensus *c)
{
    struct following *f = c->following;
    bool is_expected = f->has_had_heartbeat || f->stage == FOLLOWING_LIVE;
    if (is_expected &&
        has_been_silent(c, GREATER(f->heartbeat_ms, f->link->heard_ms), f->timeout_ms)) {
        transition_look(&f->next, "our leader was silent for %" PRId64 " ms", f->timeout_ms);
        f->next.leader_is_silent = true;
    } else if (lags(c)) {
        hold_abandon(c, NULL);
        transition_look(&f->next, "we lag more than syncLimit behind our leader");
    } else if (is_due(c, GREATER(f->heartbeat_ms, f->redialled_ms) + 2 * f->timeout_ms)) {
        /* The leader is there, so it is the link for heartbeats that is not. */
        f->redialled_ms = c->now_ms;
        election_redial(c, f->leader_id, f->heartbeat_ms);
        wake_now(c);
    }
}
