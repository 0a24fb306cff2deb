/* env.h: what every part of the replica may use. It holds no state of any part.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "consensus/member.h"
#include "core/settings/settings.h"
#include "io/os/worker.h"

struct gateway;
struct storage;

struct replica_env {
    const struct settings *settings;
    struct loop *loop;
    struct storage *storage;
    struct consensus *consensus; /* to ask; env_consensus gives it for an event */
    struct gateway *gateway;     /* NULL before replica_start and after replica_run */
    size_t worker_jobs_pending;
    int64_t told_us; /* the time that consensus has */
    bool halted;     /* consensus has stopped */
    bool stopping;
};

/* Consensus, once it and the gateway have been told the time of this turn. */
struct consensus *env_consensus(struct replica_env *env);
