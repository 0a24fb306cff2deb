#include "io/server/peer/socket.h"

#include "io/security/sasl/quorum.h"
#include "io/security/tls/engine.h"

#include <errno.h>

enum {
    FIRST_RECEIVE_BYTES = 4 << 10,
    MOST_RECEIVE_BYTES = 256 << 10,
    MOST_UNAUTHENTICATED = 64,
    WARNING_PAUSE_MS = 1000,
};

static const char *port_name(const struct peer_socket *link)
{
    static const char *const names[] = {
        [PEER_PORT_ELECTION] = "election",
        [PEER_PORT_QUORUM] = "quorum",
        [PEER_PORT_MASTER] = "observer master",
    };
    return names[link->port];
}

void peer_socket_wake(struct peer_socket *link)
{
    if (!link->closed && !list_is_linked(&link->ready))
        list_append(&link->peers->ready, &link->ready);
}

void peer_socket_break(struct peer_socket *link, const char *reason)
{
    if (!link->broken)
        log_debug("%s link %lu ends: %s", port_name(link), link->id, reason);
    link->broken = true;
    peer_socket_wake(link);
}

void peer_socket_warn(struct peer_socket *link, const char *what, const char *reason)
{
    /* Whoever can reach the port can cause these, so they must not fill the log. */
    struct peers *peers = link->peers;
    int64_t now_ms = loop_now_ms(peers->options.loop);
    if (now_ms >= peers->quiet_until_ms) {
        peers->quiet_until_ms = now_ms + WARNING_PAUSE_MS;
        const char *peer = link->dialled_host;
        struct address_text address = address_text(&link->address);
        log_warn("dropping the %s link %s %s: %s: %s", port_name(link),
                 peer != NULL ? "to" : "from", peer != NULL ? peer : address.text, what, reason);
    }
}

void peer_socket_refuse(struct peer_socket *link, const char *what, const char *reason)
{
    peer_socket_warn(link, what, reason);
    peer_socket_break(link, reason);
}

bool peer_socket_release(struct peer_socket *link)
{
    if (--link->holds > 0)
        return !link->closed;
    ASSERT(link->closed);
    if (link->fd >= 0)
        loop_close(link->peers->options.loop, link->fd);
    tls_engine_free(link->tls);
    quorum_exchange_free(link->exchange);
    buffer_free(&link->arrived);
    buffer_free(&link->unread);
    buffer_free(&link->step_output);
    link->peers->live_count--;
    dial_free(link->dial);
    free(link);
    return false;
}

static void leave_unauthenticated(struct peer_socket *link)
{
    link->peers->unauthenticated_count -= list_is_linked(&link->in_unauthenticated);
    list_remove(&link->in_unauthenticated);
}

/* Whether the member spoke on the link, and it did not end in silence. */
static bool has_worked(const struct peer_socket *link)
{
    const struct peer_options *options = &link->peers->options;
    int64_t silent_ms = loop_now_ms(options->loop) - link->delivered_ms;
    return link->delivered_ms != 0 &&
           (link->at_end || silent_ms < options->settings->quorum.election_timeout_ms / 2);
}

void peer_socket_close(struct peer_socket *link)
{
    ASSERT(!link->closed);
    peer_socket_end_output(link);
    link->closed = true;
    if (link->id != LINK_NONE)
        table_remove(&link->peers->by_id, &link->by_id);
    leave_unauthenticated(link);
    list_remove(&link->all);
    list_remove(&link->ready);
    timer_cancel(&link->deadline);
    /* A shutdown ends a receive or a poll, but not a connect that the kernel has yet to see. */
    if (link->dial != NULL && link->phase == LINK_DIALLING)
        dial_cancel(link);
    else if (link->fd >= 0)
        shutdown(link->fd, SHUT_RDWR);
    if (link->dial != NULL && has_worked(link))
        dial_confirm(link);
    peer_socket_release(link);
}

static void on_deadline(struct timer *timer)
{
    struct peer_socket *link = CONTAINER_OF(timer, struct peer_socket, deadline);
    if (link->phase == LINK_DIALLING)
        peer_socket_break(link, "no answer within cnxTimeout");
    else
        peer_socket_refuse(link, "the handshake failed", "it took too long");
}

static void on_receive(struct completion *completion, struct io_result result)
{
    struct peer_socket *link = CONTAINER_OF(completion, struct peer_socket, receive);
    link->receiving = false;
    if (!peer_socket_release(link))
        return;
    link->arrived.size = (size_t)GREATER(result.value, 0);
    link->at_end = result.value <= 0 && result.value != -EINTR && result.value != -EAGAIN;
    peer_socket_wake(link);
}

static struct peer_socket *peer_socket_create(struct peers *peers, enum peer_port port, int fd)
{
    struct peer_socket *link = must_zalloc(sizeof *link);
    link->peers = peers;
    link->port = port;
    link->fd = fd;
    link->holds = 1;
    link->deadline.fire = on_deadline;
    link->receive.done = on_receive;
    buffer_reserve(&link->arrived, FIRST_RECEIVE_BYTES);
    list_append(&peers->links, &link->all);
    peers->live_count++;
    return link;
}

static void set_id(struct peer_socket *link, link_id id)
{
    link->id = id;
    table_insert(&link->peers->by_id, &link->by_id, hash_number(id));
}

void peer_socket_dial(struct peers *peers, link_id id, const struct dial_target *target)
{
    struct peer_socket *link = peer_socket_create(peers, target->kind, -1);
    set_id(link, id);
    int32_t timeout_ms = peers->options.settings->quorum.connect_timeout_ms;
    if (timeout_ms > 0)
        loop_set_timer(peers->options.loop, &link->deadline,
                       loop_now_ms(peers->options.loop) + timeout_ms);
    dial_start(link, target);
}

void peer_socket_accept(struct peers *peers, enum peer_port port, int fd, const union address *peer)
{
    /* The oldest gives way, so that idle connections cannot lock the members out. */
    if (peers->unauthenticated_count == MOST_UNAUTHENTICATED) {
        struct peer_socket *oldest =
            CONTAINER_OF(peers->unauthenticated.next, struct peer_socket, in_unauthenticated);
        peer_socket_refuse(oldest, "the handshake failed", "too many others are waiting");
        peer_socket_close(oldest);
    }
    struct peer_socket *link = peer_socket_create(peers, port, fd);
    link->address = *peer;
    list_append(&peers->unauthenticated, &link->in_unauthenticated);
    peers->unauthenticated_count++;
    peer_socket_begin_handshake(link);
}

static void receive_more(struct peer_socket *link)
{
    if (link->receiving || link->at_end)
        return;
    link->receiving = true;
    link->holds++;
    loop_receive(link->peers->options.loop, &link->receive, link->fd, link->arrived.data,
                 link->arrived.capacity);
}

static size_t deliver(struct peer_socket *link, struct consensus *consensus, struct slice bytes)
{
    link->delivered_ms = loop_now_ms(link->peers->options.loop);
    return consensus_link_bytes(consensus, link->id, bytes);
}

/* Moves what has arrived to `unread`, unless consensus can take it from where it is. */
static void take_arrival(struct peer_socket *link, struct consensus *consensus)
{
    struct slice bytes = buffer_slice(&link->arrived);
    link->arrived.size = 0;
    link->step_wanted = true;
    if (link->tls != NULL && link->phase > LINK_TLS) {
        enum tls_status status = tls_decrypt(link->tls, bytes, &link->unread, &link->wire);
        if (status == TLS_FAILED)
            peer_socket_refuse(link, "TLS failed", tls_failure(link->tls));
        link->at_end |= status == TLS_CLOSED;
        peer_socket_flush(link);
    } else if (link->phase == LINK_OPEN && !link->announce && link->unread.size == 0) {
        size_t taken = deliver(link, consensus, bytes);
        buffer_append(&link->unread, slice_from(bytes, taken));
    } else {
        buffer_append(&link->unread, bytes);
    }
    if (bytes.size == link->arrived.capacity && bytes.size < MOST_RECEIVE_BYTES)
        buffer_grow(&link->arrived, 2 * bytes.size);
}

static void announce(struct peer_socket *link, struct consensus *consensus)
{
    link->announce = false;
    timer_cancel(&link->deadline);
    if (link->id != LINK_NONE) {
        consensus_link_up(consensus, link->id);
        return;
    }
    leave_unauthenticated(link);
    link_id id = consensus_link_accepted(consensus, link->port);
    if (id == LINK_NONE)
        peer_socket_refuse(link, "refused", "too many links are open");
    else
        set_id(link, id);
}

/* Returns false once the link waits for the socket or for a worker. */
static bool take_a_step(struct peer_socket *link, struct consensus *consensus)
{
    if (link->stepping || link->phase == LINK_DIALLING)
        return false;
    if (link->step_result == STEP_NONE && link->arrived.size > 0) {
        take_arrival(link, consensus);
    } else if (link->phase != LINK_OPEN) {
        if (link->step_result == STEP_NONE && !link->step_wanted && !link->at_end)
            return false;
        peer_socket_advance_handshake(link);
    } else if (link->announce) {
        announce(link, consensus);
    } else if (link->unread.size > 0) {
        size_t taken = deliver(link, consensus, buffer_slice(&link->unread));
        buffer_consume(&link->unread, link->closed ? 0 : taken);
    } else if (link->at_end) {
        peer_socket_break(link, "the peer closed it");
    } else {
        return false;
    }
    return true;
}

void peer_socket_advance(struct peer_socket *link, struct consensus *consensus)
{
    /* Consensus may close the link in any call. */
    link->holds++;
    while (!link->closed && !link->broken && take_a_step(link, consensus))
        continue;
    if (!peer_socket_release(link))
        return;
    if (link->broken) {
        link_id id = link->id;
        peer_socket_close(link);
        if (id != LINK_NONE)
            consensus_link_closed(consensus, id);
    } else if (!link->stepping && link->phase != LINK_DIALLING) {
        receive_more(link);
    }
}
