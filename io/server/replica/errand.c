#include "io/server/replica/errand.h"

static void come_back(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    errand->env->errands_out--;
    errand->finish(errand);
}

static void go_out(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    if (errand->work != NULL)
        errand->work(errand);
    task->run = come_back;
    loop_post(errand->env->loop, task);
}

void errand_send(struct replica_env *env, struct worker *worker, struct errand *errand,
                 void (*work)(struct errand *errand), void (*finish)(struct errand *errand))
{
    *errand = (struct errand){.task.run = go_out, .env = env, .work = work, .finish = finish};
    env->errands_out++;
    worker_submit(worker, &errand->task);
}
