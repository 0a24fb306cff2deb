/* buffer.h: owned bytes that grow. A zeroed buffer is empty and ready. */
#pragma once

#include "core/base/slice.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

void buffer_grow(struct buffer *b, size_t extra_bytes);
void buffer_free(struct buffer *b);
/* Removes bytes from the front. */
void buffer_consume(struct buffer *b, size_t bytes);
/* Leaves a NUL after the text, outside `size`. */
PRINTF_LIKE(2) void buffer_printf(struct buffer *b, const char *format, ...);

/* Returns room for `bytes` past the end, without counting them. */
static inline uint8_t *buffer_reserve(struct buffer *b, size_t bytes)
{
    if (UNLIKELY(b->data == NULL || b->capacity - b->size < bytes))
        buffer_grow(b, bytes);
    return b->data + b->size;
}

/* Adds `bytes` for the caller to fill. */
static inline uint8_t *buffer_extend(struct buffer *b, size_t bytes)
{
    uint8_t *room = buffer_reserve(b, bytes);
    b->size += bytes;
    return room;
}

static inline void buffer_append(struct buffer *b, struct slice bytes)
{
    slice_copy(buffer_extend(b, bytes.size), bytes);
}

/* Never null. Valid until the buffer next grows. */
static inline struct slice buffer_slice(const struct buffer *b)
{
    return b->data != NULL ? slice_of(b->data, b->size) : slice_of("", 0);
}
