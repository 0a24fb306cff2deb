#include "io/server/replica/blocking_call.h"

int blocking_call_run(struct loop *loop, struct blocking_call *blocking_call,
                      void (*receive)(struct task *task), struct error *error)
{
    *blocking_call = (struct blocking_call){.task.run = receive, .error = error};
    sem_init(&blocking_call->settled, 0, 0);
    loop_post(loop, &blocking_call->task);
    while (sem_wait(&blocking_call->settled) != 0)
        continue;
    sem_destroy(&blocking_call->settled);
    return blocking_call->result;
}

void blocking_call_complete(struct blocking_call *blocking_call, int result, const char *failure)
{
    blocking_call->result = result;
    if (failure != NULL)
        error_set(blocking_call->error, "%s", failure);
    sem_post(&blocking_call->settled);
}
