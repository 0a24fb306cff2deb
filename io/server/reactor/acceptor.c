#include "io/os/descriptors.h"
#include "io/os/listen.h"
#include "io/os/operator_socket.h"
#include "io/server/reactor/inspect.h"
#include "io/server/reactor/internal.h"

#include <errno.h>
#include <unistd.h>

enum {
    ACCEPTS_PER_TURN = 1024,
    RETRY_MS = 50,
    WARNING_INTERVAL_MS = 1000,
    /* Any longer, and the queue would fill with connections that their clients have given up. */
    LONGEST_DELAY_US = 2 * 1000 * 1000,
};

struct listener {
    struct acceptor *acceptor;
    int fd;
    int32_t port;
    enum transport transport;
    struct completion readable;
    struct timer retry;
    bool awaiting;                /* `readable` is in flight, perhaps on a socket since closed */
    struct client_listener shown; /* under the lock */
};

struct address_count {
    struct table_link by_host;
    int32_t connections;
};

struct accepted {
    struct deadline_link in_delayed;
    int fd;
    union address peer;
    enum transport transport;
};

struct acceptor {
    struct reactor_group *reactor_group;
    struct listener plain;
    struct listener secure;
    unsigned next_reactor;
    int64_t first_reserved_descriptor;
    int64_t warned_ms;
    struct rate_limiter *per_address; /* NULL if new connections are not limited */
    struct deadline_heap delayed;
    struct timer delay_timer;

    /* Connections end on every reactor. This is taken once as each opens and once as it closes. */
    pthread_mutex_t lock;
    struct table hosts;
    int32_t connections;
};

static struct reactor *home_of(const struct acceptor *acceptor)
{
    return acceptor->reactor_group->reactors[0];
}

/* Seeded and 64 bits wide, so it can stand for the address. */
static uint64_t hash_host(const union address *peer)
{
    if (peer->any.sa_family == AF_INET)
        return hash_bytes(slice_of(&peer->v4.sin_addr, sizeof peer->v4.sin_addr));
    return hash_bytes(slice_of(&peer->v6.sin6_addr, sizeof peer->v6.sin6_addr));
}

/* Returns the limit that forbids another connection, or NULL once it is counted. */
static const char *count_in(struct acceptor *acceptor, const union address *peer)
{
    const struct client_settings *limits =
        &settings_current(acceptor->reactor_group->settings)->client;
    const char *limit = NULL;
    uint64_t hash = hash_host(peer);
    pthread_mutex_lock(&acceptor->lock);
    struct table_link *link = table_find(&acceptor->hosts, hash);
    struct address_count *host =
        link != NULL ? CONTAINER_OF(link, struct address_count, by_host) : NULL;
    if (limits->max_connections > 0 && acceptor->connections >= limits->max_connections) {
        limit = "maxCnxns is reached";
    } else if (host != NULL && limits->max_connections_per_address > 0 &&
               host->connections >= limits->max_connections_per_address) {
        limit = "its address has reached maxClientCnxns";
    } else {
        if (host == NULL) {
            host = must_zalloc(sizeof *host);
            table_insert(&acceptor->hosts, &host->by_host, hash);
        }
        host->connections++;
        acceptor->connections++;
    }
    pthread_mutex_unlock(&acceptor->lock);
    return limit;
}

void acceptor_release(struct acceptor *acceptor, const union address *peer)
{
    pthread_mutex_lock(&acceptor->lock);
    struct table_link *link = table_find(&acceptor->hosts, hash_host(peer));
    ASSERT(link != NULL);
    struct address_count *host = CONTAINER_OF(link, struct address_count, by_host);
    acceptor->connections--;
    if (--host->connections == 0) {
        table_remove(&acceptor->hosts, link);
        free(host);
    }
    pthread_mutex_unlock(&acceptor->lock);
}

static bool may_warn(struct acceptor *acceptor)
{
    int64_t now_ms = loop_now_ms(home_of(acceptor)->loop);
    if (now_ms - acceptor->warned_ms < WARNING_INTERVAL_MS)
        return false;
    acceptor->warned_ms = now_ms;
    return true;
}

static void hand_over(struct acceptor *acceptor, const struct accepted *accepted)
{
    struct reactor_group *reactor_group = acceptor->reactor_group;
    connection_hand_over(
        reactor_group->reactors[acceptor->next_reactor++ % reactor_group->reactor_count],
        accepted->fd, &accepted->peer, accepted->transport);
}

static void release_delayed(struct timer *timer)
{
    struct acceptor *acceptor = CONTAINER_OF(timer, struct acceptor, delay_timer);
    struct loop *loop = home_of(acceptor)->loop;
    for (struct deadline_link *link;
         (link = deadline_heap_take_due(&acceptor->delayed, loop_now_us(loop))) != NULL;) {
        struct accepted *accepted = CONTAINER_OF(link, struct accepted, in_delayed);
        hand_over(acceptor, accepted);
        free(accepted);
    }
    if (deadline_heap_count(&acceptor->delayed) > 0)
        loop_set_timer(loop, timer, deadline_heap_due_us(&acceptor->delayed) / 1000 + 1);
}

/* Hands a counted connection over, now or once its address's rate allows. Returns NULL, or the
 * reason why it did neither. */
static const char *hand_over_within_rate(struct acceptor *acceptor, struct accepted accepted)
{
    int64_t now_us = loop_now_us(home_of(acceptor)->loop), due_us = now_us;
    if (acceptor->per_address != NULL) {
        struct rate_bucket *bucket =
            rate_bucket_open(acceptor->per_address, hash_host(&accepted.peer), now_us);
        due_us = rate_bucket_reserve(bucket, now_us, LONGEST_DELAY_US);
        rate_bucket_close(bucket);
    }
    if (due_us - now_us > LONGEST_DELAY_US) {
        acceptor_release(acceptor, &accepted.peer);
        return "too many wait for paddock.connectionsPerSecondPerAddress";
    }
    if (due_us == now_us) {
        hand_over(acceptor, &accepted);
        return NULL;
    }
    struct accepted *waiting = must_alloc(sizeof *waiting);
    *waiting = accepted;
    waiting->in_delayed.due_us = due_us;
    deadline_heap_insert(&acceptor->delayed, &waiting->in_delayed);
    home_of(acceptor)->counters.connections_delayed++;
    release_delayed(&acceptor->delay_timer);
    return NULL;
}

static void deal_out(struct listener *listener, int fd, const union address *peer)
{
    struct acceptor *acceptor = listener->acceptor;
    const char *refusal = fd >= acceptor->first_reserved_descriptor
                              ? "the limit on open files is nearly reached"
                              : count_in(acceptor, peer);
    if (refusal == NULL)
        refusal = hand_over_within_rate(
            acceptor, (struct accepted){.fd = fd, .peer = *peer, .transport = listener->transport});
    if (refusal != NULL) {
        home_of(acceptor)->counters.rejected++;
        if (may_warn(acceptor))
            log_warn("refusing a connection from %s: %s", address_host_text(peer).text, refusal);
        close(fd);
    }
}

static void await_clients(struct listener *listener)
{
    if (listener->fd < 0 || listener->awaiting)
        return;
    listener->awaiting = true;
    loop_await_readable(home_of(listener->acceptor)->loop, &listener->readable, listener->fd);
}

static void on_retry(struct timer *timer)
{
    await_clients(CONTAINER_OF(timer, struct listener, retry));
}

static void on_readable(struct completion *completion, struct io_result result)
{
    (void)result;
    struct listener *listener = CONTAINER_OF(completion, struct listener, readable);
    listener->awaiting = false;
    for (int i = 0; i < ACCEPTS_PER_TURN && listener->fd >= 0; i++) {
        union address peer = {0};
        socklen_t size = sizeof peer;
        int fd = accept4(listener->fd, &peer.any, &size, SOCK_CLOEXEC);
        if (fd >= 0) {
            peer = address_unmapped(&peer);
            deal_out(listener, fd, &peer);
        } else if (errno == EAGAIN) {
            break;
        } else if (errno != ECONNABORTED && errno != EINTR) {
            if (may_warn(listener->acceptor))
                log_warn("cannot accept a connection: %s", strerror(errno));
            struct loop *loop = home_of(listener->acceptor)->loop;
            loop_set_timer(loop, &listener->retry, loop_now_ms(loop) + RETRY_MS);
            return;
        }
    }
    await_clients(listener);
}

static void publish_listener(struct listener *listener)
{
    struct client_listener shown = {.is_open = listener->fd >= 0};
    if (shown.is_open) {
        socklen_t size = sizeof shown.address;
        ASSERT(getsockname(listener->fd, &shown.address.any, &size) == 0);
        shown.address = address_unmapped(&shown.address);
        shown.inode = socket_inode(listener->fd);
    }
    pthread_mutex_lock(&listener->acceptor->lock);
    listener->shown = shown;
    pthread_mutex_unlock(&listener->acceptor->lock);
}

struct client_listener reactor_group_listener(const struct reactor_group *reactor_group,
                                              bool secure)
{
    struct acceptor *acceptor = reactor_group->acceptor;
    pthread_mutex_lock(&acceptor->lock);
    struct client_listener shown = secure ? acceptor->secure.shown : acceptor->plain.shown;
    pthread_mutex_unlock(&acceptor->lock);
    return shown;
}

static int open_listener(struct acceptor *acceptor, struct listener *listener,
                         struct listen_address address, enum transport transport,
                         struct error *error)
{
    *listener = (struct listener){
        acceptor, -1, -1, transport, .readable.done = on_readable, .retry.fire = on_retry};
    if (address.port < 0)
        return 0;
    const struct client_settings *client = &acceptor->reactor_group->settings->client;
    struct listen_options options = {transport == TRANSPORT_HANDSHAKE ? "secure client" : "client",
                                     client->listen_backlog, client->tcp_keep_alive};
    union address bound;
    listener->fd = listen_on(address.host, (uint16_t)address.port, options, &bound, error);
    if (listener->fd < 0)
        return -1;
    listener->port = address_port(&bound);
    publish_listener(listener);
    log_info("the %s port is %s", options.purpose, address_text(&bound).text);
    return 0;
}

void acceptor_renew_rate(void *context)
{
    struct acceptor *acceptor = context;
    const struct settings *settings = settings_current(acceptor->reactor_group->settings);
    rate_limiter_destroy(acceptor->per_address);
    acceptor->per_address = rate_limiter_create(settings->rates.connections_per_address);
}

struct acceptor *acceptor_create(struct reactor_group *reactor_group, struct error *error)
{
    struct acceptor *acceptor = must_zalloc(sizeof *acceptor);
    acceptor->reactor_group = reactor_group;
    acceptor->secure.fd = -1;
    acceptor_renew_rate(acceptor);
    acceptor->delay_timer.fire = release_delayed;
    pthread_mutex_init(&acceptor->lock, NULL);
    acceptor->first_reserved_descriptor = descriptor_reserve().first;

    const struct client_settings *client = &reactor_group->settings->client;
    enum transport plain = client->port_unification ? TRANSPORT_UNDECIDED : TRANSPORT_PLAIN;
    if (open_listener(acceptor, &acceptor->plain, client->plain, plain, error) < 0 ||
        open_listener(acceptor, &acceptor->secure, client->secure, TRANSPORT_HANDSHAKE, error) <
            0) {
        acceptor_stop(acceptor);
        acceptor_destroy(acceptor);
        return NULL;
    }
    return acceptor;
}

void acceptor_start(void *context)
{
    struct acceptor *acceptor = context;
    await_clients(&acceptor->plain);
    await_clients(&acceptor->secure);
}

static void close_listener(struct listener *listener)
{
    if (listener->fd < 0)
        return;
    /* The armed poll holds the socket open, so closing alone would not stop it listening. */
    shutdown(listener->fd, SHUT_RDWR);
    loop_close(home_of(listener->acceptor)->loop, listener->fd);
    listener->fd = -1;
}

void acceptor_stop(void *context)
{
    struct acceptor *acceptor = context;
    close_listener(&acceptor->plain);
    close_listener(&acceptor->secure);
    for (struct deadline_link *link;
         (link = deadline_heap_take_due(&acceptor->delayed, INT64_MAX)) != NULL;) {
        struct accepted *accepted = CONTAINER_OF(link, struct accepted, in_delayed);
        acceptor_release(acceptor, &accepted->peer);
        close(accepted->fd);
        free(accepted);
    }
}

struct port_move {
    struct listener *listener;
    int fd;
    int32_t port;
};

/* Closing the old socket completes its poll, which then turns to the new one. */
static void move_port(void *context)
{
    const struct port_move *move = context;
    struct listener *listener = move->listener;
    close_listener(listener);
    listener->fd = move->fd;
    STORE_RELAXED(listener->port, move->port);
    publish_listener(listener);
    await_clients(listener);
}

void reactor_group_move_port(struct reactor_group *reactor_group, bool secure, int fd, int32_t port)
{
    struct acceptor *acceptor = reactor_group->acceptor;
    struct port_move move = {secure ? &acceptor->secure : &acceptor->plain, fd, port};
    loop_call(home_of(acceptor)->loop, move_port, &move);
}

void acceptor_destroy(struct acceptor *acceptor)
{
    ASSERT(acceptor->connections == 0);
    table_free(&acceptor->hosts);
    rate_limiter_destroy(acceptor->per_address);
    pthread_mutex_destroy(&acceptor->lock);
    free(acceptor);
}

int32_t acceptor_port(const struct acceptor *acceptor, bool secure)
{
    return secure ? LOAD_RELAXED(acceptor->secure.port) : LOAD_RELAXED(acceptor->plain.port);
}
