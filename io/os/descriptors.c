#include "io/os/descriptors.h"

#include "core/base/check.h"

#include <limits.h>
#include <sys/resource.h>

enum {
    MOST_RESERVED = 128
};

struct descriptor_reserve descriptor_reserve(void)
{
    struct rlimit files;
    ASSERT(getrlimit(RLIMIT_NOFILE, &files) == 0);
    int most = (int)LESSER(files.rlim_cur, (rlim_t)INT_MAX);
    int count = LESSER(most / 4, MOST_RESERVED);
    return (struct descriptor_reserve){most - count, count};
}
