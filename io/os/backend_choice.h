/* backend_choice.h: whether the loops of this process run on io_uring or on epoll.
 *
 * Under IO_BACKEND_AUTO it is io_uring, unless the build or the kernel lacks it, or a loop cannot
 * have its ring. Then one line is logged, and every loop that is not yet attached runs on epoll.
 *
 * Thread: any. */
#pragma once

#include "core/base/error.h"
#include "core/settings/io_backend.h"

/* While no loop exists. A process that never calls it gets IO_BACKEND_AUTO. Returns 0, or -1 if
 * io_uring is demanded and cannot be used; the error then says how to allow it. */
int io_backend_choose(enum io_backend wanted, struct error *error);
/* Once a loop exists. Never IO_BACKEND_AUTO. */
enum io_backend io_backend_in_use(void);
