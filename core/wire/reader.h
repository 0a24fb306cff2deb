/* reader.h: decodes ZooKeeper's big-endian fields. Failure sticks: decode every field, then test
 * `failed` before acting on any.
 *
 * Memory: slices point into the bytes being read. */
#pragma once

#include "core/base/slice.h"

#include <endian.h>

struct reader {
    const uint8_t *next;
    size_t left_bytes;
    bool failed;
};

static inline int32_t load_i32(const uint8_t *at)
{
    uint32_t wire;
    memcpy(&wire, at, sizeof wire);
    return (int32_t)be32toh(wire);
}

static inline int64_t load_i64(const uint8_t *at)
{
    uint64_t wire;
    memcpy(&wire, at, sizeof wire);
    return (int64_t)be64toh(wire);
}

static inline struct reader reader_of(struct slice bytes)
{
    struct reader r = {bytes.data, bytes.size, false};
    return r;
}

/* The next `bytes` as they are; null on failure. */
static inline struct slice reader_take(struct reader *r, size_t bytes)
{
    if (UNLIKELY(r->failed || r->left_bytes < bytes || r->next == NULL)) {
        r->failed = true;
        return SLICE_NULL;
    }
    struct slice taken = slice_of(r->next, bytes);
    r->next += bytes;
    r->left_bytes -= bytes;
    return taken;
}

static inline struct slice reader_rest(const struct reader *r)
{
    return slice_of(r->next, r->left_bytes);
}

/* What was read since `r->next` was `start`. */
static inline struct slice reader_since(const struct reader *r, const uint8_t *start)
{
    return slice_of(start, (size_t)(r->next - start));
}

static inline bool reader_bool(struct reader *r)
{
    struct slice field = reader_take(r, 1);
    return field.data != NULL && field.data[0] != 0;
}

static inline int32_t reader_i32(struct reader *r)
{
    struct slice field = reader_take(r, sizeof(int32_t));
    return field.data != NULL ? load_i32(field.data) : 0;
}

static inline int64_t reader_i64(struct reader *r)
{
    struct slice field = reader_take(r, sizeof(int64_t));
    return field.data != NULL ? load_i64(field.data) : 0;
}

/* A buffer or a string: a length, -1 for null, then the bytes. */
static inline struct slice reader_slice(struct reader *r)
{
    int32_t length = reader_i32(r);
    return length == -1 ? SLICE_NULL : reader_take(r, (uint32_t)length);
}
