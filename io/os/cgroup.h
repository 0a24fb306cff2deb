/* cgroup.h: the limits of this process's control groups, in version 1 or 2. Each is the least of
 * its own group's and those above it, as far up as is mounted.
 *
 * Thread: any that may block. `root` goes before /proc and /sys, and is "" except in tests. */
#pragma once

#include <stdint.h>

#define CGROUP_UNLIMITED UINT64_MAX

uint64_t cgroup_memory_bytes(const char *root);
/* The CPU quota in whole CPUs, rounded up. */
uint64_t cgroup_cpus(const char *root);
