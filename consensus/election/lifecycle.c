/* lifecycle.c: what the election does, and tells others, as the member's role changes. */
#include "consensus/election/ballot.h"

struct election *election_create(heartbeat_handler *on_heartbeat)
{
    struct election *e = must_zalloc(sizeof *e);
    e->on_heartbeat = on_heartbeat;
    e->suspect_id = -1;
    list_init(&e->peers);
    return e;
}

void election_destroy(struct election *e)
{
    peers_free(e);
    buffer_free(&e->logged_wait);
    free(e);
}

static void end_voting(struct election *e)
{
    e->next.kind = TRANSITION_NONE;
    e->voting = false;
}

void election_begin(struct consensus *c)
{
    end_voting(c->election);
    c->election->began_ms = c->now_ms;
    c->election->shunning_ms = INT64_MAX;
}

void election_settle(struct consensus *c, struct vote vote)
{
    end_voting(c->election);
    c->election->vote = vote;
    c->election->suspect_id = -1;
    election_announce(c);
}

void election_reach_broadcast(struct consensus *c)
{
    c->election->logged_wait.size = 0;
    c->election->is_outsider = false;
    /* Those who join later match our vote with their peers' by its epoch. */
    c->election->vote.epoch = c->disk.current_epoch;
    election_announce(c);
}

void election_suspect_leader(struct consensus *c)
{
    c->election->suspect_id = c->election->vote.leader;
}

void election_shun_leader(struct consensus *c, int64_t epoch)
{
    c->election->refused = (struct refused_leader){c->election->vote.leader, epoch};
}

const struct transition *election_transition(const struct consensus *c)
{
    return transition_if_due(&c->election->next);
}

struct vote election_result(const struct consensus *c)
{
    return c->election->vote;
}

bool election_yielded(const struct consensus *c)
{
    return c->election->yielding;
}
