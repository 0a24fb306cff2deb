#include "io/server/replica/wiring.h"

#include "io/server/peer/peers.h"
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
