/* Truncation and SNAP install. Each step is durable before the next starts, and leaves a history
 * that is whole in itself, so no crash needs a marker or a second attempt. */
#include "core/base/log.h"
#include "storage/folder.h"
#include "storage/logscan.h"
#include "storage/recover.h"
#include "storage/snapshot.h"

static bool is_at_or_below(void *context, const struct log_record *record)
{
    return record->zxid <= *(const int64_t *)context;
}

/* Newest first, so that what is left never has a hole. Logs wholly before `from_zxid` are not
 * read again, by us or by start-up. */
static int cut_logs(struct storage *storage, int64_t from_zxid, int64_t after_zxid,
                    struct error *error)
{
    struct listing logs;
    int result = list_files(storage, FILE_LOG, &logs, error);
    size_t first = listing_find(&logs, from_zxid);
    for (size_t i = logs.count; result == 0 && i-- > first;) {
        const char *path = logs.files[i].path;
        struct log_report report = {.ending = LOG_STOPPED};
        if (logs.files[i].zxid <= after_zxid)
            result = log_scan(storage->fs, path, storage->options.unsynced_limit_bytes,
                              is_at_or_below, &after_zxid, &report, error);
        if (result == 0 && report.ending == LOG_STOPPED)
            result = log_cut(storage, path, report.end_offset, error);
    }
    listing_free(&logs);
    return result;
}

/* Removes the files of a kind named above `above_zxid`, but for `spared`. Oldest first and one by
 * one: until the newest snapshot goes, start-up finds the same one as before. */
static int remove_files(struct storage *storage, enum file_kind kind, int64_t above_zxid,
                        const char *spared, struct error *error)
{
    const char *directory = kind == FILE_LOG ? storage->log_dir : storage->snapshot_dir;
    struct listing listing;
    int result = list_files(storage, kind, &listing, error);
    for (size_t i = 0; result == 0 && i < listing.count; i++) {
        const struct listed_file *file = &listing.files[i];
        if (file->zxid <= above_zxid || strcmp(file->path, spared) == 0)
            continue;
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

static enum history_status cut_files(struct storage *storage, int64_t last_snapshot_zxid,
                                     int64_t last_zxid, struct error *error)
{
    if (remove_files(storage, FILE_SNAPSHOT, last_snapshot_zxid, "", error) < 0 ||
        cut_logs(storage, last_snapshot_zxid, last_zxid, error) < 0)
        return HISTORY_FAILED;
    log_info("Cut the history after zxid 0x%" PRIx64, last_zxid);
    return HISTORY_OK;
}

enum history_status history_truncate(struct storage *storage, int64_t zxid,
                                     const struct replay_observer *observer, struct recovery *out,
                                     struct error *error)
{
    ASSERT(!storage->options.read_only);
    if (out == NULL)
        return cut_files(storage, zxid, zxid, error);
    /* Loading first proves that the result is whole before anything is destroyed. */
    enum history_status status = recover_through(storage, zxid, observer, out, error);
    if (status != HISTORY_OK)
        return status;
    status = cut_files(storage, out->snapshot_zxid, zxid, error);
    if (status != HISTORY_OK) {
        tree_destroy(out->tree);
        out->tree = NULL;
    }
    return status;
}

int history_install(struct storage *storage, struct tree_pin *pin, struct error *error)
{
    struct snapshot_draft draft;
    if (snapshot_write(storage, pin, NULL, &draft, error) < 0)
        return -1;
    /* Old records above the label would be replayed onto the new tree, so they go first. */
    if (cut_logs(storage, draft.zxid, draft.zxid, error) < 0) {
        snapshot_discard(storage, &draft);
        return -1;
    }
    /* The old snapshots go before the old logs, without which they would be false fallbacks. */
    struct path installed = snapshot_path(storage, draft.zxid);
    if (snapshot_publish(storage, &draft, error) < 0 ||
        remove_files(storage, FILE_SNAPSHOT, -1, installed.text, error) < 0)
        return -1;
    return remove_files(storage, FILE_LOG, -1, "", error);
}
