#include "io/reactor/internal.h"

#include <liburing.h>
#include <sys/mman.h>

enum {
    POOL_BUFFERS = 512,
    /* The kernel keeps a receive's group and its buffer's index in one field. If they never
     * overlap, a mix-up finds no buffer instead of another pool's. */
    FIRST_GROUP = POOL_BUFFERS,
    RING_BYTES = POOL_BUFFERS * sizeof(struct io_uring_buf),
};

static size_t mapped_bytes(size_t buffer_bytes)
{
    return RING_BYTES + POOL_BUFFERS * buffer_bytes;
}

int pool_open(struct buffer_pool *pool, struct loop *loop, uint16_t number, unsigned buffer_bytes,
              struct error *error)
{
    void *mapped = mmap(NULL, mapped_bytes(buffer_bytes), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return error_set(error, "cannot map the receive buffers: %s", strerror(errno));
    *pool = (struct buffer_pool){.ring = mapped,
                                 .memory = (uint8_t *)mapped + RING_BYTES,
                                 .group = (uint16_t)(FIRST_GROUP + number),
                                 .buffer_bytes = buffer_bytes};
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)mapped, .ring_entries = POOL_BUFFERS, .bgid = pool->group};
    int result = io_uring_register_buf_ring(loop_ring(loop), &registration, 0);
    if (result < 0) {
        pool_close(pool);
        return error_set(error, "cannot give io_uring its receive buffers: %s", strerror(-result));
    }
    for (int index = 0; index < POOL_BUFFERS; index++)
        pool_return(pool, index);
    pool_publish(pool);
    return 0;
}

void pool_close(struct buffer_pool *pool)
{
    munmap(pool->ring, mapped_bytes(pool->buffer_bytes));
}

uint8_t *pool_buffer(const struct buffer_pool *pool, int index)
{
    return pool->memory + (size_t)index * pool->buffer_bytes;
}

void pool_return(struct buffer_pool *pool, int index)
{
    io_uring_buf_ring_add(pool->ring, pool_buffer(pool, index), pool->buffer_bytes,
                          (unsigned short)index, POOL_BUFFERS - 1, pool->returned++);
}

void pool_publish(struct buffer_pool *pool)
{
    io_uring_buf_ring_advance(pool->ring, pool->returned);
    pool->returned = 0;
}
