/* passwords.c: loads the policy for session passwords, and stores it when consensus asks. */
#include "io/replica/state.h"

#include "storage/history.h"
#include "storage/password_file.h"
#include "storage/txnlog.h"

struct password_store {
    struct errand errand;
    struct password_policy policy;
};

int passwords_recover(struct replica *r, const struct recovery *recovery,
                      const struct consensus_start *start, struct error *error)
{
    const struct password_history history = {
        .is_marked = start->mark.kind != MARK_NONE,
        .other_server_ran = recovery->other_server_ran,
        .last_zxid = recovery->last_zxid,
        .accepted_epoch = start->accepted_epoch,
        .current_epoch = start->current_epoch,
    };
    return password_file_recover(r->storage, history, &r->passwords.policy, error);
}

static void write_policy(struct errand *errand)
{
    struct error error;
    if (password_file_store(errand->replica->storage,
                            &CONTAINER_OF(errand, struct password_store, errand)->policy,
                            &error) < 0)
        fatal(EXIT_DATA_DIRECTORY,
              "stopping, since the policy for session passwords cannot be stored: %s", error.text);
}

static void on_stored(struct errand *errand)
{
    struct replica *r = errand->replica;
    struct password_store *store = CONTAINER_OF(errand, struct password_store, errand);
    password_policy_free(&store->policy);
    free(store);
    /* After a restore, one store may still be that of the previous consensus. */
    if (--r->passwords.stores_out == 0)
        consensus_passwords_stored(host_consensus(r));
}

void passwords_begin_store(void *context, const struct password_policy *policy)
{
    struct replica *r = context;
    struct password_store *store = must_zalloc(sizeof *store);
    password_policy_copy(&store->policy, policy);
    password_policy_copy(&r->passwords.policy, policy);
    r->passwords.stores_out++;
    errand_send(r, r->disk, &store->errand, write_policy, on_stored);
}

void passwords_note_stop(struct replica *r)
{
    struct error error;
    if (r->options.settings->standalone && r->passwords.policy.version != 0 &&
        password_file_note_stop(r->storage, &r->passwords.policy,
                                txnlog_appended_zxid(r->driver.log), &error) < 0)
        log_warn("%s", error.text);
}
