/* worker_job.h: a job that the consensus thread gives to a worker. The replica does not end while
 * any is pending.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct worker_job {

    struct task task;
    struct replica_env *env;
    void (*work)(struct worker_job *worker_job);   /* on the worker; may be NULL */
    void (*finish)(struct worker_job *worker_job); /* back on the consensus thread */
};

void worker_job_submit(struct replica_env *env, struct worker *worker,
                       struct worker_job *worker_job, void (*work)(struct worker_job *worker_job),
                       void (*finish)(struct worker_job *worker_job));
