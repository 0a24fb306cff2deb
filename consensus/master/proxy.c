/* proxy.c: under a leader that takes no RELAY, we answer an observer as a ZooKeeper would, and
 * forward its requests as our own. The leader answers syncs in order, and verdicts likewise. */
#include "consensus/master/observers.h"

#include "consensus/wire/request.h"

enum {
    OWN_CHANNEL = 0,
    MOST_AWAITED = 1 << 20,
};

static uint64_t owner_of_channel(int64_t channel)
{
    return (uint64_t)channel + 1;
}

void proxy_greet(struct observer *o)
{
    struct buffer *out = &o->to.link->out;
    size_t begun = packet_begin(out, PACKET_LEADER_INFO, zxid_make(o->to.epoch, 0));
    put_i32(out, QUORUM_PROTOCOL_VERSION);
    packet_end(out, begun, SLICE_NULL);
}

/* The leader takes us and our observers for one member, so it cannot tell a move between them. */
static void note_resume(struct master *m, int64_t session, int64_t channel)
{
    session_tracker_add(m->owners, session, 0, owner_of_channel(channel), 0);
    put_i64(&m->verdicts.bytes, channel);
}

void master_note_own(struct consensus *c, const struct submission *own)
{
    struct master *m = c->master;
    if (m->relays)
        return;
    if (own->kind == SUBMIT_RESUME)
        note_resume(m, own->request.session, OWN_CHANNEL);
    put_i64(&m->syncs.bytes, OWN_CHANNEL);
}

void master_note_closed_session(struct consensus *c, struct slice txn)
{
    struct txn_header header;
    ASSERT(txn_decode_header(txn, &header));
    session_tracker_remove(c->master->owners, header.session);
}

static bool take_revalidate(struct consensus *c, struct observer *o, const struct packet *packet)
{
    struct reader r = reader_of(packet->data);
    struct session_touch touch = touch_read(&r);
    if (r.failed)
        return false;
    note_resume(c->master, touch.session, o->channel);
    c->host.session_moved(c->host.context, touch.session);
    revalidate_put(&c->master->upstream->out, touch);
    return true;
}

static void forward_sync(struct master *m, const struct observer *o, int64_t session, int32_t cxid)
{
    sync_put(&m->upstream->out, session, cxid);
    put_i64(&m->syncs.bytes, o->channel);
}

static bool take_request(struct consensus *c, struct observer *o, const struct packet *packet)
{
    static const uint8_t root_at_any_version[] = {0, 0, 0, 1, '/', 0xff, 0xff, 0xff, 0xff};
    struct master *m = c->master;
    struct write_request request;
    if (!request_parse(packet, &request))
        return false;
    if (request.opcode == OP_SYNC) {
        forward_sync(m, o, request.session, request.cxid);
        return true;
    }
    bool has_moved = request.opcode != OP_CREATE_SESSION && request.opcode != OP_CLOSE_SESSION &&
                     session_tracker_check(m->owners, request.session,
                                           owner_of_channel(o->channel)) == ZK_SESSION_MOVED;
    if (has_moved) {
        /* The observer waits for a transaction, so we ask for what every leader refuses. */
        request.opcode = OP_DELETE;
        request.body = slice_of(root_at_any_version, sizeof root_at_any_version);
    }
    request_put(&m->upstream->out, &request, request.cxid);
    return true;
}

static bool take_touches(struct consensus *c, struct slice data)
{
    for (struct reader r = reader_of(data); r.left_bytes > 0;) {
        struct session_touch touch = touch_read(&r);
        if (r.failed)
            return false;
        touches_add(&c->touches, touch);
    }
    return true;
}

bool proxy_take_packet(struct consensus *c, struct observer *o, const struct packet *packet)
{
    struct master *m = c->master;
    if (fifo_size(&m->syncs) + fifo_size(&m->verdicts) >= MOST_AWAITED * sizeof(int64_t)) {
        observer_drop(c, o, "our observers forward more than the leader answers");
        return true;
    }
    if (packet->type == PACKET_ACK_EPOCH) {
        /* It may come from a master that is ahead of us, or have forgotten what it had. */
        forward_sync(m, o, 0, 0);
        return true;
    }
    if (packet->type == PACKET_ACK) {
        if (o->stage == OBSERVER_NEW_LEADER_SENT && packet->zxid == zxid_make(o->to.epoch, 0)) {
            packet_put(&o->queue.bytes, PACKET_UP_TO_DATE, -1, SLICE_NULL);
            delivery_advance(c, o);
        }
        return o->stage >= OBSERVER_SYNCING;
    }
    if (o->stage != OBSERVER_LIVE)
        return false;
    switch (packet->type) {
    case PACKET_REQUEST:
        return take_request(c, o, packet);
    case PACKET_PING:
        return take_touches(c, packet->data);
    case PACKET_REVALIDATE:
        return take_revalidate(c, o, packet);
    default:
        return false;
    }
}

bool master_take_answer(struct consensus *c, const struct packet *packet)
{
    struct master *m = c->master;
    struct fifo *awaited = packet->type == PACKET_SYNC ? &m->syncs : &m->verdicts;
    if (fifo_size(awaited) == 0)
        return false;
    int64_t channel = load_i64(fifo_front(awaited).data);
    fifo_take(awaited, sizeof channel);
    if (packet->type == PACKET_REVALIDATE) {
        struct reader r = reader_of(packet->data);
        int64_t session = reader_i64(&r);
        if (!reader_bool(&r))
            session_tracker_remove(m->owners, session);
    }

    struct observer *o = master_find(c, channel);
    if (o == NULL)
        return channel != OWN_CHANNEL;
    struct buffer *queue = &o->queue.bytes;
    if (packet->type == PACKET_SYNC)
        packet_put(queue, PACKET_COMMIT, journal_zxid(&c->journal, c->applied), SLICE_NULL);
    if (o->stage == OBSERVER_EPOCH_ACKED)
        packet_put(queue, PACKET_NEW_LEADER, -1, SLICE_NULL);
    else
        packet_put(queue, packet->type, packet->zxid, packet->data);
    return true;
}

void proxy_ping_when_due(struct consensus *c)
{
    struct master *m = c->master;
    if (list_is_empty(&m->observers) || !is_due(c, m->ping_ms))
        return;
    m->ping_ms = c->now_ms + GREATER(c->settings->tick_ms / 2, 1);
    wake_at(c, m->ping_ms);
    LIST_EACH (each, &m->observers) {
        struct observer *o = observer_of(each);
        if (o->stage == OBSERVER_LIVE)
            packet_put(&o->to.link->out, PACKET_PING, journal_zxid(&c->journal, c->applied),
                       SLICE_NULL);
    }
}
