#include "io/os/operations.h"

#include "io/os/backend.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

struct buffer_pool *loop_add_pool(struct loop *loop, struct pool_options options,
                                  struct error *error)
{
    ASSERT(options.buffer_count <= MOST_POOL_BUFFERS);
    void *buffers =
        mmap(NULL, options.buffer_count * options.buffer_bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | (options.prefault ? MAP_POPULATE : 0), -1, 0);
    if (buffers == MAP_FAILED) {
        error_set(error, "cannot map the receive buffers: %s", strerror(errno));
        return NULL;
    }
    struct buffer_pool *pool =
        must_zalloc_aligned(sizeof *pool + options.buffer_count * sizeof *pool->spare);
    pool->buffers = buffers;
    pool->buffer_count = options.buffer_count;
    pool->buffer_bytes = options.buffer_bytes;
    for (size_t buffer = 0; buffer < options.buffer_count; buffer++)
        pool_return(pool, buffer);
    return backend_add_pool(loop, pool, error) == 0 ? pool : NULL;
}

void pools_free(struct buffer_pool *pools)
{
    for (struct buffer_pool *pool; (pool = pools) != NULL;) {
        pools = pool->next;
        munmap(pool->buffers, pool->buffer_count * pool->buffer_bytes);
        free(pool);
    }
}

uint8_t *pool_buffer(const struct buffer_pool *pool, uint16_t buffer)
{
    return pool->buffers + (size_t)buffer * pool->buffer_bytes;
}

void pool_return(struct buffer_pool *pool, uint16_t buffer)
{
    ASSERT(pool->spare_count < pool->buffer_count);
    pool->spare[pool->spare_count++] = buffer;
}

static void ask(struct loop *loop, const struct operation *operation)
{
    loop->backend->type->ask(loop->backend, operation);
}

void loop_accept(struct loop *loop, struct completion *completion, int fd, struct sockaddr *peer,
                 socklen_t *peer_size)
{
    ask(loop, &(struct operation){OPERATION_ACCEPT, fd, completion, .accept = {peer, peer_size}});
}

void loop_connect(struct loop *loop, struct completion *completion, int fd,
                  const struct sockaddr *address, socklen_t address_size)
{
    ask(loop,
        &(struct operation){OPERATION_CONNECT, fd, completion, .connect = {address, address_size}});
}

void loop_await_readable(struct loop *loop, struct completion *completion, int fd)
{
    ask(loop, &(struct operation){OPERATION_AWAIT_READABLE, fd, .completion = completion});
}

void loop_await_writable(struct loop *loop, struct completion *completion, int fd)
{
    ask(loop, &(struct operation){OPERATION_AWAIT_WRITABLE, fd, .completion = completion});
}

void loop_receive(struct loop *loop, struct completion *completion, int fd, void *into,
                  size_t room_bytes)
{
    ask(loop,
        &(struct operation){OPERATION_RECEIVE, fd, completion, .receive = {into, room_bytes}});
}

void loop_receive_pooled(struct loop *loop, struct completion *completion, int fd,
                         struct buffer_pool *pool)
{
    ask(loop, &(struct operation){OPERATION_RECEIVE_POOLED, fd, completion, .pool = pool});
}

void loop_receive_multishot(struct loop *loop, struct completion *completion, int fd,
                            struct buffer_pool *pool)
{
    ask(loop, &(struct operation){OPERATION_RECEIVE_MULTISHOT, fd, completion, .pool = pool});
}

void loop_send(struct loop *loop, struct completion *completion, int fd, struct slice bytes,
               int flags)
{
    ask(loop, &(struct operation){OPERATION_SEND, fd, completion, .send = {bytes, flags}});
}

void loop_send_message(struct loop *loop, struct completion *completion, int fd,
                       const struct msghdr *message)
{
    ask(loop, &(struct operation){OPERATION_SEND_MESSAGE, fd, completion, .message = message});
}

void loop_write(struct loop *loop, struct completion *completion, int fd, struct slice bytes,
                int64_t offset, bool sync)
{
    ask(loop, &(struct operation){OPERATION_WRITE, fd, completion, .write = {bytes, offset, sync}});
}

void loop_await_time(struct loop *loop, struct completion *completion, const struct timespec *time)
{
    ask(loop, &(struct operation){OPERATION_AWAIT_TIME, -1, completion, .time = time});
}

void loop_cancel(struct loop *loop, struct completion *completion)
{
    loop->backend->type->cancel(loop->backend, completion);
}

void loop_close(struct loop *loop, int fd)
{
    if (loop->backend->type->forget != NULL)
        loop->backend->type->forget(loop->backend, fd);
    close(fd);
}
