/* catchup.c: takes on a leader's epoch and history. The order on disk is what makes it safe:
 * acceptedEpoch before the promise, the whole history before currentEpoch, and all three before a
 * mark is cleared. */
#include "consensus/election/election.h"
#include "consensus/learner/following.h"

#include "consensus/wire/greeting.h"
#include "core/tree/view.h"

static struct buffer *to_leader(struct consensus *c)
{
    return &c->following->link->out;
}

void catchup_greet(struct consensus *c)
{
    const struct greeting greeting = {
        .id = c->id,
        .observer = c->role == PEER_OBSERVING,
        .accepted_epoch = c->disk.accepted_epoch,
        .membership_version = c->quorum_config.active->version,
        .extension = c->options.no_extensions ? 0 : EXTENSION_VERSION,
        .mark = declared_mark(c),
        .leader_id = has_master(c->following) ? c->following->leader_id : -1,
    };
    greeting_put(to_leader(c), &greeting);
    following_enter(c, FOLLOWING_GREETED);
}

static void stay_out(struct consensus *c, const char *why)
{
    transition_look(&c->following->next, "keeping our files and staying out, since %s", why);
    c->following->next.lacking_epoch = c->following->epoch;
}

static bool take_heartbeat_terms(struct consensus *c, struct reader *r, int64_t inherited_epoch)
{
    struct following *f = c->following;
    f->token = (uint64_t)reader_i64(r);
    f->timeout_ms = reader_i32(r);
    bool has_logged_every_resume = reader_bool(r);
    if (r->failed || f->timeout_ms <= 0)
        return false;
    f->heartbeat_ms = f->redialled_ms = c->now_ms;
    c->last_leaders_timeout_ms = f->timeout_ms;
    if (election_link_to(c, f->leader_id) == NULL)
        election_redial(c, f->leader_id, c->now_ms);
    /* A term that we missed may have been a ZooKeeper's. */
    if (!has_logged_every_resume || inherited_epoch > c->disk.current_epoch)
        hold_abandon(c, "the history may not show which clients have moved to another member");
    return true;
}

static bool take_epoch(struct consensus *c, const struct packet *packet)
{
    struct following *f = c->following;
    struct reader r = reader_of(packet->data);
    f->epoch = zxid_epoch(packet->zxid);
    if (reader_i32(&r) < QUORUM_PROTOCOL_VERSION || f->epoch <= 0)
        return false;
    if (f->epoch < c->disk.accepted_epoch) {
        transition_look(&c->following->next,
                        "we have promised epoch %" PRId64 ", and the leader's is %" PRId64,
                        c->disk.accepted_epoch, f->epoch);
        return true;
    }
    if (has_master(f) && f->epoch < election_result(c).epoch) {
        transition_look(&f->next, "member %" PRId64 " still follows an earlier leader",
                        f->master_id);
        return true;
    }
    f->epoch_is_new = f->epoch > c->disk.accepted_epoch;
    f->extension = c->options.no_extensions ? 0 : extension_read(&r);
    f->paddock = f->extension > 0;
    struct slice membership_text = reader_slice(&r);
    if (f->extension >= EXTENSION_MARKS) {
        int64_t inherited_epoch = reader_i64(&r);
        if (r.failed)
            return false;
        if (inherited_epoch < history_epoch(c) && history_epoch(c) < f->epoch) {
            stay_out(c, "our history is from a later epoch than the leader's");
            return true;
        }
        if (has_heartbeats(f) && !take_heartbeat_terms(c, &r, inherited_epoch))
            return false;
    }
    if (!has_heartbeats(f))
        hold_abandon(c, "we now follow a ZooKeeper or an older Paddock");
    if (f->paddock)
        quorum_config_activate(&c->quorum_config,
                               quorum_config_parse_newer(&c->quorum_config, membership_text));
    following_enter(c, FOLLOWING_STORING_ACCEPTED);
    return true;
}

/* Saying that we have nothing is the only way to ask for a SNAP. It is safe towards a leader that
 * has already shown that it holds all of ours that may be committed. */
void catchup_ask_for_refill(struct consensus *c, int64_t epoch, const char *why)
{
    c->following->refill = (struct refill){true, c->following->leader_id, epoch};
    transition_look(&c->following->next, "%s, so we will ask for a snapshot", why);
}

static void promise(struct consensus *c)
{
    struct following *f = c->following;
    f->from_nothing =
        is_marked(c) || (f->refill.wanted && f->refill.leader_id == c->following->leader_id &&
                         (f->refill.epoch == 0 || f->refill.epoch == f->epoch));
    int64_t last_zxid = f->from_nothing ? 0 : journal_last_zxid(&c->journal);
    /* No leader counts a promise at zxid -1, unless it knows of marks and judges for itself. */
    bool counts = !is_marked(c) || (election_yielded(c) && f->extension < EXTENSION_MARKS);
    size_t begun = packet_begin(to_leader(c), PACKET_ACK_EPOCH, counts ? last_zxid : -1);
    put_i32(to_leader(c), f->epoch_is_new ? (int32_t)c->disk.current_epoch : -1);
    if (f->extension >= EXTENSION_PASSWORDS)
        passwords_put_own(c, to_leader(c));
    packet_end(to_leader(c), begun, SLICE_NULL);
    following_enter(c, FOLLOWING_EPOCH_ACKED);
}

/* UPTODATE will vouch for all that we now have. */
static void begin_difference(struct consensus *c)
{
    c->following->committed = c->journal.last;
    following_enter(c, FOLLOWING_SYNCING);
}

static bool take_diff(struct consensus *c)
{
    if (c->following->from_nothing) {
        incoming_begin(c, 0);
        incoming_loaded(c, tree_create(c->settings->tree));
    }
    begin_difference(c);
    return true;
}

static bool take_trunc(struct consensus *c, int64_t zxid)
{
    const struct journal *j = &c->journal;
    if (c->following->from_nothing || zxid < 0 || zxid > journal_last_zxid(j))
        return false;
    /* No transaction of the present epoch is a stray one. */
    if (has_master(c->following) && history_epoch(c) == c->following->epoch &&
        zxid < journal_last_zxid(j)) {
        transition_look(&c->following->next, "member %" PRId64 " is behind us",
                        c->following->master_id);
        return true;
    }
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
    if (history_is_standalone(c)) {
        stay_out(c, "the leader lacks writes that we acknowledged as a standalone server");
        return true;
    }
    log_warn("Removing the uncommitted transactions after 0x%" PRIx64 ", up to 0x%" PRIx64, zxid,
             journal_last_zxid(j));
    persist_truncate(c, zxid);
    following_enter(c, FOLLOWING_TRUNCATING);
    return true;
}

static bool take_snap(struct consensus *c, int64_t zxid)
{
    if (zxid < 0 || zxid_epoch(zxid) > c->following->epoch)
        return false;
    log_info("Receiving a snapshot at 0x%" PRIx64, zxid);
    incoming_begin(c, zxid);
    following_enter(c, FOLLOWING_TAKING_IMAGE);
    return true;
}

enum parse_result catchup_take_image(struct consensus *c, struct slice *bytes, size_t most_bytes)
{
    struct following *f = c->following;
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
    if (packet->zxid != zxid_make(c->following->epoch, 0))
        return false;
    c->following->leader_membership = quorum_config_parse_newer(&c->quorum_config, packet->data);
    following_enter(c, FOLLOWING_PERSISTING);
    return true;
}

bool catchup_take_packet(struct consensus *c, const struct packet *packet)
{
    switch (c->following->stage) {
    case FOLLOWING_GREETED:
        return packet->type == PACKET_LEADER_INFO && take_epoch(c, packet);
    case FOLLOWING_EPOCH_ACKED:
        if (packet->type == PACKET_PROMISE_CHECK) {
            packet_put(to_leader(c), PACKET_PROMISE_CHECK, packet->zxid, SLICE_NULL);
            return true;
        }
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
    packet_put(to_leader(c), PACKET_ACK, zxid_make(c->following->epoch, 0), SLICE_NULL);
}

static int64_t last_change_at_the_top(const struct tree *tree)
{
    uint64_t view = tree_view(tree);
    const struct node *root = view_find(tree, view, slice_text("/"));
    return view_stat(root, view_version(root, view)).pzxid;
}

/* Any ensemble's epoch is above a standalone server's, so only the tree can show the difference. */
static bool incoming_lacks_standalone_writes(const struct consensus *c)
{
    return history_is_standalone(c) &&
           last_change_at_the_top(c->incoming.tree) < last_change_at_the_top(c->tree);
}

/* A tree does not show whose history it came from, but the members of one ensemble share a secret.
 */
static bool may_hold_the_only_copy(const struct consensus *c)
{
    if (is_marked(c) || journal_last_zxid(&c->journal) == 0)
        return false;
    const struct password_policy *ours = &c->passwords.latest;
    const struct password_policy *theirs = &c->following->passwords.offered;
    return c->stayed_out || history_is_standalone(c) || !ours->has_secret || !theirs->has_secret ||
           memcmp(ours->secret, theirs->secret, sizeof ours->secret) != 0;
}

static void persist(struct consensus *c)
{
    struct following *f = c->following;
    if (c->incoming.stage == INCOMING_LOADED && incoming_lacks_standalone_writes(c)) {
        stay_out(c, "the leader's tree lacks writes that we acknowledged as a standalone server");
    } else if (c->incoming.stage == INCOMING_LOADED) {
        f->committed = c->incoming.journal.base;
        persist_install_incoming(c, may_hold_the_only_copy(c));
    } else if (!f->passwords.adopted) {
        passwords_adopt(c);
    } else if (c->disk.current_epoch != f->epoch) {
        disk_store_epoch(&c->disk, STORED_EPOCH_CURRENT, f->epoch);
    } else if (is_marked(c)) {
        log_info("Refilled by member %" PRId64 ": this member votes again",
                 c->following->leader_id);
        c->counters.refills++;
        disk_clear_mark(&c->disk);
    } else {
        f->refill.wanted = false;
        f->acked = f->committed;
        acknowledge_new_leader(c);
        following_enter(c, FOLLOWING_NEW_LEADER_ACKED);
    }
}

static void go_live(struct consensus *c)
{
    struct following *f = c->following;
    int64_t applied_zxid = journal_zxid(&c->journal, c->applied);
    /* A ZooKeeper names the membership that it has last seen, which may still be an open proposal.
     */
    if (f->leader_membership != NULL &&
        f->leader_membership->version <= GREATER(applied_zxid, zxid_make(f->epoch, 0)))
        quorum_config_activate(&c->quorum_config, membership_copy(f->leader_membership));
    if (c->quorum_config.proposed != NULL && c->quorum_config.proposed->version <= applied_zxid)
        quorum_config_activate(&c->quorum_config, membership_copy(c->quorum_config.proposed));
    c->quorum_config.is_promoted = false;
    if (quorum_config_observes(&c->quorum_config) != (c->role == PEER_OBSERVING)) {
        transition_settle(&c->following->next, election_result(c));
        return;
    }
    acknowledge_new_leader(c);
    following_enter(c, FOLLOWING_LIVE);
    passwords_go_live(c);
    masters_settle(c);
    replica_begin_broadcast(c);
    if (c->role == PEER_FOLLOWING && c->settings->quorum.observer_master_port != 0)
        master_begin(c, f->link, has_heartbeats(f));
    if (has_heartbeats(f)) {
        lease_fence(c);
    } else {
        f->touches_sent_ms = c->now_ms;
        replica_begin_serving(c, serving_mode_of(c), forward_submit);
        replica_lease(c, INT64_MAX);
    }
}

void catchup_advance(struct consensus *c)
{
    struct following *f = c->following;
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
    if (!persist_is_settled(c))
        return;

    if (f->stage == FOLLOWING_STORING_ACCEPTED && c->disk.accepted_epoch < f->epoch)
        disk_store_epoch(&c->disk, STORED_EPOCH_ACCEPTED, f->epoch);
    else if (f->stage == FOLLOWING_STORING_ACCEPTED)
        promise(c);
    else if (f->stage == FOLLOWING_TRUNCATING && c->disk.truncation_failed)
        catchup_ask_for_refill(c, 0, "our files do not reach back to the leader's cut");
    else if (f->stage == FOLLOWING_TRUNCATING)
        begin_difference(c);
    else if (f->stage == FOLLOWING_PERSISTING)
        persist(c);
}
