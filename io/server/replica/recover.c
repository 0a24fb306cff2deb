/* recover.c: from the files on disk to a consensus that is ready to run. */
#include "io/server/replica/wiring.h"

#include "core/wire/writer.h"
#include "io/os/clock.h"
#include "io/server/replica/jobs.h"
#include "io/server/replica/log_driver.h"
#include "io/server/replica/passwords.h"
#include "io/server/replica/purger.h"
#include "io/server/replica/restore.h"
#include "io/server/replica/snapshots.h"
#include "storage/startup.h"
#include "storage/txnlog.h"

enum {
    RECENT_BYTES = 4 << 20
};

/* The end of the log: between one and two times RECENT_BYTES of it. */
struct recent_txns {
    struct buffer older;
    struct buffer newer;
};

static void forget_txns(void *context, int64_t snapshot_zxid)
{
    (void)snapshot_zxid;
    struct recent_txns *recent = context;
    recent->older.size = recent->newer.size = 0;
}

static void remember_txn(void *context, int64_t zxid, struct slice txn)
{
    (void)zxid;
    struct recent_txns *recent = context;
    if (recent->newer.size >= RECENT_BYTES) {
        struct buffer spare = recent->older;
        recent->older = recent->newer;
        recent->newer = spare;
        recent->newer.size = 0;
    }
    put_slice(&recent->newer, txn);
}

static struct storage_options options_from(const struct replica_options *replica)
{
    const struct settings *s = replica->settings;
    static const enum compression compressions[] = {
        [SNAPSHOT_COMPRESSION_NONE] = COMPRESSION_NONE,
        [SNAPSHOT_COMPRESSION_GZIP] = COMPRESSION_GZIP,
        [SNAPSHOT_COMPRESSION_SNAPPY] = COMPRESSION_SNAPPY,
    };
    struct storage_options options = storage_defaults(s->storage.data_dir);
    if (replica->fs != NULL)
        options.fs = replica->fs;
    options.start_thread = thread_start;
    options.data_log_dir = s->storage.data_log_dir;
    options.tree = s->tree;
    options.format.compression = compressions[s->storage.compression];
    options.format.digest = s->prepare.digests;
    options.format.last_zxid = s->storage.serialize_last_zxid;
    options.ensemble = !s->standalone;
    options.create_directories = s->storage.create_directories;
    options.create_database = s->storage.create_database;
    options.trust_empty = s->storage.trust_empty_snapshot;
    options.start_diverged = s->storage.start_diverged;
    options.now_ms = clock_wall_ms();
    options.force_sync = s->storage.force_sync;
    options.preallocate_bytes = s->storage.preallocate_bytes;
    options.log_limit_bytes = s->storage.log_size_limit_bytes;
    return options;
}

static void record(struct replica *r, const struct startup *startup, int64_t snapshot_bytes,
                   int64_t took_ms)
{
    const struct recovery *recovery = &startup->recovery;
    r->pacing.settings = &r->options.settings->storage;
    snapshots_rebase(r->snapshots, recovery->snapshot_zxid, snapshot_bytes);
    r->pacing.txns = recovery->replayed_txns;
    r->pacing.bytes = recovery->replayed_bytes;
    r->pacing.logged_ms = clock_now_ms();
    r->statistics.recovery_ms = took_ms;
    r->statistics.replayed_txns = recovery->replayed_txns;
    r->statistics.replay_digest_mismatches = recovery->digest_mismatches;
    r->statistics.refills = startup->refills;
    r->mark_reason = startup->mark_reason;
    if (startup->mark.kind != MARK_NONE)
        log_warn("this member casts no vote until a leader has filled it: %s", r->mark_reason.text);
    log_info("loaded %ld nodes at zxid 0x%lx in %ld ms: the snapshot at 0x%lx and %ld transactions",
             tree_totals(recovery->tree).nodes, recovery->last_zxid, took_ms,
             recovery->snapshot_zxid, recovery->replayed_txns);
}

static void open_log(struct replica *r, int64_t last_zxid)
{
    struct replica_env *env = &r->env;
    r->log = txnlog_open(env->storage, last_zxid);
    r->snapshots = snapshots_create(env, r->snapshot_worker, r->history, r->log, &r->pacing,
                                    r->purger, &r->statistics);
    r->driver = log_driver_create(env, r->disk, r->log, &r->pacing, r->purger, r->snapshots,
                                  &r->statistics);
    r->jobs = jobs_create(env, r->disk, r->snapshot_worker, r->history, r->driver, r->snapshots,
                          r->digests);
    r->restorer = restore_create(env, r->driver, r->jobs, host_restart_consensus, r);
}

int recover_replica(struct replica *r, struct error *error)
{
    int64_t began_ms = clock_now_ms();
    struct storage_options options = options_from(&r->options);
    r->env.storage = storage_open(&options, error);
    if (r->env.storage == NULL)
        return EXIT_DATA_DIRECTORY;
    purger_make_room(r->purger);

    int code = EXIT_UNEXPECTED;
    struct recent_txns recent = {0};
    struct replay_observer observer = {&recent, forget_txns, remember_txn};
    struct startup startup;
    if (storage_start(r->env.storage, options.ensemble ? &observer : NULL, &startup, error) < 0)
        goto free_recent;

    struct consensus_start start = {
        .tree = startup.recovery.tree,
        .accepted_epoch = startup.epochs.accepted,
        .current_epoch = startup.epochs.current,
        .mark = startup.mark,
    };
    struct storage_sizes sizes;
    if ((!options.ensemble && restore_resume_standalone(r->env.storage, start.tree, error) < 0) ||
        passwords_recover(r->passwords, &startup.recovery, &start, error) < 0 ||
        storage_measure(r->env.storage, &sizes, error) < 0) {
        tree_destroy(start.tree);
        goto free_recent;
    }
    open_log(r, startup.recovery.last_zxid);
    record(r, &startup, sizes.newest_snapshot_bytes, clock_now_ms() - began_ms);
    buffer_append(&recent.older, buffer_slice(&recent.newer));
    start.recent_txns = buffer_slice(&recent.older);
    host_start_consensus(r, &start);
    code = 0;

free_recent:
    buffer_free(&recent.older);
    buffer_free(&recent.newer);
    return code;
}

int replica_try_folders(const struct replica_options *options, struct error *error)
{
    struct storage_options chosen = options_from(options);
    struct storage *storage = storage_open(&chosen, error);
    int code = storage != NULL ? 0 : EXIT_DATA_DIRECTORY;
    storage_close(storage);
    return code;
}
