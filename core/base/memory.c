#include "core/base/memory.h"

#include "core/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory)
{
    if (UNLIKELY(memory == NULL))
        fatal(EXIT_UNEXPECTED, "out of memory");
    return memory;
}

void *must_alloc(size_t bytes)
{
    return checked(malloc(GREATER(bytes, 1)));
}

void *must_zalloc(size_t bytes)
{
    return checked(calloc(1, GREATER(bytes, 1)));
}

void *must_alloc_aligned(size_t bytes)
{
    size_t whole_lines = (bytes + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    return checked(aligned_alloc(CACHE_LINE_BYTES, whole_lines));
}

void *must_zalloc_aligned(size_t bytes)
{
    return memset(must_alloc_aligned(bytes), 0, bytes);
}

void *must_realloc(void *memory, size_t bytes)
{
    return checked(realloc(memory, GREATER(bytes, 1)));
}

char *must_strdup(const char *text)
{
    return checked(strdup(text));
}

char *must_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}
