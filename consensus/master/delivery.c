/* delivery.c: sends an observer its queue, with our transactions in place of each COMMIT. Only what
 * we have applied goes out, and the queue's order puts a SYNC exactly between the right two. */
#include "consensus/master/observers.h"

static int64_t applied_zxid(const struct consensus *c)
{
    return journal_zxid(&c->journal, c->applied);
}

/* The first COMMIT covers all that the leader had proposed when the observer said what it holds. */
static void begin_sync(struct consensus *c, struct observer *o)
{
    if (o->to.last_zxid > GREATER(applied_zxid(c), zxid_make(o->to.epoch, 0))) {
        observer_drop(c, o, "it claims transactions that were never proposed");
    } else if (history_log_may_help(c, &o->to, o->log_lookup)) {
        history_read_log(c, &o->to, &o->log_lookup);
    } else {
        o->sync_point = c->applied;
        o->sent = history_begin(c, &o->to, c->applied);
        observer_enter(c, o, OBSERVER_SYNCING);
    }
}

/* False if some of them have to wait. */
static bool send_through(struct consensus *c, struct observer *o, int64_t zxid)
{
    if (applied_zxid(c) < zxid)
        return false;
    if (o->stage == OBSERVER_EPOCH_ACKED)
        begin_sync(c, o);
    if (o->stage == OBSERVER_SYNCING)
        return history_send_difference(c, &o->to, &o->sent, o->sync_point);
    if (o->stage != OBSERVER_LIVE)
        return false;

    size_t room_bytes = link_room_bytes(c, o->to.link);
    while (journal_zxid(&c->journal, o->sent) < zxid) {
        if (!link_has_room(o->to.link, room_bytes))
            return false;
        /* Had a reconfig named another leader, we would have left this one as we applied it. */
        history_inform(c, o->to.link, ++o->sent, c->master->upstream->member_id);
    }
    return true;
}

/* False if it has to wait. */
static bool deliver(struct consensus *c, struct observer *o, const struct packet *packet,
                    struct slice whole)
{
    struct link *link = o->to.link;
    if (packet->type == PACKET_COMMIT)
        return send_through(c, o, packet->zxid);
    if (o->stage == OBSERVER_LIVE && !link_has_room(link, link_room_bytes(c, link)))
        return false;
    if (packet->type == PACKET_NEW_LEADER && o->stage == OBSERVER_SYNCING) {
        /* The history that we sent may be later than the leader's membership was. */
        history_send_new_leader(c, &o->to, c->quorum_config.active);
        observer_enter(c, o, OBSERVER_NEW_LEADER_SENT);
        return true;
    }
    if (packet->type == PACKET_UP_TO_DATE && o->stage == OBSERVER_NEW_LEADER_SENT) {
        log_info("Member %" PRId64 " observes through us", link->member_id);
        link->heard_ms = c->now_ms;
        observer_enter(c, o, OBSERVER_LIVE);
    }
    buffer_append(&link->out, whole);
    return true;
}

void delivery_advance(struct consensus *c, struct observer *o)
{
    while (fifo_size(&o->queue) > 0) {
        struct slice whole = fifo_front(&o->queue), rest = whole;
        struct packet packet;
        ASSERT(packet_parse(&rest, whole.size, &packet) == PARSE_DONE);
        whole.size -= rest.size;
        if (!deliver(c, o, &packet, whole))
            return;
        fifo_take(&o->queue, whole.size);
    }
    /* A leader that relays says how far to go, since it knows where the next SYNC will fall. */
    if (!c->master->relays && o->stage == OBSERVER_LIVE)
        send_through(c, o, applied_zxid(c));
}
