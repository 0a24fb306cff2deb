/* network.c: connections as TCP makes them. Bytes arrive in order, late and cut anywhere, or the
 * connection breaks. A partition delays; a machine that lost power says nothing until it is back.
 */
#include "tests/simulator/world.h"

#include "core/tree/image.h"

/* One side of a connection, with the bytes that are on their way from it. */
struct end {
    struct list in_process; /* unlinked once this side has closed or died */
    struct server *server;
    struct end *other;
    enum peer_port port;
    link_id link;
    struct buffer outgoing;
    uint64_t sent_bytes;
    bool in_flight;
    bool hung_up; /* the other side hears so after the last byte */
};

struct connection {
    struct list link;
    struct end ends[2];
};

static bool is_open(const struct end *end)
{
    return list_is_linked(&end->in_process);
}

static struct end *find_end(struct server *s, link_id link)
{
    LIST_EACH (each, &s->process.ends) {
        struct end *end = CONTAINER_OF(each, struct end, in_process);
        if (end->link == link)
            return end;
    }
    world_fail(s->world, "link %" PRIu64 " is not open", link);
}

static void on_arrival(struct world *w, void *subject, uint64_t bytes);

static void transmit(struct end *from)
{
    struct world *w = from->server->world;
    if (from->in_flight || (from->outgoing.size == 0 && !from->hung_up))
        return;
    size_t bytes = from->outgoing.size;
    if (bytes > 1 && random_percent(w, 10))
        bytes = 1 + random_below(w, bytes - 1);
    from->in_flight = true;
    world_schedule(w, random_delay_us(w, w->network_us), on_arrival, from, bytes);
}

static void hang_up(struct end *end)
{
    list_remove(&end->in_process);
    end->hung_up = true;
    transmit(end);
}

/* Returns whether a partition has put the event off. */
static bool is_put_off(struct end *from, event_handler *handler, uint64_t argument)
{
    struct world *w = from->server->world;
    int64_t until_us =
        w->blocked_until_us[server_index(from->server)][server_index(from->other->server)];
    until_us =
        GREATER(until_us, w->lagging_until_us[server_index(from->other->server)][from->port]);
    if (w->now_us < until_us)
        world_schedule(w, until_us - w->now_us + random_delay_us(w, 20 * MS), handler, from,
                       argument);
    return w->now_us < until_us;
}

static void on_drained(struct world *w, void *subject, uint64_t unused)
{
    (void)w;
    struct end *end = subject;
    if (is_open(end) && server_enter(end->server, on_drained, end, unused))
        server_leave(end->server);
}

static void on_arrival(struct world *w, void *subject, uint64_t bytes)
{
    struct end *from = subject;
    struct end *to = from->other;
    if (is_put_off(from, on_arrival, bytes))
        return;
    if (!is_open(to)) {
        if (!server_is_up(to->server) && !to->hung_up && is_open(from))
            world_schedule(w, 200 * MS, on_arrival, from, bytes);
        else
            hang_up(to);
        return;
    }
    if (!server_enter(to->server, on_arrival, from, bytes))
        return;

    struct consensus *c = to->server->process.consensus;
    bytes = LESSER(bytes, from->outgoing.size);
    if (bytes == 0) {
        TRACE(w, "finds its link with %" PRId64 " closed", from->server->id);
        list_remove(&to->in_process);
        consensus_link_closed(c, to->link);
    } else {
        consensus_link_bytes(c, to->link, slice_of(from->outgoing.data, bytes));
        buffer_consume(&from->outgoing, bytes);
        from->sent_bytes += bytes;
        from->in_flight = false;
        transmit(from);
        if (w->backlog_scale > 1)
            world_schedule(w, 0, on_drained, from, 0);
    }
    server_leave(to->server);
}

static void on_accepted(struct world *w, void *subject, uint64_t unused)
{
    (void)w;
    struct end *acceptor = subject;
    struct end *dialler = acceptor->other;
    if (is_put_off(acceptor, on_accepted, unused))
        return;
    if (is_open(dialler)) {
        if (!server_enter(dialler->server, on_accepted, acceptor, unused))
            return;
        consensus_link_up(dialler->server->process.consensus, dialler->link);
        server_leave(dialler->server);
    }
    acceptor->in_flight = false;
    transmit(acceptor);
}

static void on_dialled(struct world *w, void *subject, uint64_t unused)
{
    struct end *dialler = subject;
    struct end *acceptor = dialler->other;
    struct server *s = acceptor->server;
    if (!is_open(dialler) || is_put_off(dialler, on_dialled, unused))
        return;
    if (!server_is_up(s)) {
        hang_up(acceptor);
        return;
    }
    if (!server_enter(s, on_dialled, dialler, unused))
        return;
    if (acceptor->port != PEER_PORT_ELECTION)
        dialler->server->process.epoch_at_greeting = record_newest_epoch(w);
    acceptor->link = consensus_link_accepted(s->process.consensus, acceptor->port);
    if (acceptor->link == LINK_NONE) {
        hang_up(acceptor);
    } else {
        list_append(&s->process.ends, &acceptor->in_process);
        acceptor->in_flight = true;
        world_schedule(w, random_delay_us(w, w->network_us), on_accepted, acceptor, 0);
    }
    server_leave(s);
}

static void on_dial(void *context, link_id link, const struct dial_target *target)
{
    struct server *s = context;
    struct world *w = s->world;
    REQUIRE(w, target->member_id >= 1 && target->member_id <= (int64_t)w->server_count,
            "a dial to a stranger");
    struct connection *connection = must_zalloc(sizeof *connection);
    list_append(&w->connections, &connection->link);
    struct end *ends = connection->ends;
    ends[0] = (struct end){.server = s, .other = &ends[1], .port = target->kind, .link = link};
    ends[1] = (struct end){
        .server = &w->servers[target->member_id - 1], .other = &ends[0], .port = target->kind};
    list_append(&s->process.ends, &ends[0].in_process);
    world_schedule(w, random_delay_us(w, w->network_us), on_dialled, &ends[0], 0);
    if (s->has_forgotten && target->kind != PEER_PORT_ELECTION)
        faults_ambush_refill(s, ends[1].server);
}

static void on_send(void *context, link_id link, struct buffer *bytes)
{
    struct end *end = find_end(context, link);
    buffer_append(&end->outgoing, buffer_slice(bytes));
    bytes->size = 0;
    transmit(end);
}

static size_t on_unsent_bytes(void *context, link_id link)
{
    struct server *s = context;
    struct end *end = find_end(s, link);
    return end->outgoing.size * (end->port != PEER_PORT_ELECTION ? s->world->backlog_scale : 1);
}

static uint64_t on_sent_bytes(void *context, link_id link)
{
    return find_end(context, link)->sent_bytes;
}

static void on_send_image(void *context, link_id link, struct tree_pin *pin)
{
    struct end *end = find_end(context, link);
    struct image_writer *writer = image_writer_open(pin);
    while (image_writer_next(writer, &end->outgoing, 4096))
        continue;
    image_writer_close(writer);
    tree_unpin(pin);
    transmit(end);
}

/* What the kernel had not yet sent may be lost. */
static void close_abruptly(struct end *end)
{
    end->outgoing.size = random_below(end->server->world, end->outgoing.size + 1);
    hang_up(end);
}

static void on_close(void *context, link_id link)
{
    struct end *end = find_end(context, link);
    if (random_percent(end->server->world, 10))
        close_abruptly(end);
    else
        hang_up(end);
}

void network_fill_host(struct consensus_host *host)
{
    host->dial = on_dial;
    host->send = on_send;
    host->unsent_bytes = on_unsent_bytes;
    host->sent_bytes = on_sent_bytes;
    host->send_image = on_send_image;
    host->close = on_close;
}

void network_crash(struct server *s, enum crash how)
{
    LIST_EACH (each, &s->process.ends) {
        if (how == CRASH_KILL)
            close_abruptly(CONTAINER_OF(each, struct end, in_process));
        else
            list_remove(each);
    }
}

static struct end *find_end_towards(struct server *s, const struct server *peer, bool quorum_port)
{
    LIST_EACH (each, &s->process.ends) {
        struct end *end = CONTAINER_OF(each, struct end, in_process);
        if (end->other->server == peer && (!quorum_port || end->port != PEER_PORT_ELECTION))
            return end;
    }
    return NULL;
}

static void break_link(struct end *end)
{
    struct server *s = end->server;
    TRACE(s->world, "has a link with %" PRId64 " broken", end->other->server->id);
    close_abruptly(end);
    consensus_link_closed(s->process.consensus, end->link);
    s->world->coverage->links_broken++;
}

void network_break_links(struct server *s, const struct server *peer)
{
    if (!server_is_up(s) || !server_enter(s, NULL, NULL, 0))
        return;
    for (struct end *end;
         (end = find_end_towards(s, peer, false)) != NULL && random_percent(s->world, 85);)
        break_link(end);
    server_leave(s);
}

void network_break_quorum_link(struct server *s, const struct server *peer)
{
    if (!server_is_up(s) || !server_enter(s, NULL, NULL, 0))
        return;
    struct end *end = find_end_towards(s, peer, true);
    if (end != NULL)
        break_link(end);
    server_leave(s);
}

void network_free(struct world *w)
{
    LIST_EACH (each, &w->connections) {
        struct connection *connection = CONTAINER_OF(each, struct connection, link);
        buffer_free(&connection->ends[0].outgoing);
        buffer_free(&connection->ends[1].outgoing);
        free(connection);
    }
}
