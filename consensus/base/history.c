#include "consensus/base/history.h"

enum {
    /* A learner is silent while it stores what it was sent. It is given time for a slow disk. */
    SLOWEST_STORE_BYTES_PER_MS = 4 << 10,
};

enum relation {
    SHARES_OUR_HISTORY,
    HAS_A_STRAY_TAIL,
    UNKNOWN_HISTORY,
};

/* `*shared` is the last position that the learner has, unless its history is unknown. */
static enum relation relate(const struct consensus *c, const struct recipient *to, uint64_t *shared)
{
    const struct journal *j = &c->journal;
    if (to->last_zxid < journal_zxid(j, j->base))
        return UNKNOWN_HISTORY;
    *shared = journal_find(j, to->last_zxid);
    if (journal_zxid(j, *shared) == to->last_zxid)
        return SHARES_OUR_HISTORY;
    /* A transaction proves that its epoch was established, and so that we share all before it. */
    if (zxid_counter(to->last_zxid) != 0)
        return HAS_A_STRAY_TAIL;
    /* The start of an epoch is only a label, which proves nothing unless we went that way too. */
    int64_t next_epoch = *shared < j->last ? zxid_epoch(journal_zxid(j, *shared + 1)) : to->epoch;
    return next_epoch == zxid_epoch(to->last_zxid) ? SHARES_OUR_HISTORY : UNKNOWN_HISTORY;
}

/* ZooKeeper can only cut at a record of its log, and we cannot know which those are. */
bool history_needs_image(const struct consensus *c, const struct recipient *to)
{
    uint64_t shared;
    enum relation relation = relate(c, to, &shared);
    return relation == UNKNOWN_HISTORY || (relation == HAS_A_STRAY_TAIL && !to->paddock);
}

/* A base that is only the start of an epoch came with a snapshot, and has no log before it. */
bool history_log_may_help(const struct consensus *c, const struct recipient *to,
                          enum log_lookup lookup)
{
    int64_t base_zxid = journal_zxid(&c->journal, c->journal.base);
    return lookup != LOG_TRIED && to->last_zxid > 0 && to->last_zxid < base_zxid &&
           zxid_counter(base_zxid) != 0;
}

/* Past the size of the tree a snapshot is cheaper, and the learner holds a DIFF in memory. */
void history_read_log(struct consensus *c, const struct recipient *to, enum log_lookup *lookup)
{
    if (c->disk.reading_log)
        return;
    size_t tree_bytes = (size_t)tree_totals(c->tree).data_bytes;
    size_t most_bytes = c->options.backlog_bytes;
    c->disk.reading_log = true;
    *lookup = LOG_READING;
    c->host.read_log(c->host.context, to->last_zxid, journal_zxid(&c->journal, c->journal.base),
                     LESSER(GREATER(tree_bytes, most_bytes / 4), most_bytes / 2));
}

static void send_image(struct consensus *c, const struct recipient *to)
{
    /* ZooKeeper keeps its old log, and would replay any of it that lies above the label. */
    int64_t label = journal_zxid(&c->journal, c->applied);
    if (!to->paddock && label <= to->last_zxid)
        label = zxid_make(to->epoch, 0);
    log_info("Sending member %" PRId64 " a snapshot at 0x%" PRIx64 "; it was at 0x%" PRIx64,
             to->link->member_id, label, to->last_zxid);
    packet_put(&to->link->out, PACKET_SNAP, label, SLICE_NULL);
    link_flush(c, to->link);
    c->host.send_image(c->host.context, to->link->id, tree_pin(c->tree));
    put_text(&to->link->out, SNAP_SIGNATURE);
    c->counters.snaps_sent++;
}

uint64_t history_begin(struct consensus *c, const struct recipient *to, uint64_t committed)
{
    uint64_t shared = 0;
    if (history_needs_image(c, to)) {
        ASSERT(c->applied == committed);
        send_image(c, to);
        return c->applied;
    }
    if (relate(c, to, &shared) == HAS_A_STRAY_TAIL) {
        packet_put(&to->link->out, PACKET_TRUNC, journal_zxid(&c->journal, shared), SLICE_NULL);
        c->counters.truncs_sent++;
    } else {
        packet_put(&to->link->out, PACKET_DIFF, journal_zxid(&c->journal, committed), SLICE_NULL);
        c->counters.diffs_sent++;
    }
    return shared;
}

bool history_send_difference(struct consensus *c, const struct recipient *to, uint64_t *sent,
                             uint64_t through)
{
    size_t room_bytes = link_room_bytes(c, to->link);
    while (*sent < through) {
        if (!link_has_room(to->link, room_bytes))
            return false;
        const struct journal_entry *entry = journal_at(&c->journal, ++*sent);
        packet_put(&to->link->out, PACKET_PROPOSAL, entry->zxid, journal_txn(entry));
        if (!to->paddock || *sent == through)
            packet_put(&to->link->out, PACKET_COMMIT, entry->zxid, SLICE_NULL);
    }
    return true;
}

void history_send_new_leader(struct consensus *c, const struct recipient *to,
                             const struct membership *membership)
{
    struct membership *m = membership_copy(membership);
    if (m->version == 0 && c->settings->quorum.reconfig_enabled)
        m->version = zxid_make(to->epoch, 0);
    size_t begun = packet_begin(&to->link->out, PACKET_NEW_LEADER, zxid_make(to->epoch, 0));
    membership_format(m, &to->link->out);
    packet_end(&to->link->out, begun, SLICE_NULL);
    membership_free(m);
}

void history_inform(const struct consensus *c, struct link *link, uint64_t position,
                    int64_t leader_id)
{
    const struct journal_entry *entry = journal_at(&c->journal, position);
    if (LIKELY(entry->type != OP_RECONFIG)) {
        packet_put(&link->out, PACKET_INFORM, entry->zxid, journal_txn(entry));
        return;
    }
    size_t begun = packet_begin(&link->out, PACKET_INFORM_AND_ACTIVATE, entry->zxid);
    put_i64(&link->out, leader_id);
    buffer_append(&link->out, journal_txn(entry));
    packet_end(&link->out, begun, SLICE_NULL);
}

/* A transfer may take any time, so long as it moves. */
int64_t history_deadline_ms(struct consensus *c, struct link *link, struct send_progress *progress,
                            int64_t step_ms, bool sent_new_leader)
{
    uint64_t sent_bytes = c->host.sent_bytes(c->host.context, link->id);
    if (sent_bytes != progress->bytes)
        *progress = (struct send_progress){sent_bytes, c->now_ms};
    bool is_storing = sent_new_leader && link->out.size == 0 &&
                      c->host.unsent_bytes(c->host.context, link->id) == 0;
    int64_t storing_ms = is_storing ? (int64_t)(sent_bytes / SLOWEST_STORE_BYTES_PER_MS) : 0;
    return GREATER(step_ms, progress->at_ms) + c->init_timeout_ms + storing_ms;
}

bool history_is_too_far_behind(const struct consensus *c, uint64_t position)
{
    return position < c->applied && journal_bytes_after(&c->journal, position) -
                                            journal_bytes_after(&c->journal, c->applied) >
                                        c->options.backlog_bytes;
}
