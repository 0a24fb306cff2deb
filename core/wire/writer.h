/* writer.h: encodes ZooKeeper's big-endian fields. `store_` fills room that the caller has made
 * and returns its end; `put_` appends to a buffer. */
#pragma once

#include "core/base/buffer.h"

#include <endian.h>

static inline uint8_t *store_i32(uint8_t *at, int32_t value)
{
    uint32_t wire = htobe32((uint32_t)value);
    memcpy(at, &wire, sizeof wire);
    return at + sizeof wire;
}

static inline uint8_t *store_i64(uint8_t *at, int64_t value)
{
    uint64_t wire = htobe64((uint64_t)value);
    memcpy(at, &wire, sizeof wire);
    return at + sizeof wire;
}

static inline uint8_t *store_slice(uint8_t *at, struct slice value)
{
    return slice_copy(store_i32(at, slice_is_null(value) ? -1 : (int32_t)value.size), value);
}

static inline void put_bool(struct buffer *b, bool value)
{
    *buffer_extend(b, 1) = value;
}

static inline void put_i32(struct buffer *b, int32_t value)
{
    store_i32(buffer_extend(b, sizeof value), value);
}

static inline void put_i64(struct buffer *b, int64_t value)
{
    store_i64(buffer_extend(b, sizeof value), value);
}

static inline void put_slice(struct buffer *b, struct slice value)
{
    store_slice(buffer_extend(b, sizeof(int32_t) + value.size), value);
}

static inline void put_text(struct buffer *b, const char *text)
{
    put_slice(b, slice_text(text));
}

/* Leaves room for a length or a count, and returns where it is. */
static inline size_t put_placeholder(struct buffer *b)
{
    put_i32(b, 0);
    return b->size - sizeof(int32_t);
}

/* Fills a placeholder with the number of bytes put since. */
static inline void put_length_at(struct buffer *b, size_t placeholder)
{
    store_i32(b->data + placeholder, (int32_t)(b->size - placeholder - sizeof(int32_t)));
}
