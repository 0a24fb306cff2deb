/* cpus.h: the CPUs that this process may use.
 *
 * Thread: any that may block. */
#pragma once

#include <stdint.h>

struct cpus {
    unsigned in_mask; /* the affinity mask of the calling thread; at least 1 */
    uint64_t quota;   /* as cgroup_cpus gives it */
};

struct cpus cpus_available(void);
/* The number of the CPU that has `place` others before it in the mask. -1 if there is none. */
int cpu_at(unsigned place);
/* Keeps the calling thread on that CPU. Returns 0 or -1. */
int cpu_pin(int cpu);
