#include "bench/generator/tcp_conn.h"

#include "io/os/operations.h"
#include "io/security/tls/engine.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    MIN_BUFFERS = 16,
    MIN_BUFFER_BYTES = 2048,
    MAX_BUFFER_BYTES = 256 << 10,
    MAX_POOL_BYTES = 64 << 20,
    BULK_BUFFER_BYTES = 128 << 10,
    BULK_READS_AT_ONCE = 8,
    BULK_READS_PER_TURN = 32,
    /* Well inside the local ports that one source address has. */
    CONNECTIONS_PER_SOURCE = 10000,
};

enum sending {
    SENDING_NOTHING,
    SENDING_WITH_COMPLETION,
    SENDING_WITHOUT_COMPLETION,
};

struct tcp_conn_pool {
    struct loop *loop;
    const struct tcp_conn_events *events;
    struct buffer_pool *buffers;
    struct buffer plain; /* TLS: what was just decrypted */
    struct buffer bulk;
    struct list readable; /* of those that expect bulk */
    struct list conns;
};

struct tcp_conn {
    struct tcp_conn_pool *pool;
    void *owner; /* NULL once closed */
    int fd;
    unsigned operations;
    bool open;
    bool expects_bulk;
    enum sending sending;
    struct buffer wire;
    struct completion received;
    struct completion sent;
    struct completion connected;
    struct tls_engine *tls;
    struct buffer records; /* TLS: waiting for the send in flight */
    struct list in_pool;
    struct list in_readable;
};

static size_t power_of_two_for(size_t wanted, size_t least, size_t most)
{
    size_t power = least;
    while (power < wanted && power < most)
        power *= 2;
    return power;
}

struct tcp_conn_pool *tcp_conn_pool_create(struct loop *loop, const struct tcp_conn_events *events,
                                           size_t conns, size_t burst_bytes, struct error *error)
{
    /* Prefaulted, so that no page fault falls into a measurement. */
    struct pool_options options = {.prefault = true};
    options.buffer_count = power_of_two_for(2 * conns, MIN_BUFFERS, MOST_POOL_BUFFERS);
    options.buffer_bytes =
        power_of_two_for(burst_bytes, MIN_BUFFER_BYTES,
                         LESSER(MAX_BUFFER_BYTES, MAX_POOL_BYTES / options.buffer_count));
    struct buffer_pool *buffers = loop_add_pool(loop, options, error);
    if (buffers == NULL)
        return NULL;
    struct tcp_conn_pool *pool = must_alloc(sizeof *pool);
    *pool = (struct tcp_conn_pool){.loop = loop, .events = events, .buffers = buffers};
    list_init(&pool->conns);
    list_init(&pool->readable);
    return pool;
}

static void tcp_conn_free(struct tcp_conn *conn)
{
    list_remove(&conn->in_pool);
    tls_engine_free(conn->tls);
    buffer_free(&conn->wire);
    buffer_free(&conn->records);
    free(conn);
}

void tcp_conn_pool_free(struct tcp_conn_pool *pool)
{
    LIST_EACH (entry, &pool->conns) {
        struct tcp_conn *conn = CONTAINER_OF(entry, struct tcp_conn, in_pool);
        close(conn->fd);
        tcp_conn_free(conn);
    }
    buffer_free(&pool->plain);
    buffer_free(&pool->bulk);
    free(pool);
}

static void end_operation(struct tcp_conn *conn)
{
    if (--conn->operations > 0 || conn->owner != NULL)
        return;
    loop_close(conn->pool->loop, conn->fd);
    tcp_conn_free(conn);
}

static void report_loss(struct tcp_conn *conn, const char *reason)
{
    if (conn->owner != NULL)
        conn->pool->events->lost(conn->owner, reason);
}

static void report_writable(struct tcp_conn *conn)
{
    if (conn->owner != NULL && tcp_conn_is_writable(conn))
        conn->pool->events->writable(conn->owner);
}

static void transmit(struct tcp_conn *conn, struct buffer *bytes, bool silent)
{
    struct buffer spent = conn->wire;
    conn->wire = *bytes;
    *bytes = spent;
    bytes->size = 0;

    /* A silent send that fails is noticed by the receive. */
    loop_send(conn->pool->loop, silent ? NULL : &conn->sent, conn->fd, buffer_slice(&conn->wire),
              MSG_WAITALL);
    conn->sending = silent ? SENDING_WITHOUT_COMPLETION : SENDING_WITH_COMPLETION;
    conn->operations += !silent;
}

static void transmit_records(struct tcp_conn *conn)
{
    if (conn->records.size > 0 && conn->sending == SENDING_NOTHING && conn->owner != NULL)
        transmit(conn, &conn->records, false);
}

static void on_sent(struct completion *completion, struct io_result result)
{
    struct tcp_conn *conn = CONTAINER_OF(completion, struct tcp_conn, sent);
    conn->sending = SENDING_NOTHING;
    if (result.value != (int32_t)conn->wire.size)
        report_loss(conn, strerror(result.value < 0 ? -result.value : EPIPE));
    transmit_records(conn);
    report_writable(conn);
    end_operation(conn);
}

static void receive_records(struct tcp_conn *conn, struct slice input)
{
    enum tls_status status = TLS_OK;
    bool was_open = conn->open;
    if (!conn->open) {
        status = tls_handshake(conn->tls, input, &conn->records);
        conn->open = status == TLS_OK;
        input = SLICE_NULL;
    }
    struct buffer *plain = &conn->pool->plain;
    plain->size = 0;
    if (conn->open)
        status = tls_decrypt(conn->tls, input, plain, &conn->records);
    if (plain->size > 0)
        conn->pool->events->received(conn->owner, buffer_slice(plain));
    if (status == TLS_FAILED || status == TLS_CLOSED)
        report_loss(conn, status == TLS_FAILED ? tls_failure(conn->tls) : "closed by the server");
    transmit_records(conn);
    if (!was_open)
        report_writable(conn);
}

static void start_receiving(struct tcp_conn *conn)
{
    if (conn->expects_bulk)
        loop_await_readable(conn->pool->loop, &conn->received, conn->fd);
    else
        loop_receive_multishot(conn->pool->loop, &conn->received, conn->fd, conn->pool->buffers);
    conn->operations++;
}

static void deliver(struct tcp_conn *conn, struct slice bytes)
{
    if (conn->tls != NULL)
        receive_records(conn, bytes);
    else
        conn->pool->events->received(conn->owner, bytes);
}

static void on_readable(struct completion *completion, struct io_result result)
{
    (void)result;
    struct tcp_conn *conn = CONTAINER_OF(completion, struct tcp_conn, received);
    list_append(&conn->pool->readable, &conn->in_readable);
}

/* Returns how many reads it made. */
static int read_bulk(struct tcp_conn *conn)
{
    uint8_t *room = buffer_reserve(&conn->pool->bulk, BULK_BUFFER_BYTES);
    int reads = 0;
    while (reads < BULK_READS_AT_ONCE && conn->owner != NULL) {
        reads++;
        ssize_t bytes = recv(conn->fd, room, BULK_BUFFER_BYTES, MSG_DONTWAIT);
        if (bytes > 0)
            deliver(conn, slice_of(room, (size_t)bytes));
        else if (bytes == 0 || errno != EAGAIN)
            report_loss(conn, bytes == 0 ? "closed by the server" : strerror(errno));
        if (bytes < BULK_BUFFER_BYTES)
            break;
    }
    if (conn->owner != NULL)
        start_receiving(conn);
    end_operation(conn);
    return reads;
}

bool tcp_conn_pool_has_bulk(void *pool)
{
    return !list_is_empty(&((struct tcp_conn_pool *)pool)->readable);
}

void tcp_conn_pool_read_bulk(struct tcp_conn_pool *pool)
{
    for (int reads = 0; reads < BULK_READS_PER_TURN && tcp_conn_pool_has_bulk(pool);)
        reads +=
            read_bulk(CONTAINER_OF(list_take_first(&pool->readable), struct tcp_conn, in_readable));
    if (tcp_conn_pool_has_bulk(pool))
        loop_gather_all(pool->loop);
}

static void on_received(struct completion *completion, struct io_result result)
{
    struct tcp_conn *conn = CONTAINER_OF(completion, struct tcp_conn, received);
    struct tcp_conn_pool *pool = conn->pool;
    if (result.value > 0 && conn->owner != NULL)
        deliver(conn, slice_of(pool_buffer(pool->buffers, result.buffer), result.value));
    if (result.has_buffer)
        pool_return(pool->buffers, result.buffer);
    if (result.more)
        return;
    if (result.value <= 0 && result.value != -ENOBUFS)
        report_loss(conn, result.value == 0 ? "closed by the server" : strerror(-result.value));
    if (conn->owner != NULL)
        start_receiving(conn);
    end_operation(conn);
}

static void on_connected(struct completion *completion, struct io_result result)
{
    struct tcp_conn *conn = CONTAINER_OF(completion, struct tcp_conn, connected);
    if (result.value < 0)
        report_loss(conn, strerror(-result.value));
    if (conn->owner != NULL) {
        start_receiving(conn);
        conn->open = conn->tls == NULL;
        if (conn->open)
            report_writable(conn);
        else
            receive_records(conn, SLICE_NULL);
    }
    end_operation(conn);
}

/* One source address has some 28,000 ports towards one server, but all of 127/8 is ours. */
static int choose_source(int fd, const struct server *server, size_t ordinal)
{
    const struct sockaddr_in *to = (const struct sockaddr_in *)&server->address;
    struct sockaddr_in from = {.sin_family = AF_INET, .sin_addr.s_addr = server->source};
    if (server->source == 0) {
        if (ordinal < CONNECTIONS_PER_SOURCE || to->sin_family != AF_INET ||
            ntohl(to->sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET)
            return 0;
        from.sin_addr.s_addr = htonl(INADDR_LOOPBACK + ordinal / CONNECTIONS_PER_SOURCE);
    }
    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    return bind(fd, (struct sockaddr *)&from, sizeof from);
}

struct tcp_conn *tcp_conn_open(struct tcp_conn_pool *pool, const struct server *server,
                               struct tls_context *tls, size_t ordinal, void *owner)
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
    struct tcp_conn *conn = must_alloc(sizeof *conn);
    *conn = (struct tcp_conn){.pool = pool,
                              .owner = owner,
                              .fd = fd,
                              .operations = 1,
                              .received.done = on_received,
                              .sent.done = on_sent,
                              .connected.done = on_connected,
                              .tls = tls != NULL ? tls_connect(tls, server->host, address) : NULL};
    list_append(&pool->conns, &conn->in_pool);
    loop_connect(pool->loop, &conn->connected, fd, address, server->address_bytes);
    /* Or the server would hear of no connection until a whole burst of them was made. */
    loop_submit(pool->loop);
    return conn;
}

void tcp_conn_expect_bulk(struct tcp_conn *conn)
{
    conn->expects_bulk = true;
    conn->received.done = on_readable;
}

void tcp_conn_close(struct tcp_conn *conn)
{
    /* Ends the connect or the receive, one of which is always in flight. */
    conn->owner = NULL;
    shutdown(conn->fd, SHUT_RDWR);
}

bool tcp_conn_is_writable(const struct tcp_conn *conn)
{
    return conn->open && conn->sending == SENDING_NOTHING;
}

void tcp_conn_send(struct tcp_conn *conn, struct buffer *bytes, bool silent)
{
    if (conn->tls == NULL) {
        transmit(conn, bytes, silent);
        return;
    }
    enum tls_status status = tls_encrypt(conn->tls, buffer_slice(bytes), &conn->records);
    bytes->size = 0;
    if (status == TLS_OK)
        transmit(conn, &conn->records, silent);
    else
        report_loss(conn, tls_failure(conn->tls));
}

void tcp_conn_confirm(struct tcp_conn *conn)
{
    if (conn->sending == SENDING_WITHOUT_COMPLETION)
        conn->sending = SENDING_NOTHING;
}
