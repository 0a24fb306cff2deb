#include "io/os/cpus.h"

#include "core/base/check.h"
#include "io/os/cgroup.h"

#include <sched.h>

enum {
    /* The most that Linux can be built for. It refuses a mask that is smaller than its own. */
    MOST_CPUS = 8192
};

struct mask {
    cpu_set_t sets[MOST_CPUS / CPU_SETSIZE];
};

/* Empty if it cannot be read. */
static struct mask own_mask(void)
{
    struct mask mask = {0};
    sched_getaffinity(0, sizeof mask, mask.sets);
    return mask;
}

struct cpus cpus_available(void)
{
    struct mask mask = own_mask();
    int count = CPU_COUNT_S(sizeof mask, mask.sets);
    return (struct cpus){(unsigned)GREATER(count, 1), cgroup_cpus("")};
}

int cpu_at(unsigned place)
{
    struct mask mask = own_mask();
    for (int cpu = 0; cpu < MOST_CPUS; cpu++) {
        if (CPU_ISSET(cpu % CPU_SETSIZE, &mask.sets[cpu / CPU_SETSIZE]) && place-- == 0)
            return cpu;
    }
    return -1;
}

int cpu_pin(int cpu)
{
    struct mask mask = {0};
    CPU_SET(cpu % CPU_SETSIZE, &mask.sets[cpu / CPU_SETSIZE]);
    return sched_setaffinity(0, sizeof mask, mask.sets);
}
