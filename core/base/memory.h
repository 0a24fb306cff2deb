/* memory.h: allocation that cannot fail. Every queue is bounded, so exhaustion stops the process.
 *
 * Memory: release all of it with free(). */
#pragma once

#include "core/base/check.h"

#include <stdlib.h>

#define ALLOCATOR __attribute__((returns_nonnull, warn_unused_result))

ALLOCATOR void *must_alloc(size_t bytes);
ALLOCATOR void *must_zalloc(size_t bytes);
/* These two give cache lines of their own. */
ALLOCATOR void *must_alloc_aligned(size_t bytes);
ALLOCATOR void *must_zalloc_aligned(size_t bytes);
ALLOCATOR void *must_realloc(void *memory, size_t bytes);
ALLOCATOR char *must_strdup(const char *text);
ALLOCATOR PRINTF_LIKE(1) char *must_format(const char *format, ...);

/* For a long buffer to which small records are appended: a few records ahead, and about one. */
enum {
    APPEND_PREFETCH_DISTANCE_BYTES = 768,
    APPEND_PREFETCH_BYTES = 192
};

/* Hints, for which any address will do. */
static inline void prefetch_to_read(const void *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)start + at, 0);
}

static inline void prefetch_to_write(const void *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)start + at, 1);
}
