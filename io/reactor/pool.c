#include "io/reactor/internal.h"

#include <liburing.h>
#include <sys/mman.h>

enum {
    POOL_BUFFERS = 512,
    RING_BYTES = POOL_BUFFERS * sizeof(struct io_uring_buf),
    MAPPED_BYTES = RING_BYTES + POOL_BUFFERS * POOL_BUFFER_BYTES,
};

int pool_open(struct buffer_pool *pool, struct loop *loop, struct error *error)
{
    void *mapped =
        mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return error_set(error, "cannot map the receive buffers: %s", strerror(errno));
    *pool = (struct buffer_pool){.ring = mapped, .memory = (uint8_t *)mapped + RING_BYTES};
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)mapped, .ring_entries = POOL_BUFFERS, .bgid = POOL_GROUP};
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
    munmap(pool->ring, MAPPED_BYTES);
}

uint8_t *pool_buffer(const struct buffer_pool *pool, int index)
{
    return pool->memory + (size_t)index * POOL_BUFFER_BYTES;
}

void pool_return(struct buffer_pool *pool, int index)
{
    io_uring_buf_ring_add(pool->ring, pool_buffer(pool, index), POOL_BUFFER_BYTES,
                          (unsigned short)index, POOL_BUFFERS - 1, pool->returned++);
}

void pool_publish(struct buffer_pool *pool)
{
    io_uring_buf_ring_advance(pool->ring, pool->returned);
    pool->returned = 0;
}
