/* replicate.c: brings a learner from its own history to ours, and keeps it there.
 *
 * Every learner gets the stream that ZooKeeper's are known to take: only committed history before
 * NEWLEADER, nothing between that and UPTODATE, and open proposals after.
 *
 * An observer on a relayed link gets no transaction from us. A COMMIT stands in their place, and
 * its master sends it those up to that zxid. */
#include "consensus/leader/term.h"

enum {
    IMAGE_BYTES_PER_NODE = 76 /* besides its path and data */
};

static void send_epoch(struct consensus *c, struct learner *l)
{
    struct buffer *out = &l->link->out;
    size_t begun = packet_begin(out, PACKET_LEADER_INFO, zxid_make(c->term->epoch, 0));
    put_i32(out, QUORUM_PROTOCOL_VERSION);
    if (l->paddock) {
        extension_put(out);
        put_slice(out, buffer_slice(&c->quorum_config.active_text));
        put_i64(out, c->term->inherited_epoch);
        put_i64(out, (int64_t)l->link->id);
        put_i32(out, (int32_t)c->election_timeout_ms);
        put_bool(out, !c->term->has_unlogged_resume);
    }
    packet_end(out, begun, SLICE_NULL);
    learner_enter(c, l, LEARNER_EPOCH_SENT);
}

static struct recipient recipient_of(const struct consensus *c, const struct learner *l)
{
    return (struct recipient){l->link, c->term->epoch, l->last_zxid, l->paddock};
}

/* A deposed leader lacks the newest commits, and a marked learner cannot tell. Its promise counts
 * only if every voter gave one, which confirms us as well. */
static bool may_sync(const struct consensus *c, const struct learner *l)
{
    return l->stage == LEARNER_EPOCH_ACKED && c->term->phase >= TERM_SYNCING &&
           (l->mark.kind == MARK_NONE || l->promised ||
            c->term->tickets_confirmed >= l->refill_ticket);
}

void feed_note_log_read(struct consensus *c)
{
    LIST_EACH (each, &c->term->learners) {
        if (learner_of(each)->log_lookup == LOG_READING)
            learner_of(each)->log_lookup = LOG_TRIED;
    }
}

bool feed_awaits_image(const struct consensus *c, const struct learner *l)
{
    struct recipient to = recipient_of(c, l);
    return may_sync(c, l) && !history_log_may_help(c, &to, l->log_lookup) &&
           history_needs_image(c, &to);
}

uint64_t feed_needed_position(const struct consensus *c, const struct learner *l)
{
    if (l->stage < LEARNER_SYNCING)
        return l->log_lookup == LOG_READING ? c->journal.base : UINT64_MAX;
    /* What it was sent may still be waiting in its memory. */
    bool by_acks = l->catching_up && l->stage == LEARNER_LIVE;
    return by_acks ? LESSER(l->told, l->acked) : l->told;
}

static void send_commit(struct consensus *c, struct learner *l)
{
    packet_put(&l->link->out, PACKET_COMMIT, journal_zxid(&c->journal, l->told), SLICE_NULL);
}

static void begin_sync(struct consensus *c, struct learner *l)
{
    struct recipient to = recipient_of(c, l);
    uint64_t history = GREATER(c->applied, c->term->inherited);
    if (history_log_may_help(c, &to, l->log_lookup)) {
        history_read_log(c, &to, &l->log_lookup);
        return;
    }
    if (history_needs_image(c, &to)) {
        if (c->applied < history)
            return;
        struct tree_totals totals = tree_totals(c->tree);
        l->image_bytes = (uint64_t)(totals.data_bytes + totals.nodes * IMAGE_BYTES_PER_NODE);
    }
    uint64_t shared = history_begin(c, &to, history);
    /* It may hold proposals of ours that are still open. It keeps them, they count as acknowledged
     * with NEWLEADER, and UPTODATE waits until they are committed. */
    l->sent = l->told = shared;
    l->sync_point = GREATER(shared, history);
    /* Nothing depends on an observer, so the writers do not wait for one. */
    l->catching_up = !l->observer;
    learner_enter(c, l, LEARNER_SYNCING);
}

/* It may hold any of our open proposals, and its master waits until they are committed. */
static void begin_relayed_sync(struct consensus *c, struct learner *l)
{
    l->sent = l->told = l->sync_point = c->journal.last;
    send_commit(c, l);
    learner_enter(c, l, LEARNER_SYNCING);
}

static void send_difference(struct consensus *c, struct learner *l)
{
    struct recipient to = recipient_of(c, l);
    bool is_done = history_send_difference(c, &to, &l->sent, l->sync_point);
    l->told = l->sent;
    if (!is_done)
        return;
    leader_passwords_offer(c, l);
    bool has_proposed =
        c->quorum_config.proposed != NULL && l->sync_point >= c->term->reconfig_position;
    history_send_new_leader(c, &to,
                            has_proposed ? c->quorum_config.proposed : c->quorum_config.active);
    learner_enter(c, l, LEARNER_NEW_LEADER_SENT);
}

static int64_t leader_after(const struct consensus *c, uint64_t position)
{
    bool last =
        c->term->closing == TERM_RECONFIGURED_AWAY && position == c->term->reconfig_position;
    return last ? c->term->successor_id : c->id;
}

static void send_commits(struct consensus *c, struct learner *l, uint64_t through)
{
    while (l->told < through) {
        const struct journal_entry *entry = journal_at(&c->journal, ++l->told);
        if (entry->type == OP_RECONFIG) {
            size_t begun = packet_begin(&l->link->out, PACKET_COMMIT_AND_ACTIVATE, entry->zxid);
            put_i64(&l->link->out, leader_after(c, l->told));
            packet_end(&l->link->out, begun, SLICE_NULL);
        } else if (!l->paddock || l->told == through) {
            packet_put(&l->link->out, PACKET_COMMIT, entry->zxid, SLICE_NULL);
        }
    }
}

static void inform(struct consensus *c, struct learner *l, uint64_t through, size_t room_bytes)
{
    while (l->told < through && link_has_room(l->link, room_bytes)) {
        if (link_is_relayed(l->link)) {
            l->told = through;
            send_commit(c, l);
        } else {
            l->told++;
            history_inform(c, l->link, l->told, leader_after(c, l->told));
        }
    }
    l->sent = l->told;
}

static void send_live(struct consensus *c, struct learner *l, size_t room_bytes)
{
    while (!l->observer && l->sent < c->journal.last && link_has_room(l->link, room_bytes)) {
        const struct journal_entry *entry = journal_at(&c->journal, ++l->sent);
        packet_put(&l->link->out, PACKET_PROPOSAL, entry->zxid, journal_txn(entry));
    }
    uint64_t committed = l->observer ? c->applied : LESSER(c->applied, l->sent);
    /* SYNC names nothing, so it must fall exactly between the commits that its request did. */
    for (;;) {
        uint64_t through = LESSER(committed, sync_next_barrier(&l->syncs));
        if (l->observer)
            inform(c, l, through, room_bytes);
        else
            send_commits(c, l, through);
        if (!sync_take(c, &l->syncs, l->told, c->applied > l->told))
            return;
        packet_put(&l->link->out, PACKET_SYNC, 0, SLICE_NULL);
    }
}

void ping_learner(struct consensus *c, struct learner *l)
{
    if (l->stage != LEARNER_LIVE)
        return;
    int64_t last_proposed = GREATER(journal_last_zxid(&c->journal), zxid_make(c->term->epoch, 0));
    packet_put(&l->link->out, PACKET_PING, last_proposed, SLICE_NULL);
    l->pings_sent++;
    put_i64(&l->ping_times.bytes, c->now_ms);
    if (l->probe_ping == 0)
        l->probe_ping = l->pings_sent;
}

static void send_up_to_date(struct consensus *c, struct learner *l)
{
    packet_put(&l->link->out, PACKET_UP_TO_DATE, -1, SLICE_NULL);
    if (link_is_relayed(l->link))
        send_commit(c, l);
    learner_enter(c, l, LEARNER_LIVE);
    l->link->heard_ms = l->ack_progress_ms = c->now_ms;
    /* It has had no clients so far, unless it held them. */
    if (l->extension < EXTENSION_HEARTBEATS)
        l->reported_ms = c->now_ms;
    heartbeats_send(c, l);
    log_info("Member %" PRId64 " (%s) is in sync", l->id, l->paddock ? "Paddock" : "ZooKeeper");
    if (c->term->tickets_probed > c->term->tickets_confirmed)
        ping_learner(c, l);
}

void replicate_to_learner(struct consensus *c, struct learner *l)
{
    enum term_phase phase = c->term->phase;
    if (l->stage == LEARNER_GREETED && phase >= TERM_PROMISING)
        send_epoch(c, l);
    if (may_sync(c, l) && link_is_relayed(l->link))
        begin_relayed_sync(c, l);
    else if (may_sync(c, l))
        begin_sync(c, l);
    if (l->stage == LEARNER_SYNCING)
        send_difference(c, l);
    /* However long its sync takes, it is its master's journal that keeps what it lacks. */
    if (link_is_relayed(l->link) && l->stage >= LEARNER_SYNCING && l->stage < LEARNER_LIVE)
        l->sent = l->told = GREATER(l->told, c->applied);
    if (l->stage == LEARNER_NEW_LEADER_ACKED && phase == TERM_BROADCASTING &&
        c->applied >= l->sync_point && leader_passwords_admit(c, l))
        send_up_to_date(c, l);
    if (l->stage == LEARNER_LIVE)
        send_live(c, l, link_room_bytes(c, l->link));
}

void replicate_to_the_end(struct consensus *c, struct learner *l)
{
    if (l->stage == LEARNER_LIVE &&
        journal_bytes_after(&c->journal, l->sent) < c->options.open_bytes)
        send_live(c, l, SIZE_MAX);
}
