/* replicate.c: brings a learner from its own history to ours, and keeps it there.
 *
 * Every learner gets the stream that ZooKeeper's are known to take: only committed history before
 * NEWLEADER, nothing between that and UPTODATE, and open proposals after. */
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

enum relation {
    SHARES_OUR_HISTORY,
    HAS_A_STRAY_TAIL,
    UNKNOWN_HISTORY,
};

/* `*shared` is the last position that the learner has, unless its history is unknown. */
static enum relation relate(const struct consensus *c, int64_t last_zxid, uint64_t *shared)
{
    const struct journal *j = &c->journal;
    if (last_zxid < journal_zxid(j, j->base))
        return UNKNOWN_HISTORY;
    *shared = journal_find(j, last_zxid);
    if (journal_zxid(j, *shared) == last_zxid)
        return SHARES_OUR_HISTORY;
    /* A transaction proves that its epoch was established, and so that we share all before it. */
    if (zxid_counter(last_zxid) != 0)
        return HAS_A_STRAY_TAIL;
    /* The start of an epoch is only a label, which proves nothing unless we went that way too. */
    int64_t next_epoch =
        *shared < j->last ? zxid_epoch(journal_zxid(j, *shared + 1)) : c->term->epoch;
    return next_epoch == zxid_epoch(last_zxid) ? SHARES_OUR_HISTORY : UNKNOWN_HISTORY;
}

/* ZooKeeper can only cut at a record of its log, and we cannot know which those are. */
static bool needs_image(const struct consensus *c, const struct learner *l)
{
    uint64_t shared;
    enum relation relation = relate(c, l->last_zxid, &shared);
    return relation == UNKNOWN_HISTORY || (relation == HAS_A_STRAY_TAIL && !l->paddock);
}

/* A deposed leader lacks the newest commits, and a marked learner cannot tell. Its promise counts
 * only if every voter gave one, which confirms us as well. */
static bool may_sync(const struct consensus *c, const struct learner *l)
{
    return l->stage == LEARNER_EPOCH_ACKED && c->term->phase >= TERM_SYNCING &&
           (l->mark.kind == MARK_NONE || l->promised ||
            c->term->tickets_confirmed >= l->refill_ticket);
}

/* A base that is only the start of an epoch came with a snapshot, and has no log before it. */
static bool log_may_help(const struct consensus *c, const struct learner *l)
{
    int64_t base_zxid = journal_zxid(&c->journal, c->journal.base);
    return l->log_lookup != LOG_TRIED && l->last_zxid > 0 && l->last_zxid < base_zxid &&
           zxid_counter(base_zxid) != 0;
}

/* Past the size of the tree a snapshot is cheaper, and the learner holds a DIFF in memory. */
static void read_log(struct consensus *c, struct learner *l)
{
    if (c->disk.reading_log)
        return;
    size_t tree_bytes = (size_t)tree_totals(c->tree).data_bytes;
    size_t most_bytes = c->options.backlog_bytes;
    c->disk.reading_log = true;
    l->log_lookup = LOG_READING;
    c->host.read_log(c->host.context, l->last_zxid, journal_zxid(&c->journal, c->journal.base),
                     LESSER(GREATER(tree_bytes, most_bytes / 4), most_bytes / 2));
}

void feed_take_log(struct consensus *c, int64_t base_zxid, struct buffer *txns)
{
    c->counters.log_reads += journal_prepend(&c->journal, base_zxid, txns);
    LIST_EACH (each, &c->term->learners) {
        if (learner_of(each)->log_lookup == LOG_READING)
            learner_of(each)->log_lookup = LOG_TRIED;
    }
}

bool feed_awaits_image(const struct consensus *c, const struct learner *l)
{
    return may_sync(c, l) && !log_may_help(c, l) && needs_image(c, l);
}

uint64_t feed_needed_position(const struct consensus *c, const struct learner *l)
{
    if (l->stage < LEARNER_SYNCING)
        return l->log_lookup == LOG_READING ? c->journal.base : UINT64_MAX;
    /* What it was sent may still be waiting in its memory. */
    bool by_acks = l->catching_up && l->stage == LEARNER_LIVE;
    return by_acks ? LESSER(l->told, l->acked) : l->told;
}

static uint64_t send_image(struct consensus *c, struct learner *l)
{
    /* ZooKeeper keeps its old log, and would replay any of it that lies above the label. */
    int64_t label = journal_zxid(&c->journal, c->applied);
    if (!l->paddock && label <= l->last_zxid)
        label = zxid_make(c->term->epoch, 0);
    log_info("Sending member %" PRId64 " a snapshot at 0x%" PRIx64 "; it was at 0x%" PRIx64, l->id,
             label, l->last_zxid);
    packet_put(&l->link->out, PACKET_SNAP, label, SLICE_NULL);
    link_flush(c, l->link);
    c->host.send_image(c->host.context, l->link->id, tree_pin(c->tree));
    put_text(&l->link->out, SNAP_SIGNATURE);
    c->counters.snaps_sent++;
    struct tree_totals totals = tree_totals(c->tree);
    l->image_bytes = (uint64_t)(totals.data_bytes + totals.nodes * IMAGE_BYTES_PER_NODE);
    return c->applied;
}

static void begin_sync(struct consensus *c, struct learner *l)
{
    uint64_t history = GREATER(c->applied, c->term->inherited);
    uint64_t shared = 0;
    if (needs_image(c, l)) {
        if (c->applied < history)
            return;
        shared = send_image(c, l);
    } else if (relate(c, l->last_zxid, &shared) == HAS_A_STRAY_TAIL) {
        packet_put(&l->link->out, PACKET_TRUNC, journal_zxid(&c->journal, shared), SLICE_NULL);
        c->counters.truncs_sent++;
    } else {
        packet_put(&l->link->out, PACKET_DIFF, journal_zxid(&c->journal, history), SLICE_NULL);
        c->counters.diffs_sent++;
    }
    /* It may hold proposals of ours that are still open. It keeps them, they count as acknowledged
     * with NEWLEADER, and UPTODATE waits until they are committed. */
    l->sent = l->told = shared;
    l->sync_point = GREATER(shared, history);
    /* Nothing depends on an observer, so the writers do not wait for one. */
    l->catching_up = !l->observer;
    learner_enter(c, l, LEARNER_SYNCING);
}

static void send_new_leader(struct consensus *c, struct learner *l)
{
    leader_passwords_offer(c, l);
    bool has_proposed =
        c->quorum_config.proposed != NULL && l->sync_point >= c->term->reconfig_position;
    struct membership *m =
        membership_copy(has_proposed ? c->quorum_config.proposed : c->quorum_config.active);
    if (m->version == 0 && c->settings->quorum.reconfig_enabled)
        m->version = zxid_make(c->term->epoch, 0);
    size_t begun = packet_begin(&l->link->out, PACKET_NEW_LEADER, zxid_make(c->term->epoch, 0));
    membership_format(m, &l->link->out);
    packet_end(&l->link->out, begun, SLICE_NULL);
    membership_free(m);
    learner_enter(c, l, LEARNER_NEW_LEADER_SENT);
}

static bool has_room(struct learner *l, size_t room_bytes)
{
    l->link->held_back = l->link->out.size >= room_bytes;
    return !l->link->held_back;
}

static void send_difference(struct consensus *c, struct learner *l, size_t room_bytes)
{
    while (l->sent < l->sync_point) {
        if (!has_room(l, room_bytes))
            return;
        const struct journal_entry *entry = journal_at(&c->journal, ++l->sent);
        packet_put(&l->link->out, PACKET_PROPOSAL, entry->zxid, journal_txn(entry));
        if (!l->paddock || l->sent == l->sync_point)
            packet_put(&l->link->out, PACKET_COMMIT, entry->zxid, SLICE_NULL);
        l->told = l->sent;
    }
    send_new_leader(c, l);
}

static void put_activation(struct consensus *c, struct learner *l, uint64_t position)
{
    const struct journal_entry *entry = journal_at(&c->journal, position);
    bool last =
        c->term->closing == TERM_RECONFIGURED_AWAY && position == c->term->reconfig_position;
    struct buffer *out = &l->link->out;
    size_t begun = packet_begin(
        out, l->observer ? PACKET_INFORM_AND_ACTIVATE : PACKET_COMMIT_AND_ACTIVATE, entry->zxid);
    put_i64(out, last ? c->term->successor_id : c->id);
    if (l->observer)
        buffer_append(out, journal_txn(entry));
    packet_end(out, begun, SLICE_NULL);
}

static void send_commits(struct consensus *c, struct learner *l, uint64_t through,
                         size_t room_bytes)
{
    while (l->told < through && (!l->observer || has_room(l, room_bytes))) {
        const struct journal_entry *entry = journal_at(&c->journal, ++l->told);
        if (entry->type == OP_RECONFIG)
            put_activation(c, l, l->told);
        else if (l->observer)
            packet_put(&l->link->out, PACKET_INFORM, entry->zxid, journal_txn(entry));
        else if (!l->paddock || l->told == through)
            packet_put(&l->link->out, PACKET_COMMIT, entry->zxid, SLICE_NULL);
    }
    if (l->observer)
        l->sent = l->told;
}

static void send_live(struct consensus *c, struct learner *l, size_t room_bytes)
{
    while (!l->observer && l->sent < c->journal.last && has_room(l, room_bytes)) {
        const struct journal_entry *entry = journal_at(&c->journal, ++l->sent);
        packet_put(&l->link->out, PACKET_PROPOSAL, entry->zxid, journal_txn(entry));
    }
    uint64_t committed = l->observer ? c->applied : LESSER(c->applied, l->sent);
    /* SYNC names nothing, so it must fall exactly between the commits that its request did. */
    for (;;) {
        send_commits(c, l, LESSER(committed, sync_next_barrier(&l->syncs)), room_bytes);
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
    if (may_sync(c, l) && log_may_help(c, l))
        read_log(c, l);
    else if (may_sync(c, l))
        begin_sync(c, l);
    if (l->stage == LEARNER_SYNCING)
        send_difference(c, l, link_room_bytes(c, l->link));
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
