/* check.h: assertions, which stay on in every build, and a few macros that all code needs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

__attribute__((noreturn, cold)) void assertion_failed(const char *condition, const char *file,
                                                      int line);

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ASSERT(condition)                                                                          \
    (LIKELY(condition) ? (void)0 : assertion_failed(#condition, __FILE__, __LINE__))
#define UNREACHABLE() assertion_failed("unreachable", __FILE__, __LINE__)

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define CACHE_LINE_BYTES 64
#define CACHE_ALIGNED __attribute__((aligned(CACHE_LINE_BYTES)))

/* Builtins on plain fields, not _Atomic, so that the headers also compile as C++ for the tests. */
#define LOAD_ACQUIRE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define LOAD_RELAXED(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define STORE_RELEASE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define STORE_RELAXED(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
