#include "io/server/replica/passwords.h"

#include "io/server/replica/worker_job.h"
#include "storage/history.h"
#include "storage/password_file.h"

struct password_keeper {
    struct replica_env *env;
    struct worker *worker;

    struct password_policy policy; /* as loaded, or as last given to store */
    size_t stores_out;
};

struct password_store {
    struct worker_job worker_job;
    struct password_keeper *keeper;
    struct password_policy policy;
};

int passwords_recover(struct password_keeper *keeper, const struct recovery *recovery,
                      const struct consensus_start *start, struct error *error)
{
    const struct password_history history = {
        .is_marked = start->mark.kind != MARK_NONE,
        .other_server_ran = recovery->other_server_ran,
        .last_zxid = recovery->last_zxid,
        .accepted_epoch = start->accepted_epoch,
        .current_epoch = start->current_epoch,
    };
    return password_file_recover(keeper->env->storage, history, &keeper->policy, error);
}

static void write_policy(struct worker_job *worker_job)
{
    struct error error;
    if (password_file_store(worker_job->env->storage,
                            &CONTAINER_OF(worker_job, struct password_store, worker_job)->policy,
                            &error) < 0)
        fatal(EXIT_DATA_DIRECTORY,
              "stopping, since the policy for session passwords cannot be stored: %s", error.text);
}

static void on_stored(struct worker_job *worker_job)
{
    struct password_store *store = CONTAINER_OF(worker_job, struct password_store, worker_job);
    struct password_keeper *keeper = store->keeper;
    password_policy_free(&store->policy);
    free(store);
    /* After a restore, one store may still be that of the previous consensus. */
    if (--keeper->stores_out == 0)
        consensus_passwords_stored(env_consensus(keeper->env));
}

void passwords_begin_store(struct password_keeper *keeper, const struct password_policy *policy)
{
    struct password_store *store = must_zalloc(sizeof *store);
    store->keeper = keeper;
    password_policy_copy(&store->policy, policy);
    password_policy_copy(&keeper->policy, policy);
    keeper->stores_out++;
    worker_job_submit(keeper->env, keeper->worker, &store->worker_job, write_policy, on_stored);
}

void passwords_note_stop(struct password_keeper *keeper, int64_t last_zxid)
{
    struct error error;
    if (keeper->env->settings->standalone && keeper->policy.version != 0 &&
        password_file_note_stop(keeper->env->storage, &keeper->policy, last_zxid, &error) < 0)
        log_warn("%s", error.text);
}

const struct password_policy *passwords_policy(const struct password_keeper *keeper)
{
    return &keeper->policy;
}

bool passwords_are_storing(const struct password_keeper *keeper)
{
    return keeper->stores_out > 0;
}

struct password_keeper *passwords_create(struct replica_env *env, struct worker *worker)
{
    struct password_keeper *keeper = must_alloc(sizeof *keeper);
    *keeper = (struct password_keeper){.env = env, .worker = worker};
    return keeper;
}

void passwords_destroy(struct password_keeper *keeper)
{
    password_policy_free(&keeper->policy);
    free(keeper);
}
