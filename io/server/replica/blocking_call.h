/* blocking_call.h: lets another thread make a request of the consensus thread, and wait for the
 * result.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "core/base/error.h"
#include "core/base/list.h"
#include "io/os/loop.h"

#include <semaphore.h>

struct blocking_call {

    struct task task;
    struct list link;
    sem_t settled;
    int result;
    struct error *error;
};
/* On the asking thread: runs `receive` on the consensus thread, then waits for the result. */
int blocking_call_run(struct loop *loop, struct blocking_call *blocking_call,
                      void (*receive)(struct task *task), struct error *error);
/* `failure` is NULL for none. */
void blocking_call_complete(struct blocking_call *blocking_call, int result, const char *failure);
