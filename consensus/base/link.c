#include "consensus/base/state.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MOST_LINKS = 1024,
    MOST_NAMELESS_LINKS = 64,
    NAMELESS_UNREAD_BYTES = 64 << 10,
    /* Enough to fill a fast network, and little enough that a ping does not wait long behind it. */
    SEND_WINDOW_BYTES = 2 << 20,
    READ_BUDGET_BYTES = 1 << 20,
};

static struct link *link_of(struct list *in_list)
{
    return CONTAINER_OF(in_list, struct link, in_list);
}

static struct link *relayed_link_of(struct list *in_carrier)
{
    return CONTAINER_OF(in_carrier, struct link, in_carrier);
}

static struct link *find_link(struct consensus *c, link_id id)
{
    struct table_link *found = table_find(&c->links.by_id, hash_number(id));
    return found != NULL ? CONTAINER_OF(found, struct link, by_id) : NULL;
}

static struct link *open_link(struct consensus *c, const struct link_handler *handler)
{
    struct link *link = must_alloc(sizeof *link);
    *link = (struct link){
        .id = ++c->links.last_id,
        .handler = handler,
        .member_id = -1,
        .opened_ms = c->now_ms,
        .heard_ms = c->now_ms,
        .deadline_ms = c->now_ms + c->connect_timeout_ms,
        .most_unread_bytes = NAMELESS_UNREAD_BYTES,
    };
    list_init(&link->relayed);
    list_append(&c->links.open, &link->in_list);
    table_insert(&c->links.by_id, &link->by_id, hash_number(link->id));
    return link;
}

struct link *link_dial(struct consensus *c, const struct dial_target *target,
                       const struct link_handler *handler)
{
    struct link *link = open_link(c, handler);
    link->member_id = target->member_id;
    c->host.dial(c->host.context, link->id, target);
    return link;
}

static void forget_link(struct consensus *c, struct link *link)
{
    link->closed = true;
    table_remove(&c->links.by_id, &link->by_id);
    list_remove(&link->in_list);
    list_append(&c->links.closed, &link->in_list);
    list_remove(&link->in_carrier);
    /* Their handlers are told later, since our caller may be walking a list that holds them. */
    for (struct list *each; (each = list_take_first(&link->relayed)) != NULL;) {
        relayed_link_of(each)->carrier = NULL;
        wake_now(c);
    }
}

void link_hang_up(struct consensus *c, struct link *link)
{
    if (link == NULL || link->closed)
        return;
    link_flush(c, link);
    forget_link(c, link);
    if (!link_is_relayed(link))
        c->host.close(c->host.context, link->id);
    else if (link->carrier != NULL)
        packet_put(&link->carrier->out, PACKET_RELAY, link->channel, SLICE_NULL);
}

static void tell_lost(struct consensus *c, struct link *link)
{
    if (link->handler->lost != NULL)
        link->handler->lost(c, link);
    wake_now(c);
}

static void give_up(struct consensus *c, struct link *link)
{
    link_hang_up(c, link);
    tell_lost(c, link);
}

void link_refuse(struct consensus *c, struct link *link, const char *format, ...)
{
    char why[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    if (link->member_id < 0)
        log_warn("Dropping a connection to a peer port: %s", why);
    else
        log_warn("Dropping the link to member %" PRId64 ": %s", link->member_id, why);
    c->counters.links_refused++;
    give_up(c, link);
}

void link_flush(struct consensus *c, struct link *link)
{
    if (link->out.size == 0)
        return;
    if (!link_is_relayed(link)) {
        c->host.send(c->host.context, link->id, &link->out);
        return;
    }
    if (link->carrier != NULL)
        packet_put(&link->carrier->out, PACKET_RELAY, link->channel, buffer_slice(&link->out));
    link->out.size = 0;
}

size_t link_room_bytes(struct consensus *c, struct link *link)
{
    if (link_is_relayed(link))
        link = link->carrier;
    if (link == NULL)
        return 0;
    size_t unsent = c->host.unsent_bytes(c->host.context, link->id);
    return unsent < SEND_WINDOW_BYTES ? SEND_WINDOW_BYTES - unsent : 0;
}

/* Returns how many of the bytes the link's handlers took. */
static size_t read_items(struct consensus *c, struct link *link, struct slice bytes)
{
    struct slice rest = bytes;
    enum read_result result = READ_TAKEN;
    while (result == READ_TAKEN && rest.size > 0 && !link->closed && !link->authenticating) {
        if (bytes.size - rest.size < READ_BUDGET_BYTES) {
            result = link->handler->read(c, link, &rest);
        } else {
            result = READ_LATER;
            wake_now(c);
        }
    }
    link->stalled = result == READ_LATER;
    return bytes.size - rest.size;
}

static void read_buffered(struct consensus *c, struct link *link)
{
    fifo_take(&link->in, read_items(c, link, fifo_front(&link->in)));
}

size_t links_receive(struct consensus *c, link_id id, struct slice bytes)
{
    struct link *link = find_link(c, id);
    if (link == NULL)
        return bytes.size;
    if (link->authenticating)
        return 0;
    link->heard_ms = c->now_ms;
    if (fifo_size(&link->in) == 0) {
        size_t taken = read_items(c, link, bytes);
        if (taken < bytes.size)
            buffer_append(&link->in.bytes, slice_from(bytes, taken));
    } else {
        buffer_append(&link->in.bytes, bytes);
        if (!link->stalled)
            read_buffered(c, link);
    }

    size_t unread = fifo_size(&link->in);
    if (link->authenticating) {
        fifo_take(&link->in, unread);
        return bytes.size - unread;
    }
    if (!link->closed && unread > link->most_unread_bytes)
        link_refuse(c, link, "%zu bytes that it sent are still waiting to be handled", unread);
    return bytes.size;
}

/* Connections that never say who they are must not keep a member out. */
static void limit_nameless_links(struct consensus *c)
{
    struct link *oldest = NULL;
    size_t count = 0;
    LIST_EACH (each, &c->links.open) {
        if (link_of(each)->member_id < 0 && count++ == 0)
            oldest = link_of(each);
    }
    if (count >= MOST_NAMELESS_LINKS)
        link_hang_up(c, oldest);
}

link_id links_accept(struct consensus *c, const struct link_handler *greeter)
{
    if (c->stopped || c->settings->standalone || c->links.by_id.count >= MOST_LINKS)
        return LINK_NONE;
    limit_nameless_links(c);
    return open_link(c, greeter)->id;
}

void link_admit_learner(const struct consensus *c, struct link *link, int64_t member_id,
                        const struct link_handler *handler, void *owner)
{
    link->owner = owner;
    link->handler = handler;
    link->member_id = member_id;
    link->deadline_ms = INT64_MAX;
    link->most_unread_bytes = 4 * learner_packet_limit_bytes(c);
}

static struct link *find_relayed(const struct link *carrier, int64_t channel)
{
    LIST_EACH (each, &carrier->relayed) {
        if (relayed_link_of(each)->channel == channel)
            return relayed_link_of(each);
    }
    return NULL;
}

void link_take_relay(struct consensus *c, struct link *carrier, const struct packet *packet,
                     const struct link_handler *greeter)
{
    int64_t channel = packet->zxid;
    if (channel > carrier->last_channel) {
        carrier->last_channel = channel;
        if (c->links.by_id.count >= MOST_LINKS) {
            packet_put(&carrier->out, PACKET_RELAY, channel, SLICE_NULL);
            return;
        }
        struct link *opened = open_link(c, greeter);
        opened->channel = channel;
        opened->carrier = carrier;
        list_append(&carrier->relayed, &opened->in_carrier);
    }
    const struct link *link = find_relayed(carrier, channel);
    if (link != NULL && slice_is_null(packet->data))
        links_closed(c, link->id);
    else if (link != NULL)
        links_receive(c, link->id, packet->data);
}

void links_up(struct consensus *c, link_id id)
{
    struct link *link = find_link(c, id);
    if (link == NULL)
        return;
    link->authenticating = false;
    link->heard_ms = c->now_ms;
    if (link->handler->up != NULL)
        link->handler->up(c, link);
}

void links_closed(struct consensus *c, link_id id)
{
    struct link *link = find_link(c, id);
    if (link == NULL)
        return;
    forget_link(c, link);
    tell_lost(c, link);
}

/* A handler may close any link, so those not yet visited wait in a list of their own. */
void links_resume(struct consensus *c)
{
    list_append_all(&c->links.unvisited, &c->links.open);
    for (struct list *each; (each = list_take_first(&c->links.unvisited)) != NULL;) {
        struct link *link = link_of(each);
        list_append(&c->links.open, each);
        bool is_cut = link_is_relayed(link) && link->carrier == NULL;
        if (link->stalled && !is_cut)
            read_buffered(c, link);
        if (!link->closed && (is_cut || c->now_ms >= link->deadline_ms))
            give_up(c, link);
    }
}

static void free_links(struct list *links)
{
    for (struct list *each; (each = list_take_first(links)) != NULL;) {
        struct link *link = link_of(each);
        if (link->handler->release != NULL)
            link->handler->release(link->owner);
        fifo_free(&link->in);
        buffer_free(&link->out);
        free(link);
    }
}

void links_send(struct consensus *c)
{
    LIST_EACH (each, &c->links.open) {
        struct link *link = link_of(each);
        LIST_EACH (inner, &link->relayed)
            link_flush(c, relayed_link_of(inner));
        link_flush(c, link);
        if (link->held_back && link_room_bytes(c, link) > 0)
            wake_now(c);
        link->held_back = false;
        wake_at(c, link->deadline_ms);
    }
    free_links(&c->links.closed);
}

static void close_among(struct consensus *c, struct list *links, const struct link_handler *handler)
{
    LIST_EACH (each, links) {
        if (handler == NULL || link_of(each)->handler == handler)
            link_hang_up(c, link_of(each));
    }
}

void links_close(struct consensus *c, const struct link_handler *handler)
{
    close_among(c, &c->links.open, handler);
    close_among(c, &c->links.unvisited, handler);
}

void links_free(struct links *links)
{
    free_links(&links->open);
    free_links(&links->closed);
    table_free(&links->by_id);
}
