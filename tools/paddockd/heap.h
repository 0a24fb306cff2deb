/* heap.h: the memory of the main thread, which holds the tree.
 *
 * As it grows, a helper thread maps the next few megabytes, in huge pages where the kernel has
 * them. So the main thread neither takes page faults nor waits for a huge page to be found. */
#pragma once

/* On the main thread, once, with signals already blocked. The helper lasts until the exit. */
void heap_open(void);
