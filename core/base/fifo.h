/* fifo.h: bytes that are added at the back and taken from the front. A zeroed one is empty. */
#pragma once

#include "core/base/buffer.h"

enum {
    FIFO_KEPT_BYTES = 256 << 10
};

struct fifo {
    struct buffer bytes;
    size_t taken;
};

static inline size_t fifo_size(const struct fifo *f)
{
    return f->bytes.size - f->taken;
}

/* Valid until the fifo next changes. */
static inline struct slice fifo_front(const struct fifo *f)
{
    return slice_from(buffer_slice(&f->bytes), f->taken);
}

static inline void fifo_free(struct fifo *f)
{
    buffer_free(&f->bytes);
    f->taken = 0;
}

/* Moves what is left only once that is the smaller part, so a byte costs a constant. */
static inline void fifo_take(struct fifo *f, size_t bytes)
{
    f->taken += bytes;
    if (f->taken == 0 || f->taken < fifo_size(f))
        return;
    if (fifo_size(f) == 0 && f->bytes.capacity > FIFO_KEPT_BYTES)
        buffer_free(&f->bytes);
    else
        buffer_consume(&f->bytes, f->taken);
    f->taken = 0;
}
