#include "io/os/nonblocking.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

static struct io_result result_of(ssize_t returned)
{
    return (struct io_result){.value = returned < 0 ? -errno : (int32_t)returned};
}

struct io_result nonblocking_failure(const struct pending_operation *pending, int code)
{
    return (struct io_result){.value = pending->sent_bytes > 0 ? pending->sent_bytes : -code};
}

static struct io_result try_poll(int fd, short events)
{
    struct pollfd polled = {.fd = fd, .events = events};
    int count = TEMP_FAILURE_RETRY(poll(&polled, 1, 0));
    if (count == 0)
        return (struct io_result){.value = -EAGAIN};
    return result_of(count < 0 ? count : polled.revents);
}

static struct io_result try_connect(struct pending_operation *pending)
{
    const struct operation *operation = &pending->operation;
    if (!pending->is_connecting) {
        if (fcntl(operation->fd, F_SETFL, O_NONBLOCK) == 0 &&
            connect(operation->fd, operation->connect.address, operation->connect.address_size) ==
                0)
            return result_of(0);
        /* From connect, EAGAIN is a lack of resources, which no event would end. */
        if (errno != EINPROGRESS)
            return nonblocking_failure(pending, errno == EAGAIN ? ENOBUFS : errno);
        pending->is_connecting = true;
    }
    struct io_result polled = try_poll(operation->fd, POLLOUT);
    if (polled.value < 0)
        return polled;
    int code = 0;
    if (getsockopt(operation->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) < 0)
        code = errno;
    return (struct io_result){.value = -code};
}

static struct io_result try_receive(struct pending_operation *pending, void *into,
                                    size_t room_bytes)
{
    ssize_t received = recv(pending->operation.fd, into, room_bytes, MSG_DONTWAIT);
    pending->drained = received > 0 && (size_t)received < room_bytes;
    return result_of(received);
}

static struct io_result try_receive_pooled(struct pending_operation *pending)
{
    struct buffer_pool *pool = pending->operation.pool;
    pending->drained = false;
    if (pool->spare_count == 0)
        return nonblocking_failure(pending, ENOBUFS);
    uint16_t buffer = pool->spare[pool->spare_count - 1];
    struct io_result result = try_receive(pending, pool_buffer(pool, buffer), pool->buffer_bytes);
    if (result.value > 0) {
        pool->spare_count--;
        result.has_buffer = true;
        result.buffer = buffer;
        result.more = pending->operation.kind == OPERATION_RECEIVE_MULTISHOT;
    }
    return result;
}

static struct io_result try_send(struct pending_operation *pending)
{
    const struct operation *operation = &pending->operation;
    int flags = (operation->send.flags & ~MSG_WAITALL) | MSG_DONTWAIT | MSG_NOSIGNAL;
    do {
        struct slice rest = slice_from(operation->send.bytes, (size_t)pending->sent_bytes);
        ssize_t sent = send(operation->fd, rest.data, rest.size, flags);
        if (sent < 0)
            return errno == EAGAIN ? result_of(sent) : nonblocking_failure(pending, errno);
        pending->sent_bytes += (int32_t)sent;
    } while ((operation->send.flags & MSG_WAITALL) != 0 &&
             (size_t)pending->sent_bytes < operation->send.bytes.size);
    return result_of(pending->sent_bytes);
}

struct io_result nonblocking_try(struct pending_operation *pending)
{
    const struct operation *operation = &pending->operation;
    switch (operation->kind) {
    case OPERATION_ACCEPT:
        return result_of(accept4(operation->fd, operation->accept.peer, operation->accept.peer_size,
                                 SOCK_CLOEXEC));
    case OPERATION_CONNECT:
        return try_connect(pending);
    case OPERATION_AWAIT_READABLE:
        return try_poll(operation->fd, POLLIN);
    case OPERATION_AWAIT_WRITABLE:
        return try_poll(operation->fd, POLLOUT);
    case OPERATION_RECEIVE:
        return try_receive(pending, operation->receive.into, operation->receive.room_bytes);
    case OPERATION_RECEIVE_POOLED:
    case OPERATION_RECEIVE_MULTISHOT:
        return try_receive_pooled(pending);
    case OPERATION_SEND:
        return try_send(pending);
    case OPERATION_SEND_MESSAGE:
        return result_of(sendmsg(operation->fd, operation->message, MSG_DONTWAIT | MSG_NOSIGNAL));
    case OPERATION_WRITE:
    case OPERATION_AWAIT_TIME:
        break;
    }
    UNREACHABLE();
}
