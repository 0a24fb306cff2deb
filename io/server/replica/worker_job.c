#include "io/server/replica/worker_job.h"

static void come_back(struct task *task)
{
    struct worker_job *worker_job = CONTAINER_OF(task, struct worker_job, task);
    worker_job->env->worker_jobs_pending--;
    worker_job->finish(worker_job);
}

static void go_out(struct task *task)
{
    struct worker_job *worker_job = CONTAINER_OF(task, struct worker_job, task);
    if (worker_job->work != NULL)
        worker_job->work(worker_job);
    task->run = come_back;
    loop_post(worker_job->env->loop, task);
}

void worker_job_submit(struct replica_env *env, struct worker *worker,
                       struct worker_job *worker_job, void (*work)(struct worker_job *worker_job),
                       void (*finish)(struct worker_job *worker_job))
{
    *worker_job =
        (struct worker_job){.task.run = go_out, .env = env, .work = work, .finish = finish};
    env->worker_jobs_pending++;
    worker_submit(worker, &worker_job->task);
}
