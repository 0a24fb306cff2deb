/* errand.h: work for another thread. The replica does not end while any is pending.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct errand {

    struct task task;
    struct replica_env *env;
    void (*work)(struct errand *errand);   /* on the worker; may be NULL */
    void (*finish)(struct errand *errand); /* back on the consensus thread */
};

void errand_send(struct replica_env *env, struct worker *worker, struct errand *errand,
                 void (*work)(struct errand *errand), void (*finish)(struct errand *errand));
