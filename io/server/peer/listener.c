#include "io/server/peer/listener.h"

#include "io/os/listen.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    /* electionPortBindRetry counts ZooKeeper's attempts, which are this far apart. Ours come sooner
     * and last as long: a killed predecessor holds the port for only a few milliseconds. */
    RETRY_UNIT_MS = 1000,
    FIRST_PAUSE_MS = 5,
    ACCEPT_PAUSE_MS = 100,
};

static void accept_next(struct peer_listener *listener)
{
    if (!listener->listening || listener->accepting)
        return;
    listener->accepting = true;
    listener->peer_size = sizeof listener->peer;
    loop_accept(listener->loop, &listener->accept, listener->fd, &listener->peer.any,
                &listener->peer_size);
}

static void on_accept(struct completion *completion, struct io_result result)
{
    struct peer_listener *listener = CONTAINER_OF(completion, struct peer_listener, accept);
    listener->accepting = false;
    if (result.value >= 0 && listener->listening) {
        union address peer = address_unmapped(&listener->peer);
        listener->accepted(listener, result.value, &peer);
    } else if (result.value >= 0) {
        close(result.value);
    } else if (listener->listening && result.value != -EINVAL && result.value != -ECANCELED &&
               result.value != -ECONNABORTED) {
        /* Out of descriptors, most likely: trying again at once would spin. */
        log_debug("cannot accept on the %s port: %s", listener->purpose, strerror(-result.value));
        loop_set_timer(listener->loop, &listener->retry,
                       loop_now_ms(listener->loop) + ACCEPT_PAUSE_MS);
        return;
    }
    accept_next(listener);
}

/* Whether another address of the same port works, or still may. */
static bool has_alternative(const struct peer_listener *listener)
{
    for (size_t i = 0; listener->set != NULL && i < MEMBER_MAX_ADDRESSES; i++) {
        const struct peer_listener *other = &listener->set->listeners[i];
        if (other != listener && other->port != 0 && !other->overdue)
            return true;
    }
    return false;
}

/* Two names may have one address. */
static bool is_covered(const struct peer_listener *listener, const union address *address)
{
    for (size_t i = 0; listener->set != NULL && i < MEMBER_MAX_ADDRESSES; i++) {
        const struct peer_listener *other = &listener->set->listeners[i];
        if (other->listening && other->port == listener->port &&
            address_same_host(&other->bound, address))
            return true;
    }
    return false;
}

static void retry_or_give_up(struct peer_listener *listener, const char *reason)
{
    int64_t now_ms = loop_now_ms(listener->loop);
    int64_t failing_ms = now_ms - listener->failing_since_ms;
    int64_t patience_ms = (int64_t)listener->settings->election_bind_retries * RETRY_UNIT_MS;
    if (listener->optional && failing_ms >= RETRY_UNIT_MS) {
        if (!listener->overdue)
            log_warn("%s; going on without it until it can be used", reason);
        listener->overdue = true;
    } else if (patience_ms > 0 && failing_ms >= patience_ms) {
        if (!has_alternative(listener))
            fatal(listener->failure_code, "%s", reason);
        if (!listener->overdue)
            log_warn("%s; going on with the other addresses until this one can be used", reason);
        listener->overdue = true;
    } else if (failing_ms >= RETRY_UNIT_MS) {
        log_warn("%s; trying again", reason);
    }
    loop_set_timer(listener->loop, &listener->retry,
                   now_ms + LESSER(FIRST_PAUSE_MS + failing_ms / 2, RETRY_UNIT_MS));
}

static void on_resolved(struct name_query *query, const union address *found, const char *failure)
{
    struct peer_listener *listener = CONTAINER_OF(query, struct peer_listener, query);
    struct error error;
    if (found == NULL) {
        error_set(&error, "cannot listen on the %s port: %s", listener->purpose, failure);
        retry_or_give_up(listener, error.text);
        return;
    }
    if (is_covered(listener, found)) {
        /* A reconfig may take the other name away. */
        loop_set_timer(listener->loop, &listener->retry,
                       loop_now_ms(listener->loop) + RETRY_UNIT_MS);
        listener->failing_since_ms = loop_now_ms(listener->loop);
        return;
    }
    union address address = *found;
    struct listen_options options = {.purpose = listener->purpose,
                                     .keep_alive = listener->settings->tcp_keep_alive};
    listener->fd = listen_at(&address, options, &error);
    if (listener->fd < 0) {
        retry_or_give_up(listener, error.text);
        return;
    }
    log_info("listening on the %s port %s", listener->purpose, address_text(&address).text);
    listener->bound = address;
    listener->listening = true;
    listener->overdue = false;
    accept_next(listener);
}

static void on_retry(struct timer *timer)
{
    struct peer_listener *listener = CONTAINER_OF(timer, struct peer_listener, retry);
    if (listener->listening)
        accept_next(listener);
    else
        resolver_ask(listener->resolver, &listener->query, listener->host, listener->port);
}

static bool is_at(const struct peer_listener *listener, const char *host, int32_t port)
{
    return listener->port == port &&
           (listener->settings->listen_on_all_addresses || strcmp(listener->host, host) == 0);
}

void peer_listener_move(struct peer_listener *listener, const char *host, uint16_t port)
{
    if (listener->settings->listen_on_all_addresses)
        host = "0.0.0.0";
    if (is_at(listener, host, port))
        return;
    peer_listener_close(listener);
    snprintf(listener->host, sizeof listener->host, "%s", host);
    listener->port = port;
    listener->query.done = on_resolved;
    listener->retry.fire = on_retry;
    listener->accept.done = on_accept;
    listener->failing_since_ms = loop_now_ms(listener->loop);
    on_retry(&listener->retry);
}

void peer_listener_close(struct peer_listener *listener)
{
    name_query_cancel(&listener->query);
    timer_cancel(&listener->retry);
    listener->port = 0;
    listener->overdue = false;
    if (!listener->listening)
        return;
    listener->listening = false;
    /* An accept must reach the kernel while the number still means this socket. The shutdown
     * then ends it. */
    loop_submit(listener->loop);
    shutdown(listener->fd, SHUT_RDWR);
    loop_close(listener->loop, listener->fd);
}

void listener_set_init(struct listener_set *set, const struct peer_listener *model)
{
    for (size_t i = 0; i < MEMBER_MAX_ADDRESSES; i++) {
        set->listeners[i] = *model;
        set->listeners[i].set = set;
    }
}

static void close_unwanted(struct listener_set *set, const struct dial_target *self)
{
    for (size_t i = 0; i < MEMBER_MAX_ADDRESSES; i++) {
        bool wanted = false;
        for (size_t j = 0; j < self->count; j++)
            wanted |= is_at(&set->listeners[i], self->addresses[j].host, self->addresses[j].port);
        if (!wanted)
            peer_listener_close(&set->listeners[i]);
    }
}

/* The one that is there already, or else an unused one. */
static struct peer_listener *listener_for(struct listener_set *set, const char *host, int32_t port)
{
    struct peer_listener *unused = NULL;
    for (size_t i = MEMBER_MAX_ADDRESSES; i-- > 0;) {
        if (is_at(&set->listeners[i], host, port))
            return &set->listeners[i];
        if (set->listeners[i].port == 0)
            unused = &set->listeners[i];
    }
    ASSERT(unused != NULL);
    return unused;
}

void listener_set_move(struct listener_set *set, const struct dial_target *self)
{
    close_unwanted(set, self);
    for (size_t i = 0; i < self->count; i++) {
        const char *host = self->addresses[i].host;
        uint16_t port = (uint16_t)self->addresses[i].port;
        peer_listener_move(listener_for(set, host, port), host, port);
    }
}

void listener_set_close(struct listener_set *set)
{
    for (size_t i = 0; i < MEMBER_MAX_ADDRESSES; i++)
        peer_listener_close(&set->listeners[i]);
}

bool listener_set_is_accepting(const struct listener_set *set)
{
    for (size_t i = 0; i < MEMBER_MAX_ADDRESSES; i++) {
        if (set->listeners[i].accepting)
            return true;
    }
    return false;
}
