#include "storage/staging.h"

#include "core/base/slice.h"
#include "storage/format.h"
#include "storage/fs.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

/* Not from malloc, whose pages may be small ones that are in use already. */
static uint8_t *map_huge(size_t bytes)
{
    uint8_t *start = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT(start != MAP_FAILED);
    size_t skipped = -(uintptr_t)start % HUGE_PAGE_BYTES;
    if (skipped > 0)
        munmap(start, skipped);
    munmap(start + skipped + bytes, HUGE_PAGE_BYTES - skipped);
    /* Where the kernel has no huge pages, small ones do. */
    madvise(start + skipped, bytes, MADV_HUGEPAGE);
    return start + skipped;
}

void staging_reserve(struct staging *s, size_t bytes, size_t kept_bytes, bool wants_huge)
{
    if (bytes <= s->capacity && (s->is_huge || !wants_huge))
        return;
    struct staging larger = {.is_huge = s->is_huge || wants_huge};
    larger.capacity =
        round_up(bytes + bytes / 2, larger.is_huge ? HUGE_PAGE_BYTES : FS_LARGEST_BLOCK_BYTES);
    larger.bytes = larger.is_huge ? map_huge(larger.capacity)
                                  : aligned_alloc(FS_LARGEST_BLOCK_BYTES, larger.capacity);
    ASSERT(larger.bytes != NULL);
    slice_copy(larger.bytes, slice_of(s->bytes, kept_bytes));
    staging_free(s);
    *s = larger;
}

void staging_free(struct staging *s)
{
    if (s->is_huge)
        munmap(s->bytes, s->capacity);
    else
        free(s->bytes);
    *s = (struct staging){0};
}
