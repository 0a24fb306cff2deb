/* Truncation and SNAP install. Each step is durable before the next starts, and leaves a history
 * that is whole in itself, so no crash needs a marker or a second attempt. */
#include "core/base/log.h"
#include "storage/aside.h"
#include "storage/format.h"
#include "storage/logscan.h"
#include "storage/recover.h"
#include "storage/snapshot.h"
#include "storage/watermark_state.h"

#include <errno.h>
#include <stdio.h>

struct cut {
    int64_t after_zxid;
    int64_t first_cut_zxid;
};

static bool is_kept(void *context, const struct log_record *record)
{
    struct cut *cut = context;
    cut->first_cut_zxid = record->zxid;
    return record->zxid <= cut->after_zxid;
}

static int scan(struct storage *storage, const char *path, struct cut *cut,
                struct log_report *report, struct error *error)
{
    return log_scan(storage->fs, path, storage->options.unsynced_limit_bytes,
                    cut != NULL ? is_kept : NULL, cut, report, error);
}

/* `zxid` itself need not be in the history, so the watermark goes to the last one that is. */
static int lower_watermark(struct storage *storage, int64_t zxid, struct error *error)
{
    if (!watermark_exceeds(storage, zxid))
        return 0;
    struct listing snapshots = {0};
    struct listing logs = {0};
    int result = list_files(storage, FILE_SNAPSHOT, &snapshots, error);
    if (result == 0)
        result = list_files(storage, FILE_LOG, &logs, error);
    struct log_report report = {.last_zxid = 0};
    if (result == 0 && logs.count > 0)
        result = scan(storage, logs.files[listing_find(&logs, zxid)].path,
                      &(struct cut){.after_zxid = zxid}, &report, error);
    int64_t end = GREATER(report.last_zxid, 0);
    for (size_t i = 0; i < snapshots.count && snapshots.files[i].zxid <= zxid; i++)
        end = GREATER(end, snapshots.files[i].zxid);
    listing_free(&logs);
    listing_free(&snapshots);
    return result < 0 ? -1 : watermark_lower(storage, end, error);
}

/* The records from `offset` on become a log of their own. */
static int set_tail_aside(struct aside *aside, const struct listed_file *log, int64_t offset,
                          int64_t first_zxid, struct error *error)
{
    struct storage *storage = aside->storage;
    char name[NAME_MAX];
    snprintf(name, sizeof name, "log.%" PRIx64, first_zxid);
    struct buffer header = {0};
    struct log_report whole;
    int result = -1;
    if (scan(storage, log->path, NULL, &whole, error) == 0 &&
        file_read(storage->fs, log->path, 0, FILE_HEADER_BYTES, &header, error) == 0)
        result = aside_copy(aside, storage->log_dir, log->name, name, buffer_slice(&header), offset,
                            GREATER(whole.end_offset, whole.used_bytes), error);
    buffer_free(&header);
    return result < 0 ? -1 : log_cut(storage, log->path, offset, error);
}

/* Newest first, so that what is left never has a hole. Logs wholly before `from_zxid` are not
 * read again, by us or by start-up. */
static int cut_logs(struct aside *aside, int64_t from_zxid, int64_t after_zxid, struct error *error)
{
    struct storage *storage = aside->storage;
    struct listing logs;
    int result = list_files(storage, FILE_LOG, &logs, error);
    size_t first = listing_find(&logs, from_zxid);
    for (size_t i = logs.count; result == 0 && i-- > first;) {
        const struct listed_file *log = &logs.files[i];
        struct cut cut = {.after_zxid = after_zxid};
        struct log_report report = {.ending = LOG_STOPPED};
        if (log->zxid <= after_zxid)
            result = scan(storage, log->path, &cut, &report, error);
        if (result < 0 || report.ending != LOG_STOPPED)
            continue;
        result = report.records == 0
                     ? aside_move(aside, storage->log_dir, log->name, error)
                     : set_tail_aside(aside, log, report.end_offset, cut.first_cut_zxid, error);
    }
    listing_free(&logs);
    return result;
}

/* Takes out the files of a kind named above `above_zxid`, but for `spared`; without `aside` it
 * deletes them. Oldest first and one by one: until the newest snapshot goes, start-up finds the
 * same one as before. */
static int remove_files(struct storage *storage, struct aside *aside, enum file_kind kind,
                        int64_t above_zxid, const char *spared, struct error *error)
{
    const char *directory = kind == FILE_LOG ? storage->log_dir : storage->snapshot_dir;
    struct listing listing;
    int result = list_files(storage, kind, &listing, error);
    for (size_t i = 0; result == 0 && i < listing.count; i++) {
        const struct listed_file *file = &listing.files[i];
        if (file->zxid <= above_zxid || strcmp(file->path, spared) == 0)
            continue;
        if (aside != NULL) {
            result = aside_move(aside, directory, file->name, error);
            continue;
        }
        /* All but the newest can go in any order, and so share one sync. */
        bool is_newest = i + 1 == listing.count;
        if (is_newest && i > 0)
            result = folder_sync(storage->fs, directory, error);
        if (result == 0)
            result = file_remove(storage->fs, file->path, error);
    }
    listing_free(&listing);
    return result < 0 ? -1 : folder_sync(storage->fs, directory, error);
}

static int report_and_prune(const struct aside *aside, struct error *error)
{
    if (aside->number == 0)
        return 0;
    log_info("What left the history is kept in %s",
             aside_path(aside, aside->storage->log_dir).text);
    return aside_prune(aside->storage, error);
}

static enum history_status cut_files(struct storage *storage, int64_t last_snapshot_zxid,
                                     int64_t last_zxid, struct error *error)
{
    struct aside aside = {storage, ASIDE_TRUNCATED, 0};
    if (remove_files(storage, &aside, FILE_SNAPSHOT, last_snapshot_zxid, "", error) < 0 ||
        cut_logs(&aside, last_snapshot_zxid, last_zxid, error) < 0)
        return HISTORY_FAILED;
    log_info("Cut the history after zxid 0x%" PRIx64, last_zxid);
    return report_and_prune(&aside, error) < 0 ? HISTORY_FAILED : HISTORY_OK;
}

enum history_status history_truncate(struct storage *storage, int64_t zxid,
                                     const struct replay_observer *observer, struct recovery *out,
                                     struct error *error)
{
    ASSERT(!storage->options.read_only);
    if (out == NULL)
        return lower_watermark(storage, zxid, error) < 0 ? HISTORY_FAILED
                                                         : cut_files(storage, zxid, zxid, error);
    /* Loading first proves that the result is whole before anything is taken out. */
    const struct recovery_bounds bounds = {.limit_zxid = zxid, .current_epoch = -1};
    enum history_status status = recover_within(storage, &bounds, observer, out, error);
    /* Start-up does not read what is older than its snapshot, so a restart would not help. */
    if (status == HISTORY_DAMAGED)
        return HISTORY_UNAVAILABLE;
    if (status != HISTORY_OK)
        return status;
    status = watermark_lower(storage, out->last_zxid, error) < 0
                 ? HISTORY_FAILED
                 : cut_files(storage, out->snapshot_zxid, zxid, error);
    if (status != HISTORY_OK) {
        tree_destroy(out->tree);
        out->tree = NULL;
    }
    return status;
}

static int has_later_snapshot(struct storage *storage, int64_t zxid, bool *has, struct error *error)
{
    struct listing snapshots;
    int result = list_files(storage, FILE_SNAPSHOT, &snapshots, error);
    *has = snapshots.count > 0 && snapshots.files[snapshots.count - 1].zxid > zxid;
    listing_free(&snapshots);
    return result;
}

/* The new snapshot is about to take this one's name. */
static int copy_namesake_aside(struct aside *aside, const char *path, struct error *error)
{
    struct storage *storage = aside->storage;
    struct fs_status status;
    int result = storage->fs->status(storage->fs, path, &status);
    if (result < 0)
        return result == -ENOENT ? 0 : check_call(result, "read", path, error);
    const char *name = path + strlen(storage->snapshot_dir) + 1;
    return aside_copy(aside, storage->snapshot_dir, name, name, SLICE_NULL, 0, status.bytes, error);
}

/* Old records above the new snapshot would be replayed onto it, so they go first. */
static int make_way(struct aside *aside, int64_t zxid, bool *keeps_old, struct error *error)
{
    struct storage *storage = aside->storage;
    bool goes_back;
    if (has_later_snapshot(storage, zxid, &goes_back, error) < 0 ||
        lower_watermark(storage, zxid, error) < 0 || cut_logs(aside, zxid, zxid, error) < 0)
        return -1;
    *keeps_old |= goes_back || aside->number > 0;
    return *keeps_old ? copy_namesake_aside(aside, snapshot_path(storage, zxid).text, error) : 0;
}

static int install(struct storage *storage, struct tree_pin *pin, bool set_aside,
                   struct error *error)
{
    struct snapshot_draft draft;
    if (snapshot_write(storage, pin, NULL, &draft, error) < 0)
        return -1;
    struct aside aside = {storage, ASIDE_REPLACED, 0};
    if (make_way(&aside, draft.zxid, &set_aside, error) < 0) {
        snapshot_discard(storage, &draft);
        return -1;
    }
    /* The old snapshots go before the old logs, without which they would be false fallbacks. */
    struct aside *old = set_aside ? &aside : NULL;
    struct path installed = snapshot_path(storage, draft.zxid);
    if (snapshot_publish(storage, &draft, error) < 0 ||
        remove_files(storage, old, FILE_SNAPSHOT, -1, installed.text, error) < 0 ||
        remove_files(storage, old, FILE_LOG, -1, "", error) < 0 ||
        watermark_set(storage, draft.zxid, error) < 0)
        return -1;
    return report_and_prune(&aside, error);
}

int history_install(struct storage *storage, struct tree_pin *pin, struct error *error)
{
    return install(storage, pin, false, error);
}

int history_install_aside(struct storage *storage, struct tree_pin *pin, struct error *error)
{
    return install(storage, pin, true, error);
}
