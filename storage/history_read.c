#include "storage/replay.h"

struct reading {
    const struct listing *snapshots;
    history_visitor *visit;
    void *context;
    int64_t last_zxid;
    int64_t through_zxid;
    bool is_anchored; /* the starting zxid is known to be of this history */
    bool is_broken;
};

/* A snapshot named between two records may have come from a leader, in place of records that this
 * log never had. Within an epoch the zxids would show that; across epochs they do not. */
static bool has_snapshot_between(const struct listing *snapshots, int64_t low, int64_t high)
{
    for (size_t i = 0; i < snapshots->count; i++)
        if (snapshots->files[i].zxid > low && snapshots->files[i].zxid < high)
            return true;
    return false;
}

static bool read_record(void *context, const struct log_record *record)
{
    struct reading *r = context;
    int64_t zxid = record->zxid;
    if (zxid <= r->last_zxid) {
        r->is_anchored |= zxid == r->last_zxid;
    } else if (zxid == r->last_zxid + 1 ||
               (r->is_anchored && zxid_follows(zxid, r->last_zxid) &&
                !has_snapshot_between(r->snapshots, r->last_zxid, zxid))) {
        /* Holding e:n+1 proves e:n, since one leader issued both. */
        r->is_anchored = true;
        r->last_zxid = zxid;
        r->is_broken = zxid > r->through_zxid || !r->visit(r->context, zxid, record->txn);
    } else {
        r->is_broken = true;
    }
    return !r->is_broken && !(r->is_anchored && r->last_zxid == r->through_zxid);
}

static enum history_status read_logs(struct storage *storage, const struct listing *logs,
                                     struct reading *r, struct error *error)
{
    int64_t after_zxid = r->last_zxid;
    const struct listing *snapshots = r->snapshots;
    /* Before the oldest snapshot, the sign of such a hole may have been purged. */
    r->is_broken = snapshots->count == 0 || (after_zxid < snapshots->files[0].zxid &&
                                             zxid_epoch(after_zxid) != zxid_epoch(r->through_zxid));
    r->is_anchored = snapshots->count > 0 &&
                     snapshots->files[listing_find(snapshots, after_zxid)].zxid == after_zxid;

    for (size_t i = listing_find(logs, after_zxid); !r->is_broken; i++) {
        if (r->is_anchored && r->last_zxid == r->through_zxid)
            return HISTORY_OK;
        if (i >= logs->count)
            break;
        struct log_report report;
        if (log_scan(storage->fs, logs->files[i].path, storage->options.unsynced_limit_bytes,
                     read_record, r, &report, error) < 0)
            return HISTORY_FAILED;
        if (report.ending == LOG_DAMAGED || (report.ending == LOG_TORN && !report.unfinished)) {
            error_set(error, "%s is damaged at offset %" PRId64 ": %s", logs->files[i].path,
                      report.end_offset, report.fault);
            return HISTORY_FAILED;
        }
    }
    error_set(error, "the log does not lead from zxid 0x%" PRIx64 " to zxid 0x%" PRIx64, after_zxid,
              r->through_zxid);
    return HISTORY_UNAVAILABLE;
}

enum history_status history_read(struct storage *storage, int64_t after_zxid, int64_t through_zxid,
                                 history_visitor *visit, void *context, struct error *error)
{
    struct listing snapshots = {0};
    struct listing logs = {0};
    struct reading r = {&snapshots, visit, context, after_zxid, through_zxid, false, false};
    enum history_status status = HISTORY_FAILED;
    if (list_files(storage, FILE_SNAPSHOT, &snapshots, error) == 0 &&
        list_files(storage, FILE_LOG, &logs, error) == 0)
        status = read_logs(storage, &logs, &r, error);
    listing_free(&logs);
    listing_free(&snapshots);
    return status;
}
