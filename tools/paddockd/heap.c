#include "tools/paddockd/heap.h"

#include "core/base/log.h"
#include "core/base/memory.h"
#include "io/os/clock.h"
#include "io/os/thread_cache.h"
#include "io/os/worker.h"

#include <jemalloc/jemalloc.h>
#include <semaphore.h>
#include <sys/mman.h>

/* glibc names it from 2.35. A kernel that does not know it refuses it, which does no harm. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    PAGE_BYTES = 4 << 10,
    HUGE_PAGE_BYTES = 2 << 20,
    /* Address space only: it counts against no memory limit until it is handed out. */
    RANGE_BYTES = 512 << 20,
    LEAD_BYTES = 8 * HUGE_PAGE_BYTES,
    QUICK_GROWTH_MS = 200,
    /* A server that needs less stays as small as it can be. */
    UNAIDED_BYTES = 16 << 20,
};

/* jemalloc reads this. Its own thread hands freed pages back, also when the server falls idle. */
const char *malloc_conf =
    "background_thread:true,max_background_threads:1,dirty_decay_ms:2000,thp:never"
    /* The usual slab of a node or a version is one page, and costs 3% more in bookkeeping. */
    ",slab_sizes:32-512:8";

static extent_hooks_t *usual_hooks;

/* jemalloc's extents are cut from one range in rising order, so the next ones are predictable. */
static struct {
    pthread_mutex_t lock;
    char *fresh; /* the first huge page that jemalloc has not touched */
    char *cut;
    char *end;
    char *mapped; /* how far the helper has got */
    char *aided;  /* where it starts */
    sem_t grown;
} range = {.lock = PTHREAD_MUTEX_INITIALIZER};

static char *next_huge_page(char *at)
{
    return at + -(uintptr_t)at % HUGE_PAGE_BYTES;
}

static bool open_range(size_t least_bytes)
{
    size_t bytes = GREATER(least_bytes + LEAD_BYTES + 2 * HUGE_PAGE_BYTES, (size_t)RANGE_BYTES);
    char *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return false;
    madvise(start, bytes, MADV_NOHUGEPAGE);
    bool is_first = range.end == NULL;
    /* jemalloc will never have these. */
    if (range.mapped > range.cut)
        madvise(range.cut, (size_t)(range.mapped - range.cut), MADV_DONTNEED);
    range.aided = range.mapped = next_huge_page(start) + (is_first ? UNAIDED_BYTES : 0);
    range.fresh = range.cut = next_huge_page(start);
    range.end = start + bytes - LEAD_BYTES - HUGE_PAGE_BYTES;
    return true;
}

static void *map_elsewhere(void *wanted, size_t bytes, size_t alignment, bool *zeroed,
                           bool *committed)
{
    /* Our commit hook would leave it inaccessible. */
    *committed = true;
    /* In the first arena's name: before 5.3 the hook reads the arena, and ours may not exist yet.
     */
    return usual_hooks->alloc(usual_hooks, wanted, bytes, alignment, zeroed, committed, 0);
}

static void *cut_extent(extent_hooks_t *hooks, void *wanted, size_t bytes, size_t alignment,
                        bool *zeroed, bool *committed, unsigned arena)
{
    (void)hooks, (void)arena;
    /* Only the arena's growth comes uncommitted; the rest is jemalloc's bookkeeping. A jemalloc for
     * larger pages aligns its growth to them, and goes unaided. */
    if (*committed || wanted != NULL || alignment > PAGE_BYTES)
        return map_elsewhere(wanted, bytes, alignment, zeroed, committed);
    char *extent = NULL;
    pthread_mutex_lock(&range.lock);
    if (((size_t)(range.end - range.cut) >= bytes || open_range(bytes)) &&
        mprotect(range.cut, bytes + LEAD_BYTES + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE) == 0) {
        extent = range.cut;
        range.cut += bytes;
    }
    pthread_mutex_unlock(&range.lock);
    *zeroed = true;
    return extent;
}

/* jemalloc commits each part of an extent just before its first use. */
static bool note_first_use(extent_hooks_t *hooks, void *extent, size_t extent_bytes, size_t offset,
                           size_t bytes, unsigned arena)
{
    (void)hooks, (void)extent_bytes, (void)arena;
    char *end = (char *)extent + offset + bytes;
    pthread_mutex_lock(&range.lock);
    if ((uintptr_t)end > (uintptr_t)range.fresh && (uintptr_t)end <= (uintptr_t)range.cut) {
        range.fresh = next_huge_page(end);
        sem_post(&range.grown);
    }
    pthread_mutex_unlock(&range.lock);
    return false;
}

/* The kernel keeps all of a huge page until it is split, which MADV_COLD does at both ends. */
static bool hand_back(extent_hooks_t *hooks, void *extent, size_t extent_bytes, size_t offset,
                      size_t bytes, unsigned arena)
{
    (void)hooks;
    madvise((char *)extent + offset, PAGE_BYTES, MADV_COLD);
    madvise((char *)extent + offset + bytes - PAGE_BYTES, PAGE_BYTES, MADV_COLD);
    return usual_hooks->purge_forced(usual_hooks, extent, extent_bytes, offset, bytes, arena);
}

/* A near one that was missed is left to the main thread, which would else catch up with the helper
 * and wait there. */
static char *take_page_to_map(size_t lead_bytes)
{
    pthread_mutex_lock(&range.lock);
    char *furthest = range.fresh + lead_bytes - HUGE_PAGE_BYTES;
    char *page = GREATER(range.mapped, LESSER(range.fresh + HUGE_PAGE_BYTES, furthest));
    if (page <= furthest && range.fresh >= range.aided)
        range.mapped = page + HUGE_PAGE_BYTES;
    else
        page = NULL;
    pthread_mutex_unlock(&range.lock);
    return page;
}

/* A heap that grows slowly needs only one page ahead. Under the lock jemalloc cannot reach them. */
static void shorten_lead(void)
{
    pthread_mutex_lock(&range.lock);
    char *kept = range.fresh + HUGE_PAGE_BYTES;
    if (range.mapped > kept && range.fresh >= range.aided) {
        madvise(kept, (size_t)(range.mapped - kept), MADV_DONTNEED);
        range.mapped = kept;
    }
    pthread_mutex_unlock(&range.lock);
}

/* Returns the lead that suits how soon the heap grew. */
static size_t await_growth(void)
{
    struct timespec until = clock_time_after_ms(QUICK_GROWTH_MS);
    if (sem_clockwait(&range.grown, CLOCK_MONOTONIC, &until) == 0)
        return LEAD_BYTES;
    shorten_lead();
    sem_wait(&range.grown);
    return HUGE_PAGE_BYTES;
}

/* None of these calls changes a byte, and if one fails the main thread takes its own faults. */
static void *map_ahead(void *context)
{
    (void)context;
    /* Or on waking it would often take the CPU from the very thread that it is to relieve. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    for (;;) {
        size_t lead_bytes = await_growth();
        for (char *page; (page = take_page_to_map(lead_bytes)) != NULL;) {
            madvise(page, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
            madvise(page, HUGE_PAGE_BYTES, MADV_POPULATE_WRITE);
            /* Or the kernel would later fill in again whatever jemalloc has handed back. */
            madvise(page, HUGE_PAGE_BYTES, MADV_NOHUGEPAGE);
        }
    }
    return NULL;
}

static void flush_thread_cache(void)
{
    /* It fails only if MALLOC_CONF has turned the caches off. */
    mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
}

void heap_open(void)
{
    thread_cache_set_flush(flush_thread_cache);

    static extent_hooks_t hooks;
    size_t pointer_bytes = sizeof usual_hooks;
    ASSERT(mallctl("arena.0.extent_hooks", &usual_hooks, &pointer_bytes, NULL, 0) == 0);
    hooks = *usual_hooks;
    hooks.alloc = cut_extent;
    hooks.commit = note_first_use;
    hooks.purge_forced = hand_back;
    hooks.dalloc = NULL;
    hooks.decommit = NULL;
    sem_init(&range.grown, 0, 0);

    extent_hooks_t *own_hooks = &hooks;
    unsigned arena = 0;
    size_t arena_bytes = sizeof arena;
    if (mallctl("arenas.create", &arena, &arena_bytes, &own_hooks, sizeof own_hooks) != 0 ||
        mallctl("thread.arena", NULL, NULL, &arena, sizeof arena) != 0)
        fatal(EXIT_UNEXPECTED, "out of memory");
    pthread_detach(thread_start("heap", map_ahead, NULL));
}
