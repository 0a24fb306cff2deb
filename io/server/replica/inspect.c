#include "io/server/replica/wiring.h"

#include "core/gateway/gateway.h"
#include "io/server/peer/peers.h"
#include "io/server/replica/blocking_call.h"
#include "io/server/replica/digests.h"
#include "io/server/replica/restore.h"
#include "io/server/replica/snapshots.h"
#include "storage/txnlog.h"

struct inspection {
    struct replica *replica;
    void (*look)(void *context, const struct replica_stats *stats);
    void *context;
};

struct pinning {
    struct replica *replica;
    struct tree_pin *pin;
};

static void report_now(void *context)
{
    const struct inspection *inspection = context;
    struct replica *r = inspection->replica;
    struct tree *tree = consensus_tree(r->env.consensus);
    size_t digest_count;
    const struct digest_mark *digests = digests_latest(r->digests, &digest_count);
    struct replica_stats stats = {
        .tree = tree,
        .totals = tree_totals(tree),
        .zxid = tree_zxid(tree),
        .digest = tree_digest(tree),
        .durable_zxid = txnlog_durable_zxid(r->log),
        .log_backlog_bytes = txnlog_backlog_bytes(r->log),
        .snapshot_under_way = !snapshots_are_idle(r->snapshots),
        .mark_reason = r->mark_reason.text,
        .disk = r->statistics,
        .digests = digests,
        .digest_count = digest_count,
        .now_ms = loop_now_ms(r->env.loop),
        .replica = r,
    };
    stats.disk.txns_since_snapshot = r->pacing.txns;
    stats.disk.bytes_since_snapshot = r->pacing.bytes;
    consensus_status(env_consensus(&r->env), &stats.consensus);
    inspection->look(inspection->context, &stats);
}

void replica_inspect(struct replica *replica,
                     void (*look)(void *context, const struct replica_stats *stats), void *context)
{
    loop_call(replica->env.loop, report_now, &(struct inspection){replica, look, context});
}

bool replica_link_address(const struct replica_stats *stats, link_id link, union address *out)
{
    return stats->replica->peers != NULL && peers_address(stats->replica->peers, link, out);
}

static void pin_now(void *context)
{
    struct pinning *pinning = context;
    struct replica *r = pinning->replica;
    if (r->serving != SERVING_NOTHING || consensus_is_broadcasting(r->env.consensus))
        pinning->pin = tree_pin(consensus_tree(r->env.consensus));
}

struct tree_pin *replica_pin(struct replica *replica)
{
    struct pinning pinning = {.replica = replica};
    loop_call(replica->env.loop, pin_now, &pinning);
    return pinning.pin;
}

void replica_unpin(struct replica *replica, struct tree_pin *pin)
{
    /* The garbage collector comes back by itself for as long as there is a pin. */
    (void)replica;
    tree_unpin(pin);
}

struct storage *replica_storage(struct replica *replica)
{
    return replica->env.storage;
}

int replica_snapshot(struct replica *replica, struct snapshot_info *out, struct error *error)
{
    return snapshots_request(replica->snapshots, out, error);
}

enum restore_result replica_restore(struct replica *replica, struct slice snapshot, int64_t *zxid,
                                    struct error *error)
{
    return restore_request(replica->restorer, snapshot, zxid, error);
}

struct operator_call {
    struct blocking_call call;
    struct replica *replica;
    bool evicts;
    int64_t id; /* of the session, or of the member that is to lead */
};

static void finish_call(void *call, int32_t error)
{
    blocking_call_complete(call, error, NULL);
}

static void submit_call(struct task *task)
{
    struct operator_call *asked = CONTAINER_OF(task, struct operator_call, call.task);
    struct replica_env *env = &asked->replica->env;
    struct consensus *c = env_consensus(env);
    const struct gateway_caller caller = {finish_call, &asked->call};
    struct submission *submission = asked->evicts ? gateway_evict(env->gateway, asked->id, caller)
                                                  : gateway_transfer_leader(asked->id, caller);
    if (submission != NULL)
        consensus_submit(c, submission);
}

int32_t replica_evict(struct replica *replica, int64_t session)
{
    struct operator_call asked = {.replica = replica, .evicts = true, .id = session};
    return blocking_call_run(replica->env.loop, &asked.call, submit_call, NULL);
}

int32_t replica_transfer_leader(struct replica *replica, int64_t member)
{
    struct operator_call asked = {.replica = replica, .id = member};
    return blocking_call_run(replica->env.loop, &asked.call, submit_call, NULL);
}
