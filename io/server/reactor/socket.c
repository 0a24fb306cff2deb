#include "io/server/reactor/internal.h"

#include <errno.h>
#include <netinet/tcp.h>

/* One receive and one send at the most are in flight on a connection. A receive is armed only once
 * the last one's bytes are dealt with, which is what bounds a sender's share of a turn.
 *
 * Arming is a tenth of a small request's cost, so a session that keeps to small requests gets a
 * multishot receive. That has a pool of its own, which is all that a sudden flood can take before
 * the receive is ended. */

enum {
    MOST_PIECES = 32,
    SMALL_ARRIVALS_FOR_MULTISHOT = 8,
    LARGEST_RECEIVE_BYTES = 256 << 10,
    LARGEST_SEND_BYTES = 1 << 30
};

struct send_vector {
    struct msghdr message;
    struct iovec pieces[];
};

static struct buffer *own_receive_buffer(struct connection *connection)
{
    return connection->transport == TRANSPORT_PLAIN ? &connection->input : &connection->raw;
}

void socket_release_arrived(struct connection *connection)
{
    if (connection->pool != NULL)
        pool_return(connection->pool, connection->pool_index);
    connection->pool = NULL;
    connection->arrived = SLICE_NULL;
}

static void take_pooled(struct connection *connection, uint16_t index, size_t bytes)
{
    /* Only a multishot receive can bring more before the last has been looked at. */
    if (connection->arrived.size > 0)
        buffer_append(&connection->input, connection->arrived);
    socket_release_arrived(connection);
    struct reactor *reactor = connection->reactor;
    connection->pool = connection->multishot ? reactor->small_pool : reactor->pool;
    connection->pool_index = index;
    connection->arrived = slice_of(pool_buffer(connection->pool, index), bytes);
}

static void note_why_receive_ended(struct connection *connection, int32_t result)
{
    connection->wants_buffer = result == -ENOBUFS;
    if (result == 0) {
        connection->peer_finished = true;
        client_conn_lose(&connection->client, CONN_CLOSING);
    } else if (result < 0 && result != -ENOBUFS && result != -EINTR && result != -EAGAIN) {
        client_conn_lose(&connection->client, CONN_DROPPED);
    }
}

static struct traffic_meter *traffic_now(struct connection *connection)
{
    traffic_meter_advance(&connection->traffic, loop_now_us(connection->reactor->loop),
                          connection->client.statistics.packets_received);
    return &connection->traffic;
}

static void on_received(struct completion *completion, struct io_result result)
{
    struct connection *connection = CONTAINER_OF(completion, struct connection, received);
    size_t bytes = (size_t)GREATER(result.value, 0);
    connection->reactor->counters.bytes_received += (int64_t)bytes;
    traffic_now(connection)->received_bytes += (int64_t)bytes;
    if (result.has_buffer)
        take_pooled(connection, result.buffer, bytes);
    else
        own_receive_buffer(connection)->size += bytes;

    if (bytes == 0 || bytes >= SMALL_POOL_BUFFER_BYTES)
        connection->small_arrivals = 0;
    else if (!connection->multishot && connection->small_arrivals < SMALL_ARRIVALS_FOR_MULTISHOT)
        connection->small_arrivals++;
    /* Whatever ended a multishot receive, the bytes before it come first. If it was the end of the
     * input, the single receive that follows will meet that again. */
    if (!connection->multishot)
        note_why_receive_ended(connection, result.value);
    connection->receiving = connection->multishot = result.more;
    client_conn_set_ready(&connection->client);
}

static bool deserves_multishot(const struct connection *connection)
{
    const struct client_conn *client = &connection->client;
    return connection->small_arrivals == SMALL_ARRIVALS_FOR_MULTISHOT &&
           connection->transport == TRANSPORT_PLAIN && client->stage == CONN_IN_SESSION &&
           client->wait == CONN_WANTS_INPUT;
}

void socket_review_multishot(struct connection *connection)
{
    if (!connection->multishot || deserves_multishot(connection))
        return;
    connection->small_arrivals = 0;
    loop_cancel(connection->reactor->loop, &connection->received);
}

void socket_receive(struct connection *connection)
{
    struct reactor *reactor = connection->reactor;
    connection->receiving = true;
    /* The rest of a large frame goes straight to its place. The room follows what has really come,
     * not what was announced. */
    if (connection->wants_buffer || connection->input.size >= POOL_BUFFER_BYTES) {
        size_t room = LESSER(GREATER(connection->input.size * 4, (size_t)POOL_BUFFER_BYTES / 8),
                             (size_t)LARGEST_RECEIVE_BYTES);
        loop_receive(reactor->loop, &connection->received, connection->fd,
                     buffer_reserve(own_receive_buffer(connection), room), room);
        return;
    }
    connection->multishot = deserves_multishot(connection);
    if (connection->multishot)
        loop_receive_multishot(reactor->loop, &connection->received, connection->fd,
                               reactor->small_pool);
    else
        loop_receive_pooled(reactor->loop, &connection->received, connection->fd, reactor->pool);
}

static void on_sent(struct completion *completion, struct io_result result)
{
    struct connection *connection = CONTAINER_OF(completion, struct connection, sent);
    struct client_conn *client = &connection->client;
    connection->sending = false;
    free(connection->vector);
    connection->vector = NULL;
    if (result.value < 0 && result.value != -EINTR && result.value != -EAGAIN) {
        client_conn_lose(client, CONN_DROPPED);
        return;
    }
    size_t bytes = (size_t)GREATER(result.value, 0);
    connection->reactor->counters.bytes_sent += (int64_t)bytes;
    traffic_now(connection)->sent_bytes += (int64_t)bytes;
    output_advance(&connection->wire, bytes);
    client->sending_bytes -= LESSER(bytes, client->sending_bytes);
    if (output_unsent_bytes(&connection->wire) == 0) {
        output_free(&connection->wire);
        client_conn_charge_output(client);
    }

    /* Its pings wait unread behind the pause, but a client that takes its replies is alive. */
    if (client->wait == CONN_AWAITS_OUTPUT)
        client_conn_touch(client);
    /* Events that came meanwhile have their own place in a line. */
    if (client->sending_bytes > 0 ||
        (connection->sends_again && client_conn_backlog_bytes(client) > 0) ||
        connection->tls != NULL || client->wait == CONN_AWAITS_OUTPUT ||
        client_conn_is_closing(client))
        client_conn_set_ready(client);
}

void socket_send(struct connection *connection)
{
    struct slice pieces[MOST_PIECES];
    size_t count = output_peek(&connection->wire, pieces, MOST_PIECES);
    struct loop *loop = connection->reactor->loop;
    connection->sending = true;
    /* The shutdown that follows the last send pushes it out, in one packet with the FIN. */
    const struct client_conn *client = &connection->client;
    bool is_last = client->stage == CONN_CLOSING && connection->transport == TRANSPORT_PLAIN &&
                   !connection->on_worker && output_unsent_bytes(&client->output) == 0;
    if (count == 1) {
        pieces[0].size = LESSER(pieces[0].size, (size_t)LARGEST_SEND_BYTES);
        loop_send(loop, &connection->sent, connection->fd, pieces[0], is_last ? MSG_MORE : 0);
        return;
    }
    struct send_vector *vector = must_alloc(sizeof *vector + count * sizeof(struct iovec));
    vector->message = (struct msghdr){.msg_iov = vector->pieces, .msg_iovlen = count};
    for (size_t i = 0; i < count; i++)
        vector->pieces[i] = (struct iovec){(void *)pieces[i].data, pieces[i].size};
    connection->vector = vector;
    loop_send_message(loop, &connection->sent, connection->fd, &vector->message);
}

void socket_set_user_timeout(struct connection *connection)
{
    unsigned timeout_ms = (unsigned)connection->client.timeout_ms;
    connection->has_user_timeout = true;
    setsockopt(connection->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
}

void socket_init(struct connection *connection)
{
    connection->received.done = on_received;
    connection->sent.done = on_sent;
}
