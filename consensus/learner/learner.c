#include "consensus/election/election.h"
#include "consensus/learner/following.h"

enum {
    /* A ZooKeeper opens its quorum port only once its own election is over. */
    REDIAL_MS = 25,
    LONGEST_BACKOFF_MS = 400,
    MOST_PACKET_BYTES = 256 << 20,
};

void following_enter(struct consensus *c, enum following_stage stage)
{
    c->following->stage = stage;
    /* Time spent on our own disk is not the leader's silence. */
    if (c->following->link != NULL)
        c->following->link->heard_ms = c->now_ms;
    wake_now(c);
}

void following_begin(struct consensus *c)
{
    struct following *f = c->following;
    f->leader_id = f->master_id = election_result(c).leader;
    /* A leader that keeps turning us away is not pressed at the speed of the network. */
    int retries = LESSER(c->failed_attempts - 1, 8);
    f->dial_ms = c->now_ms + (retries > 0 ? LESSER(REDIAL_MS << retries, LONGEST_BACKOFF_MS) : 0);
    f->began_ms = f->dial_ms;
}

static void forget_leader(struct following *f)
{
    membership_free(f->leader_membership);
    fifo_free(&f->verdicts);
    password_policy_free(&f->passwords.offered);
    *f = (struct following){.next_cxid = f->next_cxid, .masters = f->masters, .refill = f->refill};
    list_init(&f->transfers);
}

struct following *following_create(uint32_t random)
{
    struct following *f = must_zalloc(sizeof *f);
    f->next_cxid = random;
    list_init(&f->transfers);
    return f;
}

void following_destroy(struct following *f)
{
    forget_leader(f);
    free(f);
}

const struct transition *following_transition(const struct consensus *c)
{
    return transition_if_due(&c->following->next);
}

bool following_can_hold(const struct consensus *c)
{
    return has_heartbeats(c->following);
}

static bool is_ending(const struct consensus *c)
{
    return transition_is_due(&c->following->next);
}

void following_end(struct consensus *c)
{
    while (forward_answer_transfer(c, ZK_CONNECTION_LOSS))
        continue;
    master_end(c);
    link_hang_up(c, c->following->link);
    incoming_abandon(c);
    forget_leader(c->following);
}

static void apply_reconfig(struct consensus *c, int64_t zxid)
{
    if (c->quorum_config.proposed != NULL && c->quorum_config.proposed->version <= zxid)
        quorum_config_activate(&c->quorum_config, membership_copy(c->quorum_config.proposed));
    c->counters.reconfigs++;
}

bool following_apply(struct consensus *c)
{
    struct following *f = c->following;
    for (int budget = APPLY_BUDGET_TXNS; c->applied < f->committed; budget--) {
        if (budget == 0) {
            wake_now(c);
            return false;
        }
        const struct journal_entry *entry = journal_at(&c->journal, c->applied + 1);
        bool trusted = f->paddock && zxid_epoch(entry->zxid) == f->epoch;
        if (!replica_apply_next(c, &c->following->next, forward_match(c, journal_txn(entry)),
                                trusted))
            return false;
        if (entry->type == OP_RECONFIG)
            apply_reconfig(c, entry->zxid);
        else if (entry->type == OP_CLOSE_SESSION && c->master != NULL)
            master_note_closed_session(c, journal_txn(entry));
    }
    if (!f->redirected)
        return true;
    f->redirected = false;
    if (f->next_leader_id == c->following->leader_id &&
        quorum_config_observes(&c->quorum_config) == (c->role == PEER_OBSERVING))
        return true;
    transition_hand_over(&c->following->next, f->next_leader_id);
    return false;
}

static bool redirect(struct consensus *c, struct reader *r)
{
    c->following->next_leader_id = reader_i64(r);
    c->following->redirected = !r->failed && c->following->stage == FOLLOWING_LIVE;
    return !r->failed;
}

static bool take_inform(struct consensus *c, int64_t zxid, struct slice txn)
{
    return proposals_take(c, txn) && (is_ending(c) || proposals_commit(c, zxid));
}

static bool take_deadlines(struct consensus *c, struct slice entries)
{
    struct passed_deadlines *passed = &c->passed_deadlines;
    passed->epoch = c->following->epoch;
    passed->entries.size = 0;
    buffer_append(&passed->entries, entries);
    return true;
}

static bool is_for_an_observer(struct consensus *c, const struct packet *answer)
{
    return c->master != NULL && master_take_answer(c, answer);
}

/* What may come on either side of NEWLEADER and UPTODATE. */
static bool take_broadcast_packet(struct consensus *c, const struct packet *packet)
{
    struct following *f = c->following;
    struct reader r = reader_of(packet->data);
    bool live = f->stage == FOLLOWING_LIVE;
    switch (packet->type) {
    case PACKET_PROPOSAL:
        return proposals_take(c, packet->data);
    case PACKET_COMMIT:
        return proposals_commit(c, packet->zxid);
    case PACKET_COMMIT_AND_ACTIVATE:
        return redirect(c, &r) && proposals_commit(c, packet->zxid);
    case PACKET_INFORM:
        return take_inform(c, packet->zxid, packet->data);
    case PACKET_INFORM_AND_ACTIVATE:
        return redirect(c, &r) && take_inform(c, packet->zxid, reader_rest(&r));
    case PACKET_PING:
        /* A ZooKeeper leader takes whatever we send first for the ACK of NEWLEADER. */
        if (f->stage >= FOLLOWING_NEW_LEADER_ACKED)
            forward_answer_ping(c, packet->zxid);
        return true;
    case PACKET_SYNC:
        return live && (is_for_an_observer(c, packet) || forward_take_sync(c));
    case PACKET_REVALIDATE:
        return live && (is_for_an_observer(c, packet) || forward_take_verdict(c, packet->data));
    case PACKET_RELAY:
        return c->master != NULL && master_take_relay(c, packet);
    case PACKET_TRANSFER:
        return live && forward_take_transfer(c, packet->data);
    case PACKET_PASSWORDS:
    case PACKET_PASSWORDS_IN_FORCE:
        return passwords_take_from_leader(c, packet);
    case PACKET_DEADLINES:
        return live && take_deadlines(c, packet->data);
    case PACKET_HAND_OVER:
        return live && f->paddock && redirect(c, &r);
    default:
        return catchup_take_packet(c, packet);
    }
}

static bool is_busy(const struct consensus *c)
{
    switch (c->following->stage) {
    case FOLLOWING_STORING_ACCEPTED:
    case FOLLOWING_TRUNCATING:
    case FOLLOWING_LOADING_IMAGE:
    case FOLLOWING_PERSISTING:
    case FOLLOWING_CATCHING_UP:
        return true;
    case FOLLOWING_LIVE:
        return c->applied < c->following->committed;
    default:
        return false;
    }
}

static enum read_result read_from_leader(struct consensus *c, struct link *link,
                                         struct slice *bytes)
{
    struct following *f = c->following;
    if (is_ending(c) || is_busy(c))
        return READ_LATER;
    bool image = f->stage == FOLLOWING_TAKING_IMAGE || f->stage == FOLLOWING_TAKING_SIGNATURE;
    struct packet packet;
    enum parse_result result = image ? catchup_take_image(c, bytes, MOST_PACKET_BYTES)
                                     : packet_parse(bytes, MOST_PACKET_BYTES, &packet);
    if (result == PARSE_SHORT)
        return READ_SHORT;
    if (result == PARSE_BAD)
        link_refuse(c, link, "it sent a malformed %s", image ? "snapshot" : "packet");
    if (result == PARSE_BAD || image)
        return READ_TAKEN;

    bool fits = f->stage >= FOLLOWING_SYNCING ? take_broadcast_packet(c, &packet)
                                              : catchup_take_packet(c, &packet);
    if (is_ending(c))
        return READ_TAKEN;
    if (!fits)
        link_refuse(c, link, "its packet of type %d at 0x%" PRIx64 " is malformed or out of place",
                    packet.type, packet.zxid);
    else if (f->stage == FOLLOWING_LIVE)
        following_apply(c);
    return READ_TAKEN;
}

static void on_up(struct consensus *c, struct link *link)
{
    link->deadline_ms = INT64_MAX;
    link->most_unread_bytes = GREATER(c->options.backlog_bytes, 2 * (size_t)MOST_PACKET_BYTES);
    catchup_greet(c);
}

static void on_lost(struct consensus *c, struct link *link)
{
    struct following *f = c->following;
    f->link = NULL;
    /* A member whose election link is down as well is gone, not slow. */
    if (f->stage == FOLLOWING_DIALLING && election_link_to(c, f->leader_id) != NULL)
        f->dial_ms = c->now_ms + REDIAL_MS;
    else
        transition_look(&c->following->next, "the link to member %" PRId64 ", our %s, is closed",
                        link->member_id, has_master(f) ? "observer master" : "leader");
}

static void dial(struct consensus *c, const struct member *leader)
{
    static const struct link_handler following = {
        .up = on_up, .read = read_from_leader, .lost = on_lost};
    struct following *f = c->following;
    const struct member *master = masters_choose(c, leader);
    if (master == NULL)
        return;
    f->master_id = master->id;
    struct dial_target target =
        has_master(f) ? master_target_of(master, c->settings->quorum.observer_master_port)
                      : dial_target_of(leader, PEER_PORT_QUORUM);
    f->link = link_dial(c, &target, &following);
    if (has_master(f))
        f->link->deadline_ms = c->now_ms + patience_ms(c);
}

static void dial_when_due(struct consensus *c)
{
    struct following *f = c->following;
    int64_t leader_id = c->following->leader_id;
    const struct member *leader = election_locate(c, leader_id);
    int64_t limit_ms =
        (int64_t)c->settings->tick_ms * c->settings->quorum.connect_to_leader_limit_ticks;
    limit_ms = limit_ms > 0 ? LESSER(limit_ms, patience_ms(c)) : patience_ms(c);
    if (leader == NULL || is_due(c, f->began_ms + limit_ms)) {
        transition_look(&c->following->next, "member %" PRId64 " cannot be reached to follow it",
                        leader_id);
    } else if (persist_is_settled(c) && is_due(c, f->dial_ms)) {
        dial(c, leader);
    }
}

static void advance(struct consensus *c)
{
    struct following *f = c->following;
    if (f->link == NULL) {
        dial_when_due(c);
        return;
    }
    if (f->stage != FOLLOWING_LIVE)
        catchup_advance(c);
    else if (is_busy(c) && following_apply(c))
        wake_now(c);
    if (is_ending(c) || f->stage == FOLLOWING_DIALLING)
        return;

    if (f->stage >= FOLLOWING_NEW_LEADER_ACKED)
        passwords_acknowledge(c);
    bool acknowledges = f->stage >= FOLLOWING_NEW_LEADER_ACKED && c->role == PEER_FOLLOWING;
    if (acknowledges)
        proposals_acknowledge(c);
    uint64_t needed = c->master != NULL ? master_advance(c) : UINT64_MAX;
    if (f->stage == FOLLOWING_LIVE)
        replica_trim(c, acknowledges ? LESSER(f->acked, needed) : needed);

    if (has_heartbeats(f))
        lease_advance(c);
    else if (f->stage == FOLLOWING_LIVE)
        forward_overdue_touches(c);

    int64_t timeout_ms = f->stage == FOLLOWING_LIVE ? c->sync_timeout_ms : c->init_timeout_ms;
    /* A master has no quorum to wait for, and there are others. */
    if (f->stage == FOLLOWING_GREETED && has_master(f))
        timeout_ms = patience_ms(c);
    if (!is_busy(c) && is_due(c, f->link->heard_ms + timeout_ms))
        transition_look(&c->following->next, "our %s was silent for %" PRId64 " ms",
                        has_master(f) ? "observer master" : "leader", timeout_ms);
    else if (f->stage == FOLLOWING_LIVE &&
             journal_bytes_after(&c->journal, c->disk.durable) > c->options.backlog_bytes)
        transition_look(&c->following->next, "our log cannot keep up with the leader");
}

const struct transition *following_advance(struct consensus *c)
{
    advance(c);
    return following_transition(c);
}

void following_describe(const struct consensus *c, struct consensus_status *out)
{
    const struct following *f = c->following;
    out->phase = f->stage == FOLLOWING_LIVE          ? ZAB_BROADCAST
                 : f->stage >= FOLLOWING_EPOCH_ACKED ? ZAB_SYNCHRONIZATION
                                                     : ZAB_DISCOVERY;
    out->leader_id = f->leader_id;
    out->master_id = f->master_id;
    out->leader_is_paddock = f->paddock;
}

void following_check(const struct consensus *c)
{
    const struct following *f = c->following;
    ASSERT(f->leader_id != c->id && c->broadcasting == (f->stage == FOLLOWING_LIVE));
    ASSERT(f->stage == FOLLOWING_DIALLING || (f->link != NULL && !f->link->closed));
    ASSERT(!f->fencing ||
           (f->stage == FOLLOWING_LIVE && (c->hold.active || c->serving == SERVING_NOTHING)));
    ASSERT(!c->hold.active || f->stage <= FOLLOWING_GREETED || has_heartbeats(f));
    ASSERT(f->stage < FOLLOWING_EPOCH_ACKED || c->disk.accepted_epoch == f->epoch);
    if (f->stage < FOLLOWING_NEW_LEADER_ACKED)
        return;
    ASSERT(c->disk.current_epoch == f->epoch && !is_marked(c));
    ASSERT(c->incoming.stage == INCOMING_NONE);
    ASSERT(c->applied <= f->committed && f->committed <= c->journal.last);
    ASSERT(f->acked <= c->disk.durable);
}
