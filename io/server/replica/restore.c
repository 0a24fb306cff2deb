#include "io/server/replica/restore.h"

#include "core/gateway/gateway.h"
#include "core/tree/fuzzy.h"
#include "io/server/replica/blocking_call.h"
#include "io/server/replica/jobs.h"
#include "io/server/replica/log_driver.h"
#include "io/server/replica/restore_epoch.h"
#include "storage/snapshot.h"

struct restorer {
    struct replica_env *env;
    struct log_driver *driver;
    struct disk_jobs *jobs;
    void (*restart_consensus)(void *context, struct tree *tree);
    void *context;

    struct restoration *restoration; /* NULL for none */
};

struct restoration {
    struct blocking_call blocking_call;
    struct restorer *restorer;
    struct tree *tree;
    bool installing;
};

int restore_resume_standalone(struct storage *storage, struct tree *tree, struct error *error)
{
    int64_t epoch = 0;
    if (storage_read_accepted_epoch(storage, &epoch, error) < 0)
        return -1;
    tree_set_zxid(tree, GREATER(tree_zxid(tree), zxid_make(epoch, 0)));
    return 0;
}

static void on_installed(void *context, struct tree *unused)
{
    (void)unused;
    struct restorer *restorer = context;
    struct restoration *restoration = restorer->restoration;
    restorer->restoration = NULL;
    log_info("restored %ld nodes from a snapshot, as zxid 0x%lx",
             tree_totals(restoration->tree).nodes, tree_zxid(restoration->tree));
    restorer->restart_consensus(restorer->context, restoration->tree);
    if (restorer->env->stopping)
        consensus_stop(env_consensus(restorer->env));
    /* So that it serves by the time the answer leaves. */
    consensus_flush(env_consensus(restorer->env));
    gateway_publish(restorer->env->gateway);
    blocking_call_complete(&restoration->blocking_call, RESTORE_DONE, NULL);
}

void restore_turn(struct restorer *restorer)
{
    struct restoration *restoration = restorer->restoration;
    if (restoration == NULL || restoration->installing || !restorer->env->halted ||
        !log_driver_is_idle(restorer->driver))
        return;
    restoration->installing = true;
    /* Clients refuse a server whose zxid is below one that they have seen. */
    int64_t next_zxid = log_driver_appended_zxid(restorer->driver) + 1;
    tree_set_zxid(restoration->tree, GREATER(tree_zxid(restoration->tree), next_zxid));
    job_replace_history(restorer->jobs, tree_pin(restoration->tree), on_installed, restorer);
}

static void receive_blocking_call(struct task *task)
{
    struct restoration *restoration = CONTAINER_OF(task, struct restoration, blocking_call.task);
    struct restorer *restorer = restoration->restorer;
    if (restorer->env->stopping || restorer->restoration != NULL) {
        blocking_call_complete(&restoration->blocking_call, RESTORE_REFUSED,
                               restorer->env->stopping ? "the server is stopping"
                                                       : "a restore is under way");
        return;
    }
    restorer->restoration = restoration;
    consensus_stop(env_consensus(restorer->env));
}

static void report_closed_node(void *context, struct slice path)
{
    (void)context;
    log_warn("the snapshot has no ACL that opens %.*s: set one as a super user, or delete the node",
             SLICE_ARGS(path));
}

/* This server may stand in for one that went further, so its own last zxid is not enough. */
static int prepare_tree(struct storage *storage, struct tree *tree, struct error *error)
{
    int64_t epoch = restore_epoch_choose(GREATER(tree_zxid(tree), fuzzy_latest_zxid(tree)), error);
    int64_t accepted = 0;
    if (epoch < 0 || storage_read_accepted_epoch(storage, &accepted, error) < 0)
        return -1;
    /* An older one would be refused if this server grew into an ensemble. */
    if (epoch > accepted && storage_store_epoch(storage, EPOCH_ACCEPTED, epoch, error) < 0)
        return -1;
    fuzzy_repair(tree);
    fuzzy_each_closed_node(tree, report_closed_node, NULL);
    tree_set_zxid(tree, zxid_make(epoch, 0));
    return 0;
}

enum restore_result restore_request(struct restorer *restorer, struct slice snapshot, int64_t *zxid,
                                    struct error *error)
{
    const struct settings *s = restorer->env->settings;
    if (!s->standalone) {
        error_set(error, "a member restored while it runs would disagree with the others: stop "
                         "them all, and fill their emptied folders with `paddock restore`");
        return RESTORE_REFUSED;
    }
    struct snapshot_report report;
    struct restoration restoration = {
        .restorer = restorer, .tree = snapshot_load_bytes(snapshot, s->tree, &report, error)};
    if (restoration.tree == NULL)
        return RESTORE_BAD_SNAPSHOT;
    *zxid = tree_zxid(restoration.tree);
    int result = prepare_tree(restorer->env->storage, restoration.tree, error) < 0
                     ? RESTORE_REFUSED
                     : blocking_call_run(restorer->env->loop, &restoration.blocking_call,
                                         receive_blocking_call, error);
    if (result != RESTORE_DONE)
        tree_destroy(restoration.tree);
    return (enum restore_result)result;
}

struct restorer *restore_create(struct replica_env *env, struct log_driver *driver,
                                struct disk_jobs *jobs,
                                void (*restart_consensus)(void *context, struct tree *tree),
                                void *context)
{
    struct restorer *restorer = must_alloc(sizeof *restorer);
    *restorer = (struct restorer){.env = env,
                                  .driver = driver,
                                  .jobs = jobs,
                                  .restart_consensus = restart_consensus,
                                  .context = context};
    return restorer;
}

void restore_destroy(struct restorer *restorer)
{
    free(restorer);
}
