/* slice.h: borrowed bytes. A NULL `data` is the protocol's null, which differs from empty. */
#pragma once

#include "core/base/memory.h"

#include <string.h>

struct slice {
    const uint8_t *data;
    size_t size;
};

/* For printf's "%.*s". */
#define SLICE_ARGS(s) (int)(s).size, (s).data != NULL ? (const char *)(s).data : ""
#define SLICE_NULL slice_of(NULL, 0)

static inline struct slice slice_of(const void *data, size_t size)
{
    struct slice s = {(const uint8_t *)data, size};
    return s;
}

static inline struct slice slice_text(const char *text)
{
    return slice_of(text, text != NULL ? strlen(text) : 0);
}

static inline bool slice_is_null(struct slice s)
{
    return s.data == NULL;
}

/* Null equals empty here. */
static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_is(struct slice s, const char *text)
{
    return slice_equal(s, slice_text(text));
}

static inline bool slice_starts_with(struct slice s, struct slice prefix)
{
    return s.size >= prefix.size && slice_equal(slice_of(s.data, prefix.size), prefix);
}

static inline struct slice slice_from(struct slice s, size_t offset)
{
    ASSERT(offset <= s.size);
    return offset == 0 ? s : slice_of(s.data + offset, s.size - offset);
}

/* Returns the end of the copy. */
static inline uint8_t *slice_copy(void *to, struct slice s)
{
    if (s.size > 0)
        memcpy(to, s.data, s.size);
    return (uint8_t *)to + s.size;
}

/* A NUL-terminated copy, for the caller to free. */
static inline char *slice_strdup(struct slice s)
{
    char *text = (char *)must_alloc(s.size + 1);
    *slice_copy(text, s) = 0;
    return text;
}
