/* prefetched_alloc.h: allocates small objects a few calls ahead, so that their memory is in the
 * cache by the time it is written. Otherwise each object's first stores hold up all that follows.
 *
 * Thread: its owner's. Memory: release objects with free(). A zeroed one is ready. */
#pragma once

#include "core/base/memory.h"

enum {
    PREFETCHED_STEP_BYTES = 16,
    PREFETCHED_SIZES = 32,
    PREFETCHED_PER_SIZE = 4,
};

struct prefetched_alloc {
    void *ready[PREFETCHED_SIZES][PREFETCHED_PER_SIZE];
    uint8_t next[PREFETCHED_SIZES];
};

static inline void *prefetched_alloc(struct prefetched_alloc *from, size_t bytes)
{
    size_t steps = (bytes + PREFETCHED_STEP_BYTES - 1) / PREFETCHED_STEP_BYTES;
    if (steps >= PREFETCHED_SIZES)
        return must_alloc(bytes);
    bytes = steps * PREFETCHED_STEP_BYTES;
    void **slot = &from->ready[steps][from->next[steps]++ % PREFETCHED_PER_SIZE];
    void *memory = LIKELY(*slot != NULL) ? *slot : must_alloc(bytes);
    *slot = must_alloc(bytes);
    prefetch_to_write(*slot, bytes);
    return memory;
}

static inline void prefetched_alloc_free(struct prefetched_alloc *from)
{
    for (size_t steps = 0; steps < PREFETCHED_SIZES; steps++) {
        for (size_t i = 0; i < PREFETCHED_PER_SIZE; i++)
            free(from->ready[steps][i]);
    }
}
