#include "storage/subtree/logs.h"

#include "storage/purge.h"
#include "storage/replay.h"

#include <errno.h>

struct log_reading {
    const struct kept_files *files;
    struct log_pass *pass;
    bool after_damage; /* the log before this record lost its end */
    bool stopped;
    bool malformed;
};

static void drop_later(struct listing *listing, int64_t through_zxid)
{
    while (listing->count > 0 && listing->files[listing->count - 1].zxid > through_zxid)
        free(listing->files[--listing->count].path);
}

int kept_files_list(const struct storage *storage, int64_t through_zxid, struct kept_files *out,
                    struct error *error)
{
    /* Logs first: a purge removes a snapshot before its logs, so a snapshot that is listed has
     * its logs listed too. */
    *out = (struct kept_files){.storage = storage};
    if (list_files(storage, FILE_LOG, &out->logs, error) < 0 ||
        list_files(storage, FILE_SNAPSHOT, &out->snapshots, error) < 0)
        return -1;
    drop_later(&out->logs, through_zxid);
    drop_later(&out->snapshots, through_zxid);
    return 0;
}

static bool lost_any(struct fs *fs, const struct listing *listing)
{
    struct fs_status status;
    for (size_t i = 0; i < listing->count; i++) {
        if (fs->status(fs, listing->files[i].path, &status) == -ENOENT)
            return true;
    }
    return false;
}

bool kept_files_were_purged(const struct kept_files *files)
{
    return lost_any(files->storage->fs, &files->snapshots) ||
           lost_any(files->storage->fs, &files->logs);
}

void kept_files_free(struct kept_files *files)
{
    listing_free(&files->logs);
    listing_free(&files->snapshots);
}

/* The newest snapshot named below `zxid`, or -1. */
static int64_t snapshot_before(const struct kept_files *files, int64_t zxid)
{
    const struct listing *snapshots = &files->snapshots;
    int64_t found =
        snapshots->count > 0 ? snapshots->files[listing_find(snapshots, zxid - 1)].zxid : -1;
    return found < zxid ? found : -1;
}

/* Whether a log starts at `zxid`, and logs were purged between it and the file before. */
static bool follows_purge(const struct kept_files *files, int64_t zxid)
{
    const struct listed_file *logs = files->logs.files;
    size_t i = listing_find(&files->logs, zxid);
    int64_t before = GREATER(i > 0 ? logs[i - 1].zxid : -1, snapshot_before(files, zxid));
    return logs[i].zxid == zxid && storage_has_purge_gap(files->storage, before);
}

/* Zxids cannot show that the end of an epoch is missing. A snapshot in between does: ZooKeeper
 * keeps its old logs when a leader sends it a whole tree. */
static bool carries_on(const struct log_reading *reading, int64_t zxid)
{
    int64_t last_zxid = reading->pass->last.zxid;
    return last_zxid < 0 || zxid == last_zxid + 1 ||
           (zxid_follows(zxid, last_zxid) && !reading->after_damage &&
            snapshot_before(reading->files, zxid) <= last_zxid &&
            !follows_purge(reading->files, zxid));
}

static bool visit_record(void *context, const struct log_record *record)
{
    struct log_reading *reading = context;
    struct log_pass *pass = reading->pass;
    if (record->zxid < pass->last.zxid)
        return true;
    if (record->zxid > pass->through_zxid)
        return false;
    struct txn txn;
    reading->malformed = !txn_decode(record->txn, &txn);
    if (reading->malformed)
        return false;
    struct moment now = {record->zxid, txn.header.time_ms};
    if (now.zxid > pass->last.zxid) {
        reading->stopped = (!carries_on(reading, now.zxid) && !pass->gap(pass->context, now)) ||
                           !pass->txn(pass->context, &txn);
        if (reading->stopped)
            return false;
    }
    reading->after_damage = false;
    pass->last = now;
    return now.zxid < pass->through_zxid;
}

static int judge_end(const struct log_reading *reading, struct error *error)
{
    struct log_pass *pass = reading->pass;
    struct moment snapshot = {snapshot_before(reading->files, INT64_MAX), -1};
    if (snapshot.zxid > pass->last.zxid) {
        if (pass->last.zxid >= 0 && !pass->gap(pass->context, snapshot))
            return 0;
        pass->last = snapshot;
    } else if (reading->after_damage) {
        return -1;
    }
    /* No record carries the zxid that starts an epoch. */
    if (pass->through_zxid == INT64_MAX || pass->last.zxid == pass->through_zxid ||
        zxid_counter(pass->through_zxid) == 0)
        return 0;
    return error_set(error, "the logs in %s end before zxid 0x%" PRIx64,
                     reading->files->storage->log_dir, pass->through_zxid);
}

int logs_read(const struct kept_files *files, size_t first_index, struct log_pass *pass,
              struct error *error)
{
    const struct storage *storage = files->storage;
    struct log_reading reading = {.files = files, .pass = pass};
    struct log_report report = {.ending = LOG_CLEAN};
    for (size_t i = first_index; i < files->logs.count && report.ending != LOG_STOPPED &&
                                 pass->last.zxid < pass->through_zxid;
         i++) {
        const char *path = files->logs.files[i].path;
        if (log_scan(storage->fs, path, storage->options.unsynced_limit_bytes, visit_record,
                     &reading, &report, error) < 0)
            return -1;
        if (reading.malformed)
            return error_set(error, "%s has a malformed transaction at offset %" PRId64, path,
                             report.end_offset);
        /* The newest log may end in a write that was cut short, or that is under way. */
        if (report.ending == LOG_DAMAGED ||
            (report.ending == LOG_TORN && !report.unfinished && i + 1 < files->logs.count)) {
            reading.after_damage = true;
            error_set(error, "%s is damaged at offset %" PRId64 ": %s", path, report.end_offset,
                      report.fault);
        }
    }
    return reading.stopped ? 0 : judge_end(&reading, error);
}

static bool note_first(void *context, const struct log_record *record)
{
    struct txn_header header;
    if (txn_decode_header(record->txn, &header))
        *(struct moment *)context = (struct moment){header.zxid, header.time_ms};
    return false;
}

int logs_first_moment(const struct kept_files *files, size_t index, struct moment *out,
                      struct error *error)
{
    const struct storage *storage = files->storage;
    struct log_report report;
    *out = NO_MOMENT;
    return log_scan(storage->fs, files->logs.files[index].path,
                    storage->options.unsynced_limit_bytes, note_first, out, &report, error);
}

int logs_find_time(const struct kept_files *files, int64_t time_ms, ptrdiff_t *index,
                   struct error *error)
{
    for (*index = (ptrdiff_t)files->logs.count - 1; *index >= 0; --*index) {
        struct moment first;
        if (logs_first_moment(files, (size_t)*index, &first, error) < 0)
            return -1;
        if (first.zxid >= 0 && first.time_ms <= time_ms)
            break;
    }
    return 0;
}
