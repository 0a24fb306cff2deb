/* proposals.c: one path for the leader's transactions, before and after UPTODATE. Between a SNAP
 * and its installation they go to the incoming state instead of ours. */
#include "consensus/learner/following.h"

static bool is_incoming(const struct consensus *c)
{
    return c->incoming.stage == INCOMING_LOADED;
}

/* One change is open at a time, so the sight of another proves the last one committed. */
static void note_reconfig(struct consensus *c, struct slice membership_text)
{
    struct membership **slot =
        is_incoming(c) ? &c->quorum_config.incoming : &c->quorum_config.proposed;
    struct membership *next = quorum_config_parse_newer(&c->quorum_config, membership_text);
    if (next == NULL || (*slot != NULL && (*slot)->version >= next->version)) {
        membership_free(next);
        return;
    }
    quorum_config_activate(&c->quorum_config, membership_copy(*slot));
    quorum_config_propose(&c->quorum_config, slot, next);
}

static bool follows_without_gap(int64_t last_zxid, int64_t zxid)
{
    return zxid_epoch(zxid) == zxid_epoch(last_zxid) ? zxid == last_zxid + 1
                                                     : zxid_counter(zxid) <= 1;
}

bool proposals_take(struct consensus *c, struct slice bytes)
{
    struct following *f = c->following;
    struct journal *j = is_incoming(c) ? &c->incoming.journal : &c->journal;
    struct txn txn;
    if (!txn_decode(bytes, &txn) || zxid_epoch(txn.header.zxid) > f->epoch)
        return false;
    int64_t zxid = txn.header.zxid;
    int64_t last_zxid = journal_last_zxid(j);
    if (zxid <= last_zxid) {
        /* The label of a ZooKeeper's SNAP may have passed what it had already queued for us. */
        if (is_incoming(c))
            return true;
        /* It may also refuse a request under the zxid before. That waits for an ACK of its own. */
        bool repeated_refusal = zxid == last_zxid && txn.header.type == OP_ERROR && !f->paddock;
        if (repeated_refusal && f->stage >= FOLLOWING_NEW_LEADER_ACKED && f->acked == j->last)
            packet_put(&f->link->out, PACKET_ACK, zxid, SLICE_NULL);
        return repeated_refusal;
    }
    if (!follows_without_gap(last_zxid, zxid)) {
        log_warn("The leader sent 0x%" PRIx64 " straight after 0x%" PRIx64, zxid, last_zxid);
        catchup_ask_for_refill(c, f->epoch, "the leader's transactions have a gap");
        return true;
    }

    journal_append(j, bytes);
    c->counters.proposals++;
    if (txn.header.type == OP_RECONFIG)
        note_reconfig(c, txn.op.data);
    return true;
}

/* The image may already show any of these, so they are replayed as over a fuzzy snapshot. */
static bool commit_incoming(struct consensus *c, uint64_t through)
{
    struct journal *j = &c->incoming.journal;
    for (uint64_t position = j->base + 1; position <= through; position++) {
        struct slice txn = journal_txn(journal_at(j, position));
        if (tree_apply(c->incoming.tree, txn, APPLY_FUZZY, NULL) == APPLY_MALFORMED)
            return false;
    }
    journal_forget(j, through, 0);
    return true;
}

/* A COMMIT covers all before it. ZooKeeper sends one for each, which comes to the same. */
bool proposals_commit(struct consensus *c, int64_t zxid)
{
    const struct journal *j = is_incoming(c) ? &c->incoming.journal : &c->journal;
    if (zxid <= journal_zxid(j, j->base))
        return true;
    uint64_t position = journal_find(j, zxid);
    if (journal_zxid(j, position) != zxid)
        return false;
    if (is_incoming(c))
        return commit_incoming(c, position);
    c->following->committed = GREATER(c->following->committed, position);
    return true;
}

void proposals_acknowledge(struct consensus *c)
{
    struct following *f = c->following;
    while (f->acked < c->disk.durable) {
        f->acked = f->paddock ? c->disk.durable : f->acked + 1;
        packet_put(&f->link->out, PACKET_ACK, journal_zxid(&c->journal, f->acked), SLICE_NULL);
    }
}
