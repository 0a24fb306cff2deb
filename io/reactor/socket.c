#include "io/reactor/internal.h"

#include <liburing.h>

/* One receive and one send at the most are in flight on a connection. A receive is armed only once
 * the last one's bytes are dealt with, which is what bounds a sender's share of a turn. */

enum {
    MOST_PIECES = 32,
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

static void on_received(struct completion *completion, int32_t result, uint32_t flags)
{
    struct connection *connection = CONTAINER_OF(completion, struct connection, received);
    struct reactor *reactor = connection->reactor;
    size_t bytes = (size_t)GREATER(result, 0);
    connection->receiving = false;
    connection->wants_buffer = result == -ENOBUFS;
    reactor->counters.bytes_received += (int64_t)bytes;
    if (flags & IORING_CQE_F_BUFFER) {
        connection->pool_index = (int)(flags >> IORING_CQE_BUFFER_SHIFT);
        connection->arrived = slice_of(pool_buffer(&reactor->pool, connection->pool_index), bytes);
    } else {
        own_receive_buffer(connection)->size += bytes;
    }

    if (result == 0) {
        connection->peer_finished = true;
        caller_close(&connection->caller, CALLER_CLOSING);
    } else if (result < 0 && result != -ENOBUFS && result != -EINTR && result != -EAGAIN) {
        caller_close(&connection->caller, CALLER_DROPPED);
    }
    caller_attend(&connection->caller);
}

void socket_receive(struct connection *connection)
{
    struct io_uring_sqe *sqe = loop_sqe(connection->reactor->loop, &connection->received);
    connection->receiving = true;
    /* The rest of a large frame goes straight to its place. The room follows what has really come,
     * not what was announced. */
    if (connection->wants_buffer || connection->input.size >= POOL_BUFFER_BYTES) {
        size_t room = LESSER(GREATER(connection->input.size * 4, (size_t)POOL_BUFFER_BYTES / 8),
                             (size_t)LARGEST_RECEIVE_BYTES);
        io_uring_prep_recv(sqe, connection->fd,
                           buffer_reserve(own_receive_buffer(connection), room), room, 0);
        return;
    }
    io_uring_prep_recv(sqe, connection->fd, NULL, POOL_BUFFER_BYTES, 0);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = POOL_GROUP;
    sqe->ioprio |= IORING_RECVSEND_POLL_FIRST;
}

static void on_sent(struct completion *completion, int32_t result, uint32_t flags)
{
    (void)flags;
    struct connection *connection = CONTAINER_OF(completion, struct connection, sent);
    struct caller *caller = &connection->caller;
    connection->sending = false;
    free(connection->vector);
    connection->vector = NULL;
    if (result < 0 && result != -EINTR && result != -EAGAIN) {
        caller_close(caller, CALLER_DROPPED);
        return;
    }
    size_t bytes = (size_t)GREATER(result, 0);
    connection->reactor->counters.bytes_sent += (int64_t)bytes;
    output_advance(&connection->wire, bytes);
    caller->sending_bytes -= LESSER(bytes, caller->sending_bytes);
    if (output_unsent_bytes(&connection->wire) == 0)
        output_free(&connection->wire);

    /* Its pings wait unread behind the pause, but a client that takes its replies is alive. */
    if (caller->wait == CALLER_AWAITS_OUTPUT)
        caller_touch(caller);
    if (caller_backlog_bytes(caller) > 0 || connection->tls != NULL ||
        caller->wait == CALLER_AWAITS_OUTPUT || caller_is_closing(caller))
        caller_attend(caller);
}

void socket_send(struct connection *connection)
{
    struct slice pieces[MOST_PIECES];
    size_t count = output_peek(&connection->wire, pieces, MOST_PIECES);
    struct io_uring_sqe *sqe = loop_sqe(connection->reactor->loop, &connection->sent);
    connection->sending = true;
    /* The shutdown that follows the last send pushes it out, in one packet with the FIN. */
    const struct caller *caller = &connection->caller;
    bool is_last = caller->stage == CALLER_CLOSING && connection->transport == TRANSPORT_PLAIN &&
                   !connection->on_worker && output_unsent_bytes(&caller->output) == 0;
    if (count == 1) {
        io_uring_prep_send(sqe, connection->fd, pieces[0].data,
                           LESSER(pieces[0].size, (size_t)LARGEST_SEND_BYTES),
                           MSG_NOSIGNAL | (is_last ? MSG_MORE : 0));
        return;
    }
    struct send_vector *vector = must_alloc(sizeof *vector + count * sizeof(struct iovec));
    vector->message = (struct msghdr){.msg_iov = vector->pieces, .msg_iovlen = count};
    for (size_t i = 0; i < count; i++)
        vector->pieces[i] = (struct iovec){(void *)pieces[i].data, pieces[i].size};
    connection->vector = vector;
    io_uring_prep_sendmsg(sqe, connection->fd, &vector->message, MSG_NOSIGNAL);
}

void socket_init(struct connection *connection)
{
    connection->pool_index = -1;
    connection->received.done = on_received;
    connection->sent.done = on_sent;
}
