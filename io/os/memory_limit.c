#include "io/os/memory_limit.h"

#include "core/base/check.h"
#include "io/os/cgroup.h"

#include <unistd.h>

uint64_t memory_limit_bytes(const char *root)
{
    uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t group = cgroup_memory_bytes(root);
    return LESSER(machine, group);
}
