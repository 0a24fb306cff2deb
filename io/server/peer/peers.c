#include "io/server/peer/socket.h"

#include "io/os/worker.h"

enum {
    /* More than one, since a step may wait for a name server or a key distribution centre. */
    HANDSHAKE_THREADS = 4
};

static void on_election_socket(struct peer_listener *listener, int fd, const union address *peer)
{
    peer_socket_accept(CONTAINER_OF(listener->set, struct peers, election), PEER_PORT_ELECTION, fd,
                       peer);
}

static void on_quorum_socket(struct peer_listener *listener, int fd, const union address *peer)
{
    peer_socket_accept(CONTAINER_OF(listener->set, struct peers, quorum), PEER_PORT_QUORUM, fd,
                       peer);
}

static void on_master_socket(struct peer_listener *listener, int fd, const union address *peer)
{
    peer_socket_accept(CONTAINER_OF(listener->set, struct peers, master), PEER_PORT_MASTER, fd,
                       peer);
}

struct peers *peers_create(const struct peer_options *options)
{
    struct peers *peers = must_zalloc(sizeof *peers);
    peers->options = *options;
    peers->resolver = resolver_create(options->loop);
    if (options->tls != NULL || options->sasl != NULL)
        peers->handshaker = worker_start("peer-handshake", HANDSHAKE_THREADS);
    list_init(&peers->links);
    list_init(&peers->unauthenticated);
    list_init(&peers->ready);

    struct peer_listener model = {
        .loop = options->loop,
        .resolver = peers->resolver,
        .settings = &options->settings->quorum,
        .purpose = "election",
        .failure_code = EXIT_ELECTION_PORT,
        .accepted = on_election_socket,
    };
    listener_set_init(&peers->election, &model);
    model.purpose = "quorum";
    model.failure_code = EXIT_UNEXPECTED;
    model.accepted = on_quorum_socket;
    listener_set_init(&peers->quorum, &model);
    /* A voter matters more than its observers, which have others to turn to. */
    model.purpose = "observer master";
    model.optional = true;
    model.accepted = on_master_socket;
    listener_set_init(&peers->master, &model);
    return peers;
}

void peers_shut(struct peers *peers)
{
    listener_set_close(&peers->election);
    listener_set_close(&peers->quorum);
    listener_set_close(&peers->master);
    LIST_EACH (entry, &peers->links)
        peer_socket_close(CONTAINER_OF(entry, struct peer_socket, all));
}

bool peers_are_idle(const struct peers *peers)
{
    return peers->live_count == 0 && !listener_set_is_accepting(&peers->election) &&
           !listener_set_is_accepting(&peers->quorum) && !listener_set_is_accepting(&peers->master);
}

void peers_destroy(struct peers *peers)
{
    ASSERT(peers_are_idle(peers));
    if (peers->handshaker != NULL)
        worker_stop(peers->handshaker);
    resolver_destroy(peers->resolver);
    membership_free(peers->membership);
    table_free(&peers->by_id);
    free(peers);
}

void peers_set_membership(struct peers *peers, const struct membership *active)
{
    membership_free(peers->membership);
    peers->membership = membership_copy(active);
    /* A member that was removed keeps its ports, and so can be added again. */
    const struct member *self = membership_find(active, peers->options.settings->my_id);
    if (self == NULL)
        return;
    const struct dial_target election = dial_target_of(self, PEER_PORT_ELECTION);
    const struct dial_target quorum = dial_target_of(self, PEER_PORT_QUORUM);
    listener_set_move(&peers->election, &election);
    listener_set_move(&peers->quorum, &quorum);
    int32_t master_port = peers->options.settings->quorum.observer_master_port;
    const struct dial_target master = master_target_of(self, master_port);
    if (master_port != 0 && !self->observer)
        listener_set_move(&peers->master, &master);
    else
        listener_set_close(&peers->master);
}

bool peers_have_events(const struct peers *peers)
{
    return !list_is_empty(&peers->ready);
}

void peers_deliver(struct peers *peers, struct consensus *consensus)
{
    /* Set aside first: a dial that fails at once and is retried at once must not hold the turn. */
    struct list due;
    list_init(&due);
    list_append_all(&due, &peers->ready);
    for (struct list *entry; (entry = list_take_first(&due)) != NULL;)
        peer_socket_advance(CONTAINER_OF(entry, struct peer_socket, ready), consensus);
}

static struct peer_socket *find(const struct peers *peers, link_id id)
{
    struct table_link *entry = table_find(&peers->by_id, hash_number(id));
    return entry != NULL ? CONTAINER_OF(entry, struct peer_socket, by_id) : NULL;
}

void peers_dial(struct peers *peers, link_id id, const struct dial_target *target)
{
    peer_socket_dial(peers, id, target);
}

void peers_send(struct peers *peers, link_id id, struct buffer *bytes)
{
    struct peer_socket *link = find(peers, id);
    if (link != NULL)
        peer_socket_send(link, bytes);
    bytes->size = 0;
}

size_t peers_unsent_bytes(const struct peers *peers, link_id id)
{
    const struct peer_socket *link = find(peers, id);
    return link != NULL ? peer_socket_unsent_bytes(link) : 0;
}

uint64_t peers_sent_bytes(const struct peers *peers, link_id id)
{
    const struct peer_socket *link = find(peers, id);
    return link != NULL ? link->sent_bytes : 0;
}

void peers_send_image(struct peers *peers, link_id id, struct tree_pin *pin)
{
    struct peer_socket *link = find(peers, id);
    if (link != NULL)
        peer_socket_send_image(link, pin);
    else
        tree_unpin(pin);
}

void peers_authenticate(struct peers *peers, link_id id)
{
    struct peer_socket *link = find(peers, id);
    if (link == NULL)
        return;
    peer_socket_begin_sasl(link);
    /* What follows the greeting in the same bytes has not reached `unread` yet. */
    link->step_wanted = true;
}

void peers_close(struct peers *peers, link_id id)
{
    struct peer_socket *link = find(peers, id);
    if (link != NULL)
        peer_socket_close(link);
}

bool peers_address(const struct peers *peers, link_id id, union address *out)
{
    const struct peer_socket *link = find(peers, id);
    if (link == NULL || link->phase == LINK_DIALLING)
        return false;
    *out = link->address;
    return true;
}
