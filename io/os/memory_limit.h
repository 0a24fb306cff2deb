/* memory_limit.h: how much memory this process may use.
 *
 * Thread: any that may block. */
#pragma once

#include <stdint.h>

/* The least of the machine's memory and the limits of the process's cgroup and those above it.
 * `root` goes before /proc and /sys, and is "" except in tests. */
uint64_t memory_limit_bytes(const char *root);
