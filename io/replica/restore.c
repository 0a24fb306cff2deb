/* restore.c: replaces a standalone server's whole state. Consensus is stopped, the log drained and
 * the new tree stored; then a new consensus starts on it, as after a restart. */
#include "io/replica/state.h"

#include "core/gateway/gateway.h"
#include "core/tree/fuzzy.h"
#include "io/replica/restore_epoch.h"
#include "storage/txnlog.h"

struct restoration {
    struct petition petition;
    struct tree *tree;
    bool installing;
};

int restore_resume_standalone(struct replica *r, struct tree *tree, struct error *error)
{
    int64_t epoch = 0;
    if (storage_read_accepted_epoch(r->storage, &epoch, error) < 0)
        return -1;
    tree_set_zxid(tree, GREATER(tree_zxid(tree), zxid_make(epoch, 0)));
    return 0;
}

static void on_installed(struct replica *r, struct tree *unused)
{
    (void)unused;
    struct restoration *restoration = r->restoration;
    r->restoration = NULL;
    log_info("restored %ld nodes from a snapshot, as zxid 0x%lx",
             tree_totals(restoration->tree).nodes, tree_zxid(restoration->tree));
    consensus_destroy(r->consensus);
    host_start_consensus(r, &(struct consensus_start){.tree = restoration->tree});
    if (r->stopping)
        consensus_stop(host_consensus(r));
    /* So that it serves by the time the answer leaves. */
    consensus_flush(host_consensus(r));
    gateway_publish(r->gateway);
    petition_settle(&restoration->petition, RESTORE_DONE, NULL);
}

void restore_turn(struct replica *r)
{
    struct restoration *restoration = r->restoration;
    if (restoration == NULL || restoration->installing || !r->halted || !log_driver_is_idle(r))
        return;
    restoration->installing = true;
    /* Clients refuse a server whose zxid is below one that they have seen. */
    int64_t next_zxid = txnlog_appended_zxid(r->driver.log) + 1;
    tree_set_zxid(restoration->tree, GREATER(tree_zxid(restoration->tree), next_zxid));
    job_replace_history(r, tree_pin(restoration->tree), on_installed);
}

static void receive_petition(struct task *task)
{
    struct restoration *restoration = CONTAINER_OF(task, struct restoration, petition.task);
    struct replica *r = restoration->petition.replica;
    if (r->stopping || r->restoration != NULL) {
        petition_settle(&restoration->petition, RESTORE_REFUSED,
                        r->stopping ? "the server is stopping" : "a restore is under way");
        return;
    }
    r->restoration = restoration;
    consensus_stop(host_consensus(r));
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

enum restore_result replica_restore(struct replica *replica, struct slice snapshot, int64_t *zxid,
                                    struct error *error)
{
    const struct settings *s = replica->options.settings;
    if (!s->standalone) {
        error_set(error, "a member restored while it runs would disagree with the others: stop "
                         "them all, and fill their emptied folders with `paddock restore`");
        return RESTORE_REFUSED;
    }
    struct snapshot_report report;
    struct restoration restoration = {.tree =
                                          snapshot_load_bytes(snapshot, s->tree, &report, error)};
    if (restoration.tree == NULL)
        return RESTORE_BAD_SNAPSHOT;
    *zxid = tree_zxid(restoration.tree);
    int result = prepare_tree(replica->storage, restoration.tree, error) < 0
                     ? RESTORE_REFUSED
                     : petition_make(replica, &restoration.petition, receive_petition, error);
    if (result != RESTORE_DONE)
        tree_destroy(restoration.tree);
    return (enum restore_result)result;
}
