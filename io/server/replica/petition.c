#include "io/server/replica/petition.h"

int petition_make(struct loop *loop, struct petition *petition, void (*receive)(struct task *task),
                  struct error *error)
{
    *petition = (struct petition){.task.run = receive, .error = error};
    sem_init(&petition->settled, 0, 0);
    loop_post(loop, &petition->task);
    while (sem_wait(&petition->settled) != 0)
        continue;
    sem_destroy(&petition->settled);
    return petition->result;
}

void petition_settle(struct petition *petition, int result, const char *failure)
{
    petition->result = result;
    if (failure != NULL)
        error_set(petition->error, "%s", failure);
    sem_post(&petition->settled);
}
