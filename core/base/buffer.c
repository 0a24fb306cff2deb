#include "core/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    SMALLEST_CAPACITY = 128
};

void buffer_grow(struct buffer *b, size_t extra_bytes)
{
    size_t doubled = GREATER(b->capacity * 2, (size_t)SMALLEST_CAPACITY);
    b->capacity = GREATER(doubled, b->size + extra_bytes);
    b->data = must_realloc(b->data, b->capacity);
}

void buffer_free(struct buffer *b)
{
    free(b->data);
    *b = (struct buffer){0};
}

void buffer_consume(struct buffer *b, size_t bytes)
{
    ASSERT(bytes <= b->size);
    b->size -= bytes;
    if (bytes > 0 && b->size > 0)
        memmove(b->data, b->data + bytes, b->size);
}

void buffer_printf(struct buffer *b, const char *format, ...)
{
    for (size_t needed = 1;;) {
        char *end = (char *)buffer_reserve(b, needed);
        size_t room = b->capacity - b->size;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(end, room, format, arguments);
        va_end(arguments);
        ASSERT(length >= 0);
        needed = (size_t)length + 1;
        if (needed <= room) {
            b->size += (size_t)length;
            return;
        }
    }
}
