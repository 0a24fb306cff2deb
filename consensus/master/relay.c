/* relay.c: under a Paddock leader an observer's link goes on inside ours. The leader treats it as
 * any other observer, so sessions, syncs, leases, marks and passwords need nothing from us. */
#include "consensus/master/observers.h"

enum {
    /* The largest packet that a learner may send would not fit inside another. */
    MOST_PIECE_BYTES = 1 << 20
};

void relay_to_leader(struct consensus *c, const struct observer *o, struct slice bytes)
{
    for (struct reader r = reader_of(bytes); r.left_bytes > 0;)
        packet_put(&c->master->upstream->out, PACKET_RELAY, o->channel,
                   reader_take(&r, LESSER(r.left_bytes, MOST_PIECE_BYTES)));
}

void relay_close(struct consensus *c, const struct observer *o)
{
    packet_put(&c->master->upstream->out, PACKET_RELAY, o->channel, SLICE_NULL);
}

bool master_take_relay(struct consensus *c, const struct packet *packet)
{
    struct observer *o = master_find(c, packet->zxid);
    if (!c->master->relays || o == NULL)
        return c->master->relays;
    if (slice_is_null(packet->data)) {
        observer_drop(c, o, "the leader has closed its link");
        return true;
    }
    for (struct slice rest = packet->data; rest.size > 0;) {
        struct slice whole = rest;
        struct packet inner;
        if (packet_parse(&rest, whole.size, &inner) != PARSE_DONE)
            return false;
        whole.size -= rest.size;
        /* Behind a long backlog its answer would come too late. */
        bool goes_ahead = inner.type == PACKET_PING && o->stage == OBSERVER_LIVE;
        buffer_append(goes_ahead ? &o->to.link->out : &o->queue.bytes, whole);
    }
    /* The leader's next packet may end our role. */
    delivery_advance(c, o);
    return true;
}
