/* errand.c: work that leaves the consensus thread, and requests that come to it. */
#include "io/replica/state.h"

static void come_back(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    errand->replica->errands_out--;
    errand->finish(errand);
}

static void go_out(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    if (errand->work != NULL)
        errand->work(errand);
    task->run = come_back;
    loop_post(errand->replica->loop, task);
}

void errand_send(struct replica *r, struct worker *worker, struct errand *errand,
                 void (*work)(struct errand *errand), void (*finish)(struct errand *errand))
{
    *errand = (struct errand){.task.run = go_out, .replica = r, .work = work, .finish = finish};
    r->errands_out++;
    worker_submit(worker, &errand->task);
}

int petition_make(struct replica *r, struct petition *petition, void (*receive)(struct task *task),
                  struct error *error)
{
    *petition = (struct petition){.task.run = receive, .replica = r, .error = error};
    sem_init(&petition->settled, 0, 0);
    loop_post(r->loop, &petition->task);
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
