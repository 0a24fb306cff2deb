/* dial.c: connects a link to one of a member's addresses. They are tried in turn, without waiting
 * for a silent one to time out, and the first that connects is kept. */
#include "io/server/peer/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>

enum {
    /* Well within an election timeout, and above the round trip in most ensembles. */
    NEXT_ATTEMPT_MS = 100
};

struct attempt {
    struct peer_socket *link;
    char *host;
    uint16_t port;
    struct name_query query;
    union address address;
    struct completion connect;
    int fd; /* -1 unless a connect is in flight */
};

struct dial {
    struct peer_socket *link;
    int64_t member_id;
    char *principal_host;
    struct timer next;
    size_t first;
    size_t started;
    size_t failed;
    size_t connected;
    size_t count;
    struct attempt attempts[];
};

/* Members that share an entry only start from each other's place. */
static uint8_t *first_address_of(const struct peer_socket *link)
{
    return &link->peers
                ->first_address[link->port == PEER_PORT_ELECTION][(uint8_t)link->dial->member_id];
}

static void start_next(struct dial *dial)
{
    struct peers *peers = dial->link->peers;
    struct attempt *attempt = &dial->attempts[(dial->first + dial->started++) % dial->count];
    timer_cancel(&dial->next);
    if (dial->started < dial->count)
        loop_set_timer(peers->options.loop, &dial->next,
                       loop_now_ms(peers->options.loop) + NEXT_ATTEMPT_MS);
    resolver_ask(peers->resolver, &attempt->query, attempt->host, attempt->port);
}

static void on_next(struct timer *timer)
{
    start_next(CONTAINER_OF(timer, struct dial, next));
}

/* `what` is NULL for a failure that needs no warning, since members do stop. */
static void fail(struct attempt *attempt, const char *what, const char *reason)
{
    struct peer_socket *link = attempt->link;
    struct dial *dial = link->dial;
    link->dialled_host = attempt->host;
    if (what != NULL)
        peer_socket_warn(link, what, reason);
    if (++dial->failed == dial->count)
        peer_socket_break(link, reason);
    else if (dial->started < dial->count)
        start_next(dial);
}

static void keep(struct attempt *attempt, int fd)
{
    struct peer_socket *link = attempt->link;
    struct dial *dial = link->dial;
    dial_cancel(link);
    link->fd = fd;
    link->address = attempt->address;
    link->dialled_host = attempt->host;
    dial->connected = (size_t)(attempt - dial->attempts);
    /* A proxy may accept for a member that it cannot reach, or the certificate may not name this
     * host. So the next dial starts elsewhere, unless dial_confirm is called. */
    *first_address_of(link) = (uint8_t)(dial->connected + 1);
    if (dial->connected != dial->first)
        log_debug("member %" PRId64 " is reached at %s, since %s has not answered", dial->member_id,
                  attempt->host, dial->attempts[dial->first].host);
    peer_socket_begin_handshake(link);
}

static void on_connect(struct completion *completion, struct io_result result)
{
    struct attempt *attempt = CONTAINER_OF(completion, struct attempt, connect);
    struct peer_socket *link = attempt->link;
    struct loop *loop = link->peers->options.loop;
    int fd = attempt->fd;
    attempt->fd = -1;
    bool wanted = peer_socket_release(link) && link->phase == LINK_DIALLING;
    if (wanted && result.value >= 0) {
        keep(attempt, fd);
        return;
    }
    loop_close(loop, fd);
    if (wanted)
        fail(attempt, NULL, strerror(-result.value));
}

static void on_resolved(struct name_query *query, const union address *address, const char *failure)
{
    struct attempt *attempt = CONTAINER_OF(query, struct attempt, query);
    if (address == NULL) {
        fail(attempt, "no address", failure);
        return;
    }
    attempt->address = *address;
    attempt->fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (attempt->fd < 0) {
        fail(attempt, "no socket", strerror(errno));
        return;
    }
    const struct peer_options *options = &attempt->link->peers->options;
    int on = 1;
    setsockopt(attempt->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (options->settings->quorum.tcp_keep_alive)
        setsockopt(attempt->fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    attempt->link->holds++;
    loop_connect(options->loop, &attempt->connect, attempt->fd, &attempt->address.any,
                 address_size(address));
}

void dial_start(struct peer_socket *link, const struct dial_target *target)
{
    ASSERT(target->count > 0);
    struct dial *dial = must_zalloc(sizeof *dial + target->count * sizeof dial->attempts[0]);
    link->dial = dial;
    dial->link = link;
    dial->member_id = target->member_id;
    dial->principal_host = must_strdup(target->principal_host);
    dial->next.fire = on_next;
    dial->count = target->count;
    dial->first = *first_address_of(link) % dial->count;
    for (size_t i = 0; i < dial->count; i++) {
        dial->attempts[i] = (struct attempt){.link = link,
                                             .host = must_strdup(target->addresses[i].host),
                                             .port = (uint16_t)target->addresses[i].port,
                                             .query.done = on_resolved,
                                             .connect.done = on_connect,
                                             .fd = -1};
    }
    link->dialled_host = dial->attempts[dial->first].host;
    start_next(dial);
}

void dial_confirm(struct peer_socket *link)
{
    *first_address_of(link) = (uint8_t)link->dial->connected;
}

const char *dial_principal_host(const struct dial *dial)
{
    return dial->principal_host;
}

void dial_cancel(struct peer_socket *link)
{
    struct dial *dial = link->dial;
    timer_cancel(&dial->next);
    for (struct attempt *attempt = dial->attempts; attempt < dial->attempts + dial->count;
         attempt++) {
        name_query_cancel(&attempt->query);
        if (attempt->fd >= 0)
            loop_cancel(link->peers->options.loop, &attempt->connect);
    }
}

void dial_free(struct dial *dial)
{
    if (dial == NULL)
        return;
    for (size_t i = 0; i < dial->count; i++)
        free(dial->attempts[i].host);
    free(dial->principal_host);
    free(dial);
}
