/* intake.c: reads what learners send, from their first packet on. */
#include "consensus/leader/term.h"

#include "consensus/wire/greeting.h"
#include "consensus/wire/request.h"

enum {
    /* A learner may reach its conclusion before we do, so its link waits for ours. */
    WAIT_WHILE_LOOKING_MS = 1000,
    WAIT_WHILE_FOLLOWING_MS = 250,
    MOST_WAITING_SYNCS = 1 << 20,
};

void learner_enter(struct consensus *c, struct learner *l, enum learner_stage stage)
{
    l->stage = stage;
    l->stage_ms = c->now_ms;
    wake_now(c);
}

static void free_learner(void *owner)
{
    struct learner *l = owner;
    fifo_free(&l->syncs);
    fifo_free(&l->ping_times);
    free(l);
}

/* Its acknowledgements go with it: a SNAP may take from it what it had acknowledged. */
static void on_lost(struct consensus *c, struct link *link)
{
    struct learner *l = link->owner;
    log_info("Member %" PRId64 " no longer follows us", l->id);
    heartbeats_lose(c, l);
    list_remove(&l->in_list);
}

void learner_drop(struct consensus *c, struct learner *l, const char *why)
{
    log_warn("Dropping member %" PRId64 ": %s", l->id, why);
    heartbeats_lose(c, l);
    link_hang_up(c, l->link);
    list_remove(&l->in_list);
}

static bool is_any(const struct consensus *c, const struct learner *l)
{
    (void)c;
    (void)l;
    return true;
}

/* Safety rests on this: no member of the quorum that promises has a later history than ours. */
static bool take_epoch_ack(struct consensus *c, struct learner *l, const struct packet *packet)
{
    struct reader r = reader_of(packet->data);
    int64_t epoch = reader_i32(&r);
    if (r.failed || packet->zxid < -1)
        return false;
    l->last_zxid = packet->zxid;
    /* That is how a ZooKeeper, or a Paddock that knows no marks, says that it is blank. */
    if (packet->zxid == -1 && l->mark.kind == MARK_NONE)
        l->mark.kind = MARK_BLANK;
    if (l->mark.kind != MARK_NONE)
        l->refill_ticket = sync_issue_ticket(c);
    l->promised = epoch != -1 && (l->mark.kind == MARK_NONE || leader_excuses_mark(c, l));
    c->term->check_is_stale |= l->promised;
    bool ahead = epoch != c->disk.current_epoch ? epoch > c->disk.current_epoch
                                                : packet->zxid > journal_last_zxid(&c->journal);
    if (c->term->phase == TERM_PROMISING && l->promised && ahead) {
        learner_drop(c, l, "its history is later than ours");
        if (membership_is_voter(c->quorum_config.active, l->id) &&
            membership_weight(c->quorum_config.active, l->id) > 0 && !leader_has_quorum(c, is_any))
            transition_look(&c->term->next, "member %" PRId64 " should lead", l->id);
    } else if (zxid_epoch(packet->zxid) > c->term->epoch ||
               (zxid_epoch(packet->zxid) == c->term->epoch && zxid_counter(packet->zxid) > 0 &&
                packet->zxid > journal_last_zxid(&c->journal))) {
        learner_drop(c, l, "it claims transactions that were never proposed");
    } else {
        learner_enter(c, l, LEARNER_EPOCH_ACKED);
        return leader_passwords_take_promise(c, l, &r);
    }
    return true;
}

/* Followers log in order, so any ACK covers what was sent before it. */
static bool take_ack(struct consensus *c, struct learner *l, int64_t zxid)
{
    /* ZooKeeper 3.8 also acknowledges each transaction of a DIFF. */
    if (zxid_epoch(zxid) != c->term->epoch)
        return zxid_epoch(zxid) < c->term->epoch;
    uint64_t position = c->term->inherited + zxid_counter(zxid);
    if (zxid_counter(zxid) == 0) {
        if (l->stage != LEARNER_NEW_LEADER_SENT)
            return l->stage > LEARNER_NEW_LEADER_SENT;
        l->confirmed_ms = GREATER(l->confirmed_ms, l->stage_ms);
        learner_enter(c, l, LEARNER_NEW_LEADER_ACKED);
        l->mark.kind = MARK_NONE;
        position = l->sync_point;
    }
    if (position > l->sent)
        return false;
    if (position > l->acked) {
        l->acked = position;
        l->ack_progress_ms = c->now_ms;
    }
    return true;
}

static bool take_ping(struct consensus *c, struct learner *l, struct slice data)
{
    if (l->pings_answered < l->pings_sent) {
        l->pings_answered++;
        int64_t sent_ms = load_i64(fifo_front(&l->ping_times).data);
        fifo_take(&l->ping_times, sizeof sent_ms);
        if (l->extension < EXTENSION_HEARTBEATS) {
            l->reported_ms = sent_ms;
            heartbeats_confirm(c, l, sent_ms);
        }
    }
    for (struct reader r = reader_of(data); r.left_bytes > 0;) {
        struct session_touch touch = touch_read(&r);
        if (r.failed)
            return false;
        sessions_touch(c, touch);
    }
    return true;
}

static bool take_revalidate(struct consensus *c, struct learner *l, const struct packet *packet)
{
    struct reader r = reader_of(packet->data);
    struct session_touch touch = touch_read(&r);
    if (r.failed)
        return false;
    if (c->term->closing != TERM_OPEN)
        return true;
    size_t begun = packet_begin(&l->link->out, PACKET_REVALIDATE, packet->zxid);
    put_i64(&l->link->out, touch.session);
    put_bool(&l->link->out, sessions_resume(c, touch, l->id));
    packet_end(&l->link->out, begun, SLICE_NULL);
    return true;
}

static bool take_request(struct consensus *c, struct learner *l, const struct packet *packet)
{
    struct write_request request;
    if (!request_parse(packet, &request))
        return false;
    /* A closing term never reopens, so this and all later requests end with the link. */
    if (c->term->closing != TERM_OPEN)
        return true;

    if (journal_bytes_after(&c->journal, c->applied) > c->options.backlog_bytes ||
        sync_count(&l->syncs) >= MOST_WAITING_SYNCS) {
        learner_drop(c, l, "it forwards more than the ensemble can commit");
    } else if (request.opcode == OP_SYNC) {
        sync_enqueue(c, &l->syncs);
    } else {
        bool local_session = (uint8_t)((uint64_t)request.session >> 56) != (uint8_t)c->id;
        broadcast_propose(c, &request, owner_of(l->id), local_session);
    }
    return true;
}

static bool take_transfer(struct consensus *c, struct learner *l, struct slice data)
{
    struct reader r = reader_of(data);
    int64_t target = reader_i64(&r);
    if (r.failed || !l->paddock)
        return false;
    size_t begun = packet_begin(&l->link->out, PACKET_TRANSFER, -1);
    put_i32(&l->link->out, handover_to(c, target));
    packet_end(&l->link->out, begun, SLICE_NULL);
    /* A relayed link ends as its master reads HANDOVER, which may go out in this turn. */
    link_flush(c, l->link);
    return true;
}

/* False if the packet is malformed or out of place. */
static bool take_packet(struct consensus *c, struct learner *l, const struct packet *packet)
{
    if (packet->type == PACKET_ACK)
        return l->stage >= LEARNER_SYNCING && take_ack(c, l, packet->zxid);
    if (packet->type == PACKET_ACK_EPOCH)
        return l->stage == LEARNER_EPOCH_SENT && take_epoch_ack(c, l, packet);
    if (packet->type == PACKET_PROMISE_CHECK) {
        l->checked_round = packet->zxid;
        return l->promised && packet->zxid <= c->term->check_round;
    }
    if (packet->type == PACKET_PASSWORDS || packet->type == PACKET_SWITCHED)
        return leader_passwords_take(c, l, packet);
    if (l->stage != LEARNER_LIVE)
        return false;
    switch (packet->type) {
    case PACKET_REQUEST:
        return take_request(c, l, packet);
    case PACKET_PING:
        return take_ping(c, l, packet->data);
    case PACKET_REVALIDATE:
        return take_revalidate(c, l, packet);
    case PACKET_TRANSFER:
        return take_transfer(c, l, packet->data);
    case PACKET_RELAY:
        if (l->observer || l->extension < EXTENSION_HEARTBEATS)
            return false;
        link_take_relay(c, l->link, packet, &learner_handshake_handler);
        return true;
    default:
        return false;
    }
}

static enum read_result read_packet(struct consensus *c, struct link *link, struct slice *bytes)
{
    if (transition_is_due(&c->term->next))
        return READ_LATER;
    struct packet packet;
    enum parse_result result = packet_parse(bytes, learner_packet_limit_bytes(c), &packet);
    if (result == PARSE_SHORT)
        return READ_SHORT;
    if (result == PARSE_BAD)
        link_refuse(c, link, "it sent a malformed or oversized packet");
    else if (!take_packet(c, link->owner, &packet))
        link_refuse(c, link, "its packet of type %d is malformed or out of place", packet.type);
    return READ_TAKEN;
}

static void admit(struct consensus *c, struct link *link, const struct greeting *greeting)
{
    static const struct link_handler learning = {
        .read = read_packet, .lost = on_lost, .release = free_learner};
    struct learner *earlier = leader_find(c, greeting->id);
    if (earlier != NULL)
        learner_drop(c, earlier, "it has connected anew");

    struct learner *l = must_alloc(sizeof *l);
    *l = (struct learner){
        .link = link,
        .id = greeting->id,
        .observer = greeting->observer,
        .paddock = greeting->extension > 0,
        .extension = greeting->extension,
        .mark = greeting->mark,
        .accepted_epoch = greeting->accepted_epoch,
        .its_clock_ms = NO_ECHO,
    };
    l->confirmed_ms = l->reported_ms = l->heartbeat_ms = INT64_MIN / 2;
    c->term->logs_resumes |= l->extension >= EXTENSION_HEARTBEATS;
    list_append(&c->term->learners, &l->in_list);
    learner_enter(c, l, LEARNER_GREETED);
    link_admit_learner(c, link, l->id, &learning, l);
}

static enum read_result read_greeting(struct consensus *c, struct link *link, struct slice *bytes)
{
    struct slice rest = *bytes;
    struct greeting greeting;
    enum parse_result result = greeting_parse(&rest, !c->options.no_extensions, &greeting);
    if (result == PARSE_SHORT)
        return READ_SHORT;

    if (result == PARSE_BAD || (link_is_relayed(link) && !greeting.observer)) {
        link_refuse(c, link, "it did not begin with FOLLOWERINFO or OBSERVERINFO");
    } else if (!quorum_config_admits(&c->quorum_config, greeting.id)) {
        link_refuse(c, link, "%" PRId64 " is not the id of another member", greeting.id);
    } else if (c->role != PEER_LEADING || transition_is_due(&c->term->next)) {
        link->deadline_ms = link->opened_ms + (c->role == PEER_LOOKING || c->role == PEER_LEADING
                                                   ? WAIT_WHILE_LOOKING_MS
                                                   : WAIT_WHILE_FOLLOWING_MS);
        return READ_LATER;
    } else if (greeting.membership_version > c->quorum_config.active->version) {
        link_refuse(c, link, "member %" PRId64 " has a newer membership than ours", greeting.id);
    } else if (c->term->phase > TERM_GATHERING && greeting.accepted_epoch > c->term->epoch &&
               membership_find(c->quorum_config.active, greeting.id) != NULL) {
        /* It could never follow us, however long we led. */
        c->highest_epoch_seen = GREATER(c->highest_epoch_seen, greeting.accepted_epoch);
        transition_look(&c->term->next, "member %" PRId64 " has promised a later epoch than ours",
                        greeting.id);
        return READ_LATER;
    } else {
        admit(c, link, &greeting);
    }
    *bytes = rest;
    return READ_TAKEN;
}

const struct link_handler learner_handshake_handler = {.read = read_greeting};
