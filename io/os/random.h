/* random.h: random bytes from the kernel, fit for secrets.
 *
 * Thread: any. Each call is a system call, and waits only until the kernel has been seeded. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* At most 256 bytes. Stops the process if the kernel gives none. */
void random_fill(void *bytes, size_t size);
uint32_t random_u32(void);
