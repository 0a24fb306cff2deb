/* master.c: the observers' links, from the greeting to their end. */
#include "consensus/master/observers.h"

#include "consensus/wire/greeting.h"

enum {
    /* An observer may find the new leader before we have joined it. */
    WAIT_FOR_LEADER_MS = 500,
    /* Of one observer's queue, and of what the leader has yet to read from us. */
    MOST_WAITING_BYTES = 256 << 20,
};

void master_begin(struct consensus *c, struct link *upstream, bool relays)
{
    c->master = must_alloc(sizeof *c->master);
    *c->master = (struct master){
        .upstream = upstream,
        .relays = relays,
        .owners = session_tracker_create(INT32_MAX),
    };
    list_init(&c->master->observers);
}

void master_destroy(struct master *m)
{
    if (m == NULL)
        return;
    fifo_free(&m->syncs);
    fifo_free(&m->verdicts);
    session_tracker_destroy(m->owners);
    free(m);
}

void master_end(struct consensus *c)
{
    if (c->master == NULL)
        return;
    LIST_EACH (each, &c->master->observers)
        link_hang_up(c, observer_of(each)->to.link);
    master_destroy(c->master);
    c->master = NULL;
}

struct observer *master_find(const struct consensus *c, int64_t channel)
{
    LIST_EACH (each, &c->master->observers) {
        if (observer_of(each)->channel == channel)
            return observer_of(each);
    }
    return NULL;
}

void observer_enter(struct consensus *c, struct observer *o, enum observer_stage stage)
{
    o->stage = stage;
    o->stage_ms = c->now_ms;
    wake_now(c);
}

static void forget(struct consensus *c, struct observer *o)
{
    if (c->master->relays)
        relay_close(c, o);
    list_remove(&o->in_list);
}

void observer_drop(struct consensus *c, struct observer *o, const char *why)
{
    log_warn("Dropping observer %" PRId64 ": %s", o->to.link->member_id, why);
    link_hang_up(c, o->to.link);
    forget(c, o);
}

static void on_lost(struct consensus *c, struct link *link)
{
    log_info("Member %" PRId64 " no longer observes through us", link->member_id);
    forget(c, link->owner);
}

static void free_observer(void *owner)
{
    struct observer *o = owner;
    fifo_free(&o->queue);
    free(o);
}

static bool take_packet(struct consensus *c, struct observer *o, const struct packet *packet,
                        struct slice whole)
{
    if ((packet->type == PACKET_ACK_EPOCH) != (o->stage == OBSERVER_GREETED))
        return false;
    if (packet->type == PACKET_ACK_EPOCH) {
        o->to.last_zxid = packet->zxid;
        observer_enter(c, o, OBSERVER_EPOCH_ACKED);
    }
    if (!c->master->relays)
        return proxy_take_packet(c, o, packet);
    relay_to_leader(c, o, whole);
    return true;
}

static bool upstream_is_full(struct consensus *c)
{
    const struct link *upstream = c->master->upstream;
    return upstream->out.size + c->host.unsent_bytes(c->host.context, upstream->id) >
           MOST_WAITING_BYTES;
}

static enum read_result read_packet(struct consensus *c, struct link *link, struct slice *bytes)
{
    if (c->master->upstream->closed)
        return READ_LATER;
    struct slice whole = *bytes;
    struct packet packet;
    enum parse_result result = packet_parse(bytes, learner_packet_limit_bytes(c), &packet);
    if (result == PARSE_SHORT)
        return READ_SHORT;
    whole.size -= bytes->size;
    if (result == PARSE_BAD)
        link_refuse(c, link, "it sent a malformed or oversized packet");
    else if (upstream_is_full(c))
        observer_drop(c, link->owner, "our observers forward more than the leader takes");
    else if (!take_packet(c, link->owner, &packet, whole))
        link_refuse(c, link, "its packet of type %d is malformed or out of place", packet.type);
    return READ_TAKEN;
}

static void admit(struct consensus *c, struct link *link, const struct greeting *greeting,
                  struct slice whole)
{
    static const struct link_handler observing = {
        .read = read_packet, .lost = on_lost, .release = free_observer};
    struct master *m = c->master;
    LIST_EACH (each, &m->observers) {
        if (observer_of(each)->to.link->member_id == greeting->id)
            observer_drop(c, observer_of(each), "it has connected anew");
    }

    struct observer *o = must_alloc(sizeof *o);
    *o = (struct observer){
        .to = {.link = link,
               .epoch = c->disk.current_epoch,
               .paddock = m->relays && greeting->extension > 0},
        .channel = ++m->last_channel,
        .marked = greeting->mark.kind != MARK_NONE,
    };
    list_append(&m->observers, &o->in_list);
    observer_enter(c, o, OBSERVER_GREETED);
    link_admit_learner(c, link, greeting->id, &observing, o);
    if (m->relays)
        relay_to_leader(c, o, whole);
    else
        proxy_greet(o);
}

static bool can_serve(const struct consensus *c, const struct greeting *greeting)
{
    const struct master *m = c->master;
    return m != NULL && !m->upstream->closed &&
           (greeting->leader_id < 0 || greeting->leader_id == m->upstream->member_id) &&
           greeting->membership_version <= c->quorum_config.active->version;
}

static enum read_result read_greeting(struct consensus *c, struct link *link, struct slice *bytes)
{
    struct slice rest = *bytes;
    struct greeting greeting;
    enum parse_result result = greeting_parse(&rest, !c->options.no_extensions, &greeting);
    if (result == PARSE_SHORT)
        return READ_SHORT;
    if (result == PARSE_BAD || !greeting.observer) {
        link_refuse(c, link, "it did not begin with OBSERVERINFO");
    } else if (!quorum_config_admits(&c->quorum_config, greeting.id)) {
        link_refuse(c, link, "%" PRId64 " is not the id of another member", greeting.id);
    } else if (c->role == PEER_LEADING || c->role == PEER_OBSERVING) {
        /* A ZooKeeper tries every voter in turn. */
        link_hang_up(c, link);
    } else if (!can_serve(c, &greeting)) {
        link->deadline_ms = link->opened_ms + WAIT_FOR_LEADER_MS;
        return READ_LATER;
    } else {
        admit(c, link, &greeting, slice_of(bytes->data, bytes->size - rest.size));
    }
    *bytes = rest;
    return READ_TAKEN;
}

const struct link_handler observer_handshake_handler = {.read = read_greeting};

static uint64_t needed_position(const struct consensus *c, const struct observer *o)
{
    if (o->stage >= OBSERVER_SYNCING)
        return o->sent;
    return o->log_lookup == LOG_READING ? c->journal.base : UINT64_MAX;
}

static const char *fault_of(struct consensus *c, struct observer *o)
{
    struct link *link = o->to.link;
    if (history_is_too_far_behind(c, needed_position(c, o)) ||
        fifo_size(&o->queue) > MOST_WAITING_BYTES)
        return "it has fallen too far behind";
    if (o->stage == OBSERVER_LIVE)
        return has_been_silent(c, link->heard_ms, c->sync_timeout_ms)
                   ? "it was silent for syncLimit"
                   : NULL;
    int64_t deadline_ms = history_deadline_ms(c, link, &o->progress, o->stage_ms,
                                              o->stage == OBSERVER_NEW_LEADER_SENT);
    return is_due(c, deadline_ms) ? "its sync made no progress for initLimit" : NULL;
}

uint64_t master_advance(struct consensus *c)
{
    if (!c->master->relays)
        proxy_ping_when_due(c);
    uint64_t oldest = UINT64_MAX;
    LIST_EACH (each, &c->master->observers) {
        struct observer *o = observer_of(each);
        const char *fault = fault_of(c, o);
        if (fault != NULL)
            observer_drop(c, o, fault);
        else
            delivery_advance(c, o);
        if (!o->to.link->closed)
            oldest = LESSER(oldest, needed_position(c, o));
    }
    return oldest;
}

void master_note_log_read(struct consensus *c)
{
    LIST_EACH (each, &c->master->observers) {
        if (observer_of(each)->log_lookup == LOG_READING)
            observer_of(each)->log_lookup = LOG_TRIED;
    }
}
