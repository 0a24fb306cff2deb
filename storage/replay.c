#include "storage/replay.h"

#include "core/base/log.h"
#include "core/txn/apply.h"
#include "core/txn/lookahead.h"
#include "storage/format.h"
#include "storage/watermark.h"

/* The state of one pass over the logs. */
struct pass {
    struct replay *replay;
    struct recovery *out;
    struct error *error;
    const char *path;
    bool failed;
    bool file_is_new;    /* no record of this file is applied yet */
    bool digests_agreed; /* at the last comparison */
    /* Zxids cannot show that the end of an epoch is missing, but the next digest can. */
    bool at_unproven_seam;
    int64_t repeated_records;
    int64_t unsettled_zxid; /* the last whose digest differed, over a snapshot of unknown reach */
};

const char *storage_remedy(const struct storage *storage)
{
    return storage->options.ensemble
               ? "At its next start a member sets such files aside and is refilled by its peers "
                 "(see "
                 "Damage in docs/storage.md)"
               : "Restore the files from a backup, or give up what follows the damage (see "
                 "Damage in docs/storage.md)";
}

const char *divergence_remedy(const struct storage *storage)
{
    return storage->options.ensemble
               ? "The digests are its leader's, and either tree may be the wrong one. Refill this "
                 "member only from peers that you know to be right (see Divergence in "
                 "docs/storage.md)"
               : storage_remedy(storage);
}

static bool refuse(struct pass *pass, const char *path, int64_t offset, const char *fault)
{
    pass->failed = true;
    pass->replay->found_damage = true;
    error_set(pass->error, "%s cannot be replayed at offset %" PRId64 ": %s", path, offset, fault);
    return false;
}

/* Its checksum is right, so the disk is not at fault, and the peers' logs hold the same. */
static bool refuse_malformed(struct pass *pass, int64_t offset)
{
    refuse(pass, pass->path, offset,
           "a transaction is malformed, or of an unknown type. Start the server that wrote it, or "
           "see Damage in docs/storage.md");
    pass->replay->found_damage = false;
    return false;
}

static bool refuse_seam(struct pass *pass, int64_t offset)
{
    pass->failed = pass->replay->found_seam = true;
    error_set(pass->error,
              "%s cannot be replayed at offset %" PRId64 ": the tree's digest stops matching where "
              "this epoch starts, so the end of the one before is missing, or this one began on "
              "another tree. %s. To start on this tree all the same, set digest.enabled=false",
              pass->path, offset, divergence_remedy(pass->replay->storage));
    return false;
}

static void note_mismatch(struct pass *pass, int64_t zxid)
{
    if (pass->out->digest_mismatches++ == 0)
        log_warn("At zxid 0x%" PRIx64 " the tree differs from the one that was logged", zxid);
    pass->digests_agreed = false;
}

static void compare_snapshot_digest(struct pass *pass)
{
    const struct replay *replay = pass->replay;
    const struct tree *tree = pass->out->tree;
    if (replay->storage->options.format.digest && replay->snapshot.has_digest &&
        tree_digest(tree) != replay->snapshot.digest && tree_digest_is_portable(tree))
        note_mismatch(pass, replay->snapshot.reach_zxid);
}

/* The snapshot's own transaction tells whether this tree agreed with the log before. */
static void compare_at_snapshot(struct pass *pass, struct slice bytes)
{
    struct txn txn;
    if (pass->replay->is_exact && txn_decode(bytes, &txn) && txn.has_digest)
        pass->digests_agreed = txn.digest == tree_digest(pass->out->tree);
}

/* A snapshot that does not say how far it reaches is exact from the first digest that agrees. */
static void look_for_reach(struct pass *pass, const struct log_record *record)
{
    struct replay *replay = pass->replay;
    const struct tree *tree = pass->out->tree;
    struct txn txn;
    if (replay->is_exact || replay->snapshot.reach_zxid >= 0 ||
        !replay->storage->options.format.digest || !txn_decode(record->txn, &txn) ||
        !txn.has_digest)
        return;
    replay->is_exact = txn.digest == tree_digest(tree);
    pass->unsettled_zxid = !replay->is_exact && tree_digest_is_portable(tree) ? record->zxid : 0;
}

static bool has_digest(struct slice bytes)
{
    struct txn txn;
    return txn_decode(bytes, &txn) && txn.has_digest;
}

static void mark_reached(struct replay *replay, int64_t zxid, bool proven_by_digest)
{
    for (size_t i = 0; i < replay->skipped_count; i++) {
        int64_t label = replay->skipped[i].file->zxid;
        /* No record carries the zxid that starts an epoch. */
        if (label == zxid || (proven_by_digest && zxid_counter(label) == 0 && label < zxid))
            replay->skipped[i].reached = true;
    }
}

static bool judge_outcome(struct pass *pass, const struct log_record *record,
                          enum apply_status status)
{
    if (LIKELY(status == APPLY_OK)) {
        if (UNLIKELY(pass->at_unproven_seam || !pass->digests_agreed) && has_digest(record->txn)) {
            mark_reached(pass->replay, record->zxid, true);
            pass->at_unproven_seam = false;
            pass->digests_agreed = true;
        }
        return true;
    }
    if (status == APPLY_DIGEST_NOT_PORTABLE) {
        pass->at_unproven_seam = false;
        return true;
    }
    if (pass->at_unproven_seam && pass->digests_agreed)
        return refuse_seam(pass, record->offset);
    note_mismatch(pass, record->zxid);
    return true;
}

/* A torn log that is not the last is harmless if nothing is missing after it, or if its last
 * record was never finished and so never acknowledged. */
static bool pass_torn_log(struct pass *pass, int64_t next_zxid)
{
    struct replay *replay = pass->replay;
    const struct log_report *report = &replay->torn_report;
    if (!report->unfinished && next_zxid > pass->out->last_zxid + 1)
        return refuse(pass, replay->torn->path, report->end_offset, report->fault);
    log_info("%s ends in an interrupted write at offset %" PRId64 "; the next log carries on",
             replay->torn->path, report->end_offset);
    replay->torn = NULL;
    return true;
}

static void look_ahead(const struct tree *tree, struct slice records)
{
    struct lookahead group = {.count = 0};
    struct reader r = reader_of(records);
    for (int i = 0; i < LOOKAHEAD_REQUESTS && !r.failed; i++) {
        reader_take(&r, RECORD_LENGTH_AT);
        lookahead_add_txn(&group, tree, reader_slice(&r));
        reader_take(&r, RECORD_FRAME_BYTES - RECORD_PREFIX_BYTES);
    }
    lookahead_fetch(&group, tree);
}

static bool skips_epoch_end(const struct replay *replay, int64_t zxid)
{
    for (size_t i = 0; replay->epoch_ends != NULL && i < WATERMARK_EPOCH_ENDS; i++)
        if (replay->out->last_zxid < replay->epoch_ends[i] && replay->epoch_ends[i] < zxid)
            return true;
    return false;
}

/* The watermark may not have been raised before a crash, or another server wrote these files. */
static void note_epoch_end(const struct replay *replay, int64_t zxid)
{
    if (replay->epoch_ends != NULL && zxid_counter(zxid) != 0)
        STORE_RELAXED(replay->epoch_ends[zxid_epoch(zxid) % WATERMARK_EPOCH_ENDS], zxid);
}

static bool apply_record(struct pass *pass, const struct log_record *record)
{
    struct replay *replay = pass->replay;
    struct recovery *out = pass->out;
    if (UNLIKELY(record->zxid != out->last_zxid + 1)) {
        if (!zxid_follows(record->zxid, out->last_zxid) || skips_epoch_end(replay, record->zxid)) {
            struct error gap;
            error_set(&gap,
                      "transactions are missing between zxid 0x%" PRIx64 " and zxid 0x%" PRIx64,
                      out->last_zxid, record->zxid);
            return refuse(pass, pass->path, record->offset, gap.text);
        }
        pass->at_unproven_seam |= pass->file_is_new || replay->fell_back;
        note_epoch_end(replay, out->last_zxid);
    }

    if (out->replayed_txns % LOOKAHEAD_REQUESTS == 0)
        look_ahead(out->tree, record->ahead);
    enum apply_mode mode = replay->is_exact ? APPLY_EXACT : APPLY_FUZZY;
    enum apply_status status = tree_apply(out->tree, record->txn, mode, NULL);
    if (status == APPLY_MALFORMED)
        return refuse_malformed(pass, record->offset);
    if (replay->is_exact) {
        if (replay->storage->options.format.digest && !judge_outcome(pass, record, status))
            return false;
    } else if (record->zxid == replay->snapshot.reach_zxid) {
        replay->is_exact = true;
        compare_snapshot_digest(pass);
        compare_at_snapshot(pass, record->txn);
    } else {
        look_for_reach(pass, record);
    }

    pass->file_is_new = false;
    out->last_zxid = record->zxid;
    out->replayed_txns++;
    out->replayed_bytes += record->txn.size;
    mark_reached(replay, record->zxid, false);
    if (replay->observer != NULL && replay->observer->txn != NULL)
        replay->observer->txn(replay->observer->context, record->zxid, record->txn);
    return true;
}

static bool visit_record(void *context, const struct log_record *record)
{
    struct pass *pass = context;
    if (UNLIKELY(pass->replay->torn != NULL) && !pass_torn_log(pass, record->zxid))
        return false;
    if (record->zxid > pass->replay->limit_zxid) {
        pass->replay->stopped_zxid = record->zxid;
        return false;
    }
    if (record->zxid > pass->out->last_zxid)
        return apply_record(pass, record);
    if (pass->out->replayed_txns > 0) {
        pass->repeated_records++;
    } else if (record->zxid == pass->out->snapshot_zxid) {
        look_for_reach(pass, record);
        compare_at_snapshot(pass, record->txn);
    }
    return true;
}

/* A log that starts right after an exact snapshot makes the older ones needless. */
static size_t first_needed_log(const struct replay *replay)
{
    int64_t zxid = replay->out->snapshot_zxid;
    return listing_find(replay->logs, replay->is_exact && zxid < INT64_MAX ? zxid + 1 : zxid);
}

int replay_logs(struct replay *replay, struct error *error)
{
    const struct storage *storage = replay->storage;
    struct recovery *out = replay->out;
    struct pass pass = {.replay = replay, .out = out, .error = error, .digests_agreed = true};
    out->last_zxid = out->snapshot_zxid;
    replay->is_exact = replay->snapshot.reach_zxid == out->snapshot_zxid;
    if (replay->is_exact)
        compare_snapshot_digest(&pass);
    for (size_t i = 0; i < replay->skipped_count; i++)
        replay->skipped[i].reached = replay->skipped[i].file->zxid == out->snapshot_zxid;
    if (replay->observer != NULL && replay->observer->begin != NULL)
        replay->observer->begin(replay->observer->context, out->snapshot_zxid);

    size_t first = first_needed_log(replay);
    replay->first_empty_log = first;
    for (size_t i = first; i < replay->logs->count; i++) {
        const struct listed_file *file = &replay->logs->files[i];
        pass.path = file->path;
        pass.file_is_new = true;
        /* What we read may be in the page cache only, and the caller will call it durable. */
        if (!storage->options.read_only && file_sync(storage->fs, file->path, error) < 0)
            return -1;
        struct log_report report;
        if (log_scan(storage->fs, file->path, storage->options.unsynced_limit_bytes, visit_record,
                     &pass, &report, error) < 0)
            return -1;
        if (report.ending == LOG_DAMAGED)
            refuse(&pass, file->path, report.end_offset, report.fault);
        if (pass.failed)
            return -1;
        if (report.ending == LOG_STOPPED) {
            replay->first_empty_log = replay->logs->count;
            break;
        }
        bool holds_nothing = report.records == 0 && report.used_bytes <= FILE_HEADER_BYTES;
        if (holds_nothing)
            continue;
        if (replay->torn != NULL && !pass_torn_log(&pass, file->zxid))
            return -1;
        replay->first_empty_log = i + 1;
        if (report.ending == LOG_TORN) {
            replay->torn = file;
            replay->torn_report = report;
        }
    }
    if (pass.repeated_records > 0)
        log_warn("Passed over %" PRId64 " log records whose zxids came before",
                 pass.repeated_records);
    if (pass.unsettled_zxid != 0)
        note_mismatch(&pass, pass.unsettled_zxid);
    out->diverged = out->digest_mismatches > 0 && !pass.digests_agreed;
    return 0;
}
