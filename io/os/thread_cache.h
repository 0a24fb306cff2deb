/* thread_cache.h: has loops and workers empty the allocator's cache of their thread once they fall
 * quiet. Each block in it keeps a whole slab from the kernel, and the allocator itself trims a
 * cache only while its thread is busy. */
#pragma once

#include <stdbool.h>

enum {
    THREAD_CACHE_DELAY_MS = 2000
};

/* Before any loop or worker exists. Without this call they keep no time for it. */
void thread_cache_set_flush(void (*flush)(void));
bool thread_cache_is_used(void);
void thread_cache_flush(void);
