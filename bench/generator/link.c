#include "bench/generator/link.h"

#include "io/loop/operations.h"
#include "io/tls/engine.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    MIN_BUFFERS = 16,
    MIN_BUFFER_BYTES = 2048,
    MAX_BUFFER_BYTES = 256 << 10,
    MAX_POOL_BYTES = 64 << 20,
    /* Well inside the local ports that one source address has. */
    CONNECTIONS_PER_SOURCE = 10000,
};

enum sending {
    SENDING_NOTHING,
    SENDING_ALOUD,
    SENDING_SILENTLY,
};

struct link_pool {
    struct loop *loop;
    const struct link_events *events;
    struct buffer_pool *buffers;
    struct buffer plain; /* TLS: what was just decrypted */
    struct list links;
};

struct link {
    struct link_pool *pool;
    void *owner; /* NULL once closed */
    int fd;
    unsigned operations;
    bool open;
    enum sending sending;
    struct buffer wire;
    struct completion received;
    struct completion sent;
    struct completion connected;
    struct tls_engine *tls;
    struct buffer records; /* TLS: waiting for the send in flight */
    struct list in_pool;
};

static size_t power_of_two_for(size_t wanted, size_t least, size_t most)
{
    size_t power = least;
    while (power < wanted && power < most)
        power *= 2;
    return power;
}

struct link_pool *link_pool_create(struct loop *loop, const struct link_events *events,
                                   size_t links, size_t burst_bytes, struct error *error)
{
    /* Prefaulted, so that no page fault falls into a measurement. */
    struct pool_options options = {.prefault = true};
    options.buffer_count = power_of_two_for(2 * links, MIN_BUFFERS, MOST_POOL_BUFFERS);
    options.buffer_bytes =
        power_of_two_for(burst_bytes, MIN_BUFFER_BYTES,
                         LESSER(MAX_BUFFER_BYTES, MAX_POOL_BYTES / options.buffer_count));
    struct buffer_pool *buffers = loop_add_pool(loop, options, error);
    if (buffers == NULL)
        return NULL;
    struct link_pool *pool = must_alloc(sizeof *pool);
    *pool = (struct link_pool){.loop = loop, .events = events, .buffers = buffers};
    list_init(&pool->links);
    return pool;
}

static void link_free(struct link *link)
{
    close(link->fd);
    list_remove(&link->in_pool);
    tls_engine_free(link->tls);
    buffer_free(&link->wire);
    buffer_free(&link->records);
    free(link);
}

void link_pool_free(struct link_pool *pool)
{
    LIST_EACH (entry, &pool->links)
        link_free(CONTAINER_OF(entry, struct link, in_pool));
    buffer_free(&pool->plain);
    free(pool);
}

static void end_operation(struct link *link)
{
    if (--link->operations == 0 && link->owner == NULL)
        link_free(link);
}

static void report_loss(struct link *link, const char *reason)
{
    if (link->owner != NULL)
        link->pool->events->lost(link->owner, reason);
}

static void report_writable(struct link *link)
{
    if (link->owner != NULL && link_is_writable(link))
        link->pool->events->writable(link->owner);
}

static void transmit(struct link *link, struct buffer *bytes, bool silent)
{
    struct buffer spent = link->wire;
    link->wire = *bytes;
    *bytes = spent;
    bytes->size = 0;

    /* A silent send that fails is noticed by the receive. */
    loop_send(link->pool->loop, silent ? NULL : &link->sent, link->fd, buffer_slice(&link->wire),
              MSG_WAITALL);
    link->sending = silent ? SENDING_SILENTLY : SENDING_ALOUD;
    link->operations += !silent;
}

static void transmit_records(struct link *link)
{
    if (link->records.size > 0 && link->sending == SENDING_NOTHING && link->owner != NULL)
        transmit(link, &link->records, false);
}

static void on_sent(struct completion *completion, struct io_result result)
{
    struct link *link = CONTAINER_OF(completion, struct link, sent);
    link->sending = SENDING_NOTHING;
    if (result.value != (int32_t)link->wire.size)
        report_loss(link, strerror(result.value < 0 ? -result.value : EPIPE));
    transmit_records(link);
    report_writable(link);
    end_operation(link);
}

static void receive_records(struct link *link, struct slice input)
{
    enum tls_status status = TLS_OK;
    bool was_open = link->open;
    if (!link->open) {
        status = tls_handshake(link->tls, input, &link->records);
        link->open = status == TLS_OK;
        input = SLICE_NULL;
    }
    struct buffer *plain = &link->pool->plain;
    plain->size = 0;
    if (link->open)
        status = tls_decrypt(link->tls, input, plain, &link->records);
    if (plain->size > 0)
        link->pool->events->received(link->owner, buffer_slice(plain));
    if (status == TLS_FAILED || status == TLS_CLOSED)
        report_loss(link, status == TLS_FAILED ? tls_failure(link->tls) : "closed by the server");
    transmit_records(link);
    if (!was_open)
        report_writable(link);
}

static void start_receiving(struct link *link)
{
    loop_receive_multishot(link->pool->loop, &link->received, link->fd, link->pool->buffers);
    link->operations++;
}

static void on_received(struct completion *completion, struct io_result result)
{
    struct link *link = CONTAINER_OF(completion, struct link, received);
    struct link_pool *pool = link->pool;
    if (result.value > 0 && link->owner != NULL) {
        struct slice bytes = slice_of(pool_buffer(pool->buffers, result.buffer), result.value);
        if (link->tls != NULL)
            receive_records(link, bytes);
        else
            pool->events->received(link->owner, bytes);
    }
    if (result.has_buffer)
        pool_return(pool->buffers, result.buffer);
    if (result.more)
        return;
    if (result.value <= 0 && result.value != -ENOBUFS)
        report_loss(link, result.value == 0 ? "closed by the server" : strerror(-result.value));
    if (link->owner != NULL)
        start_receiving(link);
    end_operation(link);
}

static void on_connected(struct completion *completion, struct io_result result)
{
    struct link *link = CONTAINER_OF(completion, struct link, connected);
    if (result.value < 0)
        report_loss(link, strerror(-result.value));
    if (link->owner != NULL) {
        start_receiving(link);
        link->open = link->tls == NULL;
        if (link->open)
            report_writable(link);
        else
            receive_records(link, SLICE_NULL);
    }
    end_operation(link);
}

/* One source address has some 28,000 ports towards one server, but all of 127/8 is ours. */
static int choose_source(int fd, const struct server *server, size_t ordinal)
{
    const struct sockaddr_in *to = (const struct sockaddr_in *)&server->address;
    if (ordinal < CONNECTIONS_PER_SOURCE || to->sin_family != AF_INET ||
        ntohl(to->sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET)
        return 0;
    struct sockaddr_in from = {.sin_family = AF_INET,
                               .sin_addr.s_addr =
                                   htonl(INADDR_LOOPBACK + ordinal / CONNECTIONS_PER_SOURCE)};
    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    return bind(fd, (struct sockaddr *)&from, sizeof from);
}

struct link *link_open(struct link_pool *pool, const struct server *server, struct tls_context *tls,
                       size_t ordinal, void *owner)
{
    int fd = socket(server->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        choose_source(fd, server, ordinal) < 0) {
        int cause = errno;
        close(fd);
        errno = cause;
        return NULL;
    }
    const struct sockaddr *address = (const struct sockaddr *)&server->address;
    struct link *link = must_alloc(sizeof *link);
    *link = (struct link){.pool = pool,
                          .owner = owner,
                          .fd = fd,
                          .operations = 1,
                          .received.done = on_received,
                          .sent.done = on_sent,
                          .connected.done = on_connected,
                          .tls = tls != NULL ? tls_connect(tls, server->host, address) : NULL};
    list_append(&pool->links, &link->in_pool);
    loop_connect(pool->loop, &link->connected, fd, address, server->address_bytes);
    /* Or the server would hear of no connection until a whole burst of them was made. */
    loop_submit(pool->loop);
    return link;
}

void link_close(struct link *link)
{
    /* Ends the connect or the receive, one of which is always in flight. */
    link->owner = NULL;
    shutdown(link->fd, SHUT_RDWR);
}

bool link_is_writable(const struct link *link)
{
    return link->open && link->sending == SENDING_NOTHING;
}

void link_send(struct link *link, struct buffer *bytes, bool silent)
{
    if (link->tls == NULL) {
        transmit(link, bytes, silent);
        return;
    }
    enum tls_status status = tls_encrypt(link->tls, buffer_slice(bytes), &link->records);
    bytes->size = 0;
    if (status == TLS_OK)
        transmit(link, &link->records, silent);
    else
        report_loss(link, tls_failure(link->tls));
}

void link_confirm(struct link *link)
{
    if (link->sending == SENDING_SILENTLY)
        link->sending = SENDING_NOTHING;
}
