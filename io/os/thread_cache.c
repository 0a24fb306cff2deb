#include "io/os/thread_cache.h"

#include <stddef.h>

static void (*flush_cache)(void);

void thread_cache_set_flush(void (*flush)(void))
{
    flush_cache = flush;
}

bool thread_cache_is_used(void)
{
    return flush_cache != NULL;
}

void thread_cache_flush(void)
{
    flush_cache();
}
