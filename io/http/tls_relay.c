#include "io/http/tls_relay.h"

#include "core/base/log.h"
#include "io/security/tls/engine.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    BACKLOG_BYTES = 256 * 1024 /* in each direction, before the sender is left unread */
};

struct tls_relay {
    struct bufferevent *network;
    struct bufferevent *inner;
    struct tls_engine *engine;
    struct tls_context *identity_tls;
    const char *subject;
    union address peer;
    bool established;
    bool flushing; /* nothing more will come: it ends when the network has taken the rest */
    struct buffer wire;
    struct buffer plain;
    void (*ended)(void *context);
    void *context;
};

static size_t backlog(struct bufferevent *side)
{
    return evbuffer_get_length(bufferevent_get_output(side));
}

static void send_all(struct bufferevent *to, struct buffer *bytes)
{
    if (bytes->size > 0)
        bufferevent_write(to, bytes->data, bytes->size);
    bytes->size = 0;
}

static void finish(struct tls_relay *t)
{
    t->flushing = true;
    bufferevent_disable(t->network, EV_READ);
    bufferevent_disable(t->inner, EV_READ | EV_WRITE);
    tls_shutdown(t->engine, &t->wire);
    send_all(t->network, &t->wire);
    if (backlog(t->network) == 0)
        t->ended(t->context);
}

static enum tls_status unwrap(struct tls_relay *t, struct slice input)
{
    if (!t->established) {
        enum tls_status status = tls_handshake(t->engine, input, &t->wire);
        if (status != TLS_OK)
            return status;
        t->established = true;
        if (t->identity_tls == NULL || tls_peer_is_accepted_by(t->engine, t->identity_tls))
            t->subject = tls_peer_subject(t->engine);
        input = slice_text("");
    }
    return tls_decrypt(t->engine, input, &t->plain, &t->wire);
}

static void on_readable(struct bufferevent *from, void *context)
{
    struct tls_relay *t = context;
    struct evbuffer *input = bufferevent_get_input(from);
    struct slice bytes = slice_of(evbuffer_pullup(input, -1), evbuffer_get_length(input));
    enum tls_status status =
        from == t->network ? unwrap(t, bytes) : tls_encrypt(t->engine, bytes, &t->wire);
    evbuffer_drain(input, bytes.size);
    send_all(t->network, &t->wire);
    send_all(t->inner, &t->plain);
    if (status == TLS_FAILED)
        log_debug("HTTPS from %s failed: %s", address_text(&t->peer).text, tls_failure(t->engine));
    if (status == TLS_FAILED || status == TLS_CLOSED)
        finish(t);
    else if (backlog(t->network) > BACKLOG_BYTES || backlog(t->inner) > BACKLOG_BYTES)
        bufferevent_disable(from, EV_READ);
}

static void on_drained(struct bufferevent *side, void *context)
{
    struct tls_relay *t = context;
    if (t->flushing) {
        if (side == t->network)
            t->ended(t->context);
        return;
    }
    if (backlog(t->network) > 0)
        return;
    bufferevent_enable(t->inner, EV_READ);
    if (backlog(t->inner) == 0)
        bufferevent_enable(t->network, EV_READ);
}

static void on_closed(struct bufferevent *side, short events, void *context)
{
    struct tls_relay *t = context;
    if (side == t->network)
        t->ended(t->context);
    else if (events & BEV_EVENT_READING) /* after a failed write, a refusal may be left to read */
        finish(t);
}

static struct bufferevent *open_side(struct tls_relay *t, struct event_base *base, int fd)
{
    struct bufferevent *side = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE);
    ASSERT(side != NULL);
    bufferevent_setcb(side, on_readable, on_drained, on_closed, t);
    bufferevent_enable(side, EV_READ | EV_WRITE);
    return side;
}

struct tls_relay *tls_relay_open(struct event_base *base, int fd, const struct http_port *port,
                                 const union address *peer, void (*ended)(void *context),
                                 void *context)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return NULL;
    int network_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (network_fd >= 0)
        ASSERT(dup3(pair[0], fd, O_CLOEXEC) == fd);
    close(pair[0]);
    if (network_fd < 0) {
        close(pair[1]);
        return NULL;
    }
    struct tls_relay *t = must_alloc(sizeof *t);
    *t = (struct tls_relay){.engine = tls_accept(port->tls, &peer->any),
                            .identity_tls = port->identity_tls,
                            .peer = *peer,
                            .ended = ended,
                            .context = context};
    t->network = open_side(t, base, network_fd);
    t->inner = open_side(t, base, pair[1]);
    return t;
}

int tls_relay_highest_fd(const struct tls_relay *relay)
{
    return GREATER(bufferevent_getfd(relay->network), bufferevent_getfd(relay->inner));
}

const char *tls_relay_subject(const struct tls_relay *relay)
{
    return relay->subject;
}

void tls_relay_free(struct tls_relay *relay)
{
    bufferevent_free(relay->network);
    bufferevent_free(relay->inner);
    tls_engine_free(relay->engine);
    buffer_free(&relay->wire);
    buffer_free(&relay->plain);
    free(relay);
}
