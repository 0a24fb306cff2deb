/* catchup.c: takes on a leader's epoch and history. The order on disk is what makes it safe:
 * acceptedEpoch before the promise, and the whole history before currentEpoch. */
#include "consensus/state.h"

static struct buffer *to_leader(struct consensus *c)
{
    return &c->following.link->out;
}

void catchup_greet(struct consensus *c)
{
    struct buffer *out = to_leader(c);
    size_t begun =
        packet_begin(out, c->role == PEER_OBSERVING ? PACKET_OBSERVER_INFO : PACKET_FOLLOWER_INFO,
                     zxid_make(c->accepted_epoch, 0));
    put_i64(out, c->id);
    put_i32(out, QUORUM_PROTOCOL_VERSION);
    put_i64(out, c->active->version);
    if (!c->options.no_extensions)
        extension_put(out);
    packet_end(out, begun, SLICE_NULL);
    following_enter(c, FOLLOWING_GREETED);
}

static bool take_epoch(struct consensus *c, const struct packet *packet)
{
    struct following *f = &c->following;
    struct reader r = reader_of(packet->data);
    f->epoch = zxid_epoch(packet->zxid);
    if (reader_i32(&r) < QUORUM_PROTOCOL_VERSION || f->epoch <= 0)
        return false;
    if (f->epoch < c->accepted_epoch) {
        become_looking(c, "we have promised epoch %" PRId64 ", and the leader's is %" PRId64,
                       c->accepted_epoch, f->epoch);
        return true;
    }
    f->epoch_is_new = f->epoch > c->accepted_epoch;
    f->paddock = extension_follows(&r) && !c->options.no_extensions;
    if (f->paddock)
        roster_activate(c, roster_parse_newer(c, reader_slice(&r)));
    following_enter(c, FOLLOWING_STORING_ACCEPTED);
    return true;
}

/* Saying that we have nothing is the only way to ask for a SNAP. It is safe towards a leader that
 * has already shown that it holds all of ours that may be committed. */
void catchup_ask_for_refill(struct consensus *c, int64_t epoch, const char *why)
{
    c->following.refill = (struct refill){true, c->election.vote.leader, epoch};
    become_looking(c, "%s, so we will ask for a snapshot", why);
}

static void promise(struct consensus *c)
{
    struct following *f = &c->following;
    f->from_nothing =
        c->blank || (f->refill.wanted && f->refill.leader_id == c->election.vote.leader &&
                     (f->refill.epoch == 0 || f->refill.epoch == f->epoch));
    int64_t last_zxid = f->from_nothing ? 0 : journal_last_zxid(&c->journal);
    size_t begun = packet_begin(to_leader(c), PACKET_ACK_EPOCH, c->blank ? -1 : last_zxid);
    put_i32(to_leader(c), f->epoch_is_new ? (int32_t)c->current_epoch : -1);
    packet_end(to_leader(c), begun, SLICE_NULL);
    following_enter(c, FOLLOWING_EPOCH_ACKED);
}

/* UPTODATE will vouch for all that we now have. */
static void begin_difference(struct consensus *c)
{
    c->following.committed = c->journal.last;
    following_enter(c, FOLLOWING_SYNCING);
}

static bool take_diff(struct consensus *c)
{
    if (c->following.from_nothing) {
        incoming_begin(c, 0);
        incoming_loaded(c, tree_create(c->settings->tree));
    }
    begin_difference(c);
    return true;
}

static bool take_trunc(struct consensus *c, int64_t zxid)
{
    const struct journal *j = &c->journal;
    if (c->following.from_nothing || zxid < 0 || zxid > journal_last_zxid(j))
        return false;
    if (zxid >= journal_zxid(j, j->base)) {
        int64_t kept = journal_zxid(j, journal_find(j, zxid));
        if (kept != zxid && zxid_counter(zxid) != 0) {
            catchup_ask_for_refill(c, 0, "the leader would cut our log where it has no record");
            return true;
        }
        zxid = kept;
    }
    if (zxid == journal_last_zxid(j))
        return take_diff(c);
    log_warn("Removing the uncommitted transactions after 0x%" PRIx64 ", up to 0x%" PRIx64, zxid,
             journal_last_zxid(j));
    disk_truncate(c, zxid);
    following_enter(c, FOLLOWING_TRUNCATING);
    return true;
}

static bool take_snap(struct consensus *c, int64_t zxid)
{
    if (zxid < 0 || zxid_epoch(zxid) > c->following.epoch)
        return false;
    log_info("Receiving a snapshot at 0x%" PRIx64, zxid);
    incoming_begin(c, zxid);
    following_enter(c, FOLLOWING_TAKING_IMAGE);
    return true;
}

enum parse_result catchup_take_image(struct consensus *c, struct slice *bytes, size_t most_bytes)
{
    struct following *f = &c->following;
    if (f->stage == FOLLOWING_TAKING_SIGNATURE) {
        enum parse_result result = signature_parse(bytes);
        if (result == PARSE_DONE) {
            c->incoming.stage = INCOMING_ENDED;
            following_enter(c, FOLLOWING_LOADING_IMAGE);
        }
        return result;
    }
    struct slice piece = *bytes;
    enum parse_result result = image_scan(&f->scanner, bytes, most_bytes);
    piece.size -= bytes->size;
    if (piece.size > 0)
        c->host.image_piece(c->host.context, piece);
    if (result == PARSE_DONE)
        following_enter(c, FOLLOWING_TAKING_SIGNATURE);
    return result;
}

static bool take_new_leader(struct consensus *c, const struct packet *packet)
{
    if (packet->zxid != zxid_make(c->following.epoch, 0))
        return false;
    c->following.leader_membership = roster_parse_newer(c, packet->data);
    following_enter(c, FOLLOWING_PERSISTING);
    return true;
}

bool catchup_take_packet(struct consensus *c, const struct packet *packet)
{
    switch (c->following.stage) {
    case FOLLOWING_GREETED:
        return packet->type == PACKET_LEADER_INFO && take_epoch(c, packet);
    case FOLLOWING_EPOCH_ACKED:
        return (packet->type == PACKET_DIFF && take_diff(c)) ||
               (packet->type == PACKET_TRUNC && take_trunc(c, packet->zxid)) ||
               (packet->type == PACKET_SNAP && take_snap(c, packet->zxid));
    case FOLLOWING_SYNCING:
        return packet->type == PACKET_NEW_LEADER && take_new_leader(c, packet);
    case FOLLOWING_NEW_LEADER_ACKED:
        if (packet->type == PACKET_UP_TO_DATE)
            following_enter(c, FOLLOWING_CATCHING_UP);
        return packet->type == PACKET_UP_TO_DATE;
    case FOLLOWING_LIVE:
        /* Later versions may add types. */
        return packet->type > PACKET_INFORM_AND_ACTIVATE;
    default:
        return false;
    }
}

static void acknowledge_new_leader(struct consensus *c)
{
    packet_put(to_leader(c), PACKET_ACK, zxid_make(c->following.epoch, 0), SLICE_NULL);
}

static void persist(struct consensus *c)
{
    struct following *f = &c->following;
    if (c->incoming.stage == INCOMING_LOADED) {
        f->committed = c->incoming.journal.base;
        disk_install_incoming(c);
    } else if (c->current_epoch != f->epoch) {
        disk_store_epoch(c, STORED_EPOCH_CURRENT, f->epoch);
    } else {
        f->refill.wanted = false;
        f->acked = f->committed;
        acknowledge_new_leader(c);
        following_enter(c, FOLLOWING_NEW_LEADER_ACKED);
    }
}

static void go_live(struct consensus *c)
{
    struct following *f = &c->following;
    int64_t applied_zxid = journal_zxid(&c->journal, c->applied);
    /* A ZooKeeper names the membership that it has last seen, which may still be an open proposal.
     */
    if (f->leader_membership != NULL &&
        f->leader_membership->version <= GREATER(applied_zxid, zxid_make(f->epoch, 0)))
        roster_activate(c, membership_copy(f->leader_membership));
    if (c->proposed != NULL && c->proposed->version <= applied_zxid)
        roster_activate(c, membership_copy(c->proposed));
    if (roster_observes(c) != (c->role == PEER_OBSERVING)) {
        become_settled(c, c->election.vote);
        return;
    }
    acknowledge_new_leader(c);
    following_enter(c, FOLLOWING_LIVE);
    replica_begin_broadcast(c, c->role == PEER_OBSERVING ? SERVING_OBSERVER : SERVING_FOLLOWER);
}

void catchup_advance(struct consensus *c)
{
    struct following *f = &c->following;
    if (f->stage == FOLLOWING_CATCHING_UP) {
        if (following_apply(c))
            go_live(c);
        return;
    }
    if (f->stage == FOLLOWING_LOADING_IMAGE) {
        if (c->incoming.stage == INCOMING_LOADED)
            following_enter(c, FOLLOWING_SYNCING);
        else if (c->incoming.stage == INCOMING_NONE)
            link_refuse(c, f->link, "its snapshot is damaged");
        return;
    }
    if (!disk_is_settled(c))
        return;

    if (f->stage == FOLLOWING_STORING_ACCEPTED && c->accepted_epoch < f->epoch)
        disk_store_epoch(c, STORED_EPOCH_ACCEPTED, f->epoch);
    else if (f->stage == FOLLOWING_STORING_ACCEPTED)
        promise(c);
    else if (f->stage == FOLLOWING_TRUNCATING && c->disk.truncation_failed)
        catchup_ask_for_refill(c, 0, "our files do not reach back to the leader's cut");
    else if (f->stage == FOLLOWING_TRUNCATING)
        begin_difference(c);
    else if (f->stage == FOLLOWING_PERSISTING)
        persist(c);
}
