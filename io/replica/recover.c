/* recover.c: from the files on disk to a consensus that is ready to run. */
#include "io/replica/state.h"

#include "core/wire/writer.h"
#include "io/loop/clock.h"
#include "storage/divergence.h"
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
    options.data_log_dir = s->storage.data_log_dir;
    options.tree = s->tree;
    options.format.compression = compressions[s->storage.compression];
    options.format.digest = s->prepare.digests;
    options.format.last_zxid = s->storage.serialize_last_zxid;
    options.ensemble = !s->standalone;
    options.create_directories = s->storage.create_directories;
    options.create_database = s->storage.create_database;
    options.trust_empty = s->storage.trust_empty_snapshot;
    options.force_sync = s->storage.force_sync;
    options.preallocate_bytes = s->storage.preallocate_bytes;
    options.log_limit_bytes = s->storage.log_size_limit_bytes;
    return options;
}

static int read_epochs(struct replica *r, const struct recovery *recovery,
                       struct consensus_start *start, struct error *error)
{
    const struct settings *s = r->options.settings;
    if (s->standalone && start->blank)
        return error_set(error,
                         "%s holds no data and db.autocreate is false: to start empty, create "
                         "the file %s/initialize",
                         s->storage.data_dir, s->storage.data_log_dir);
    if (s->standalone)
        return restore_resume_standalone(r, start->tree, error);
    struct epochs epochs = {0};
    if (storage_load_epochs(r->storage, recovery->last_zxid, &epochs, error) < 0)
        return -1;
    start->accepted_epoch = epochs.accepted;
    start->current_epoch = epochs.current;
    return 0;
}

static void record(struct replica *r, const struct recovery *recovery, int64_t snapshot_bytes,
                   int64_t took_ms)
{
    r->snapshots.pacing.settings = &r->options.settings->storage;
    snapshots_rebase(r, recovery->snapshot_zxid, snapshot_bytes);
    r->snapshots.pacing.txns = recovery->replayed_txns;
    r->snapshots.pacing.bytes = recovery->replayed_bytes;
    r->snapshots.pacing.logged_ms = clock_now_ms();
    r->statistics.recovery_ms = took_ms;
    r->statistics.replayed_txns = recovery->replayed_txns;
    r->statistics.replay_digest_mismatches = recovery->digest_mismatches;
    if (recovery->last_zxid < 0) {
        log_info("there is no data here: this member casts no vote until a leader has filled it");
        return;
    }
    log_info("loaded %ld nodes at zxid 0x%lx in %ld ms: the snapshot at 0x%lx and %ld transactions",
             tree_totals(recovery->tree).nodes, recovery->last_zxid, took_ms,
             recovery->snapshot_zxid, recovery->replayed_txns);
}

int recover_replica(struct replica *r, struct error *error)
{
    int64_t began_ms = clock_now_ms();
    struct storage_options options = options_from(&r->options);
    r->storage = storage_open(&options, error);
    if (r->storage == NULL)
        return EXIT_DATA_DIRECTORY;
    purger_make_room(r);

    int code = EXIT_UNEXPECTED;
    struct recent_txns recent = {0};
    struct replay_observer observer = {&recent, forget_txns, remember_txn};
    struct recovery recovery;
    if (history_recover(r->storage, options.ensemble ? &observer : NULL, &recovery, error) < 0)
        goto free_recent;

    struct consensus_start start = {.tree = recovery.tree, .blank = recovery.last_zxid < 0};
    struct storage_sizes sizes;
    bool accept_divergence = r->options.settings->storage.start_diverged;
    if (divergence_check(r->storage, &recovery, accept_divergence, error) < 0 ||
        read_epochs(r, &recovery, &start, error) < 0 ||
        storage_measure(r->storage, &sizes, error) < 0) {
        tree_destroy(recovery.tree);
        goto free_recent;
    }
    record(r, &recovery, sizes.newest_snapshot_bytes, clock_now_ms() - began_ms);
    r->driver.log = txnlog_open(r->storage, recovery.last_zxid);
    r->driver.reported_zxid = recovery.last_zxid;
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
