#include "core/base/log.h"
#include "storage/compression.h"
#include "storage/folder.h"
#include "storage/format.h"

enum {
    RETAIN_AT_LEAST = 3
};

/* A quick look, so that unfinished snapshots do not count among those kept. Returns 1, 0 or -1. */
static int looks_whole(struct fs *fs, const char *path, struct error *error)
{
    struct fs_status status;
    if (check_call(fs->status(fs, path, &status), "read", path, error) < 0)
        return -1;
    if (status.bytes < FILE_HEADER_BYTES + SEAL_BYTES)
        return 0;
    struct buffer ends = {0};
    int result = file_read(fs, path, 0, FILE_HEADER_BYTES, &ends, error);
    if (result == 0 && compression_of(buffer_slice(&ends)) != COMPRESSION_NONE) {
        result = 1;
    } else if (result == 0) {
        ends.size = 0;
        result = file_read(fs, path, status.bytes - SEAL_MARK_BYTES, SEAL_MARK_BYTES, &ends, error);
        if (result == 0)
            result = slice_equal(buffer_slice(&ends), SEAL_MARK);
    }
    buffer_free(&ends);
    return result;
}

static int find_oldest_kept(struct fs *fs, const struct listing *snapshots, int retain_count,
                            int64_t *zxid, struct error *error)
{
    *zxid = -1;
    for (size_t i = snapshots->count; i-- > 0 && retain_count > 0;) {
        int whole = looks_whole(fs, snapshots->files[i].path, error);
        if (whole < 0)
            return -1;
        if (whole) {
            *zxid = snapshots->files[i].zxid;
            retain_count--;
        }
    }
    return 0;
}

/* Returns how many it removed, or -1. */
static int remove_below(struct fs *fs, const char *directory, const struct listing *listing,
                        int64_t zxid, struct error *error)
{
    int removed = 0;
    for (; (size_t)removed < listing->count && listing->files[removed].zxid < zxid; removed++)
        if (file_remove(fs, listing->files[removed].path, error) < 0)
            return -1;
    return removed > 0 && folder_sync(fs, directory, error) < 0 ? -1 : removed;
}

int storage_purge(struct storage *storage, int retain_count, struct error *error)
{
    ASSERT(!storage->options.read_only);
    struct fs *fs = storage->fs;
    struct listing snapshots = {0};
    struct listing logs = {0};
    int64_t kept = -1;
    int removed = -1;
    if (list_files(storage, FILE_SNAPSHOT, &snapshots, error) < 0 ||
        list_files(storage, FILE_LOG, &logs, error) < 0 ||
        find_oldest_kept(fs, &snapshots, GREATER(retain_count, RETAIN_AT_LEAST), &kept, error) < 0)
        goto free_listings;

    /* Snapshots first: one that outlived its logs would be a false fallback. */
    removed = remove_below(fs, storage->snapshot_dir, &snapshots, kept, error);
    if (removed >= 0 && logs.count > 0) {
        int64_t first_needed = logs.files[listing_find(&logs, kept)].zxid;
        int logs_removed = remove_below(fs, storage->log_dir, &logs, first_needed, error);
        removed = logs_removed < 0 ? -1 : removed + logs_removed;
    }
    if (removed > 0)
        log_info("Purged %d files from before snapshot 0x%" PRIx64, removed, kept);

free_listings:
    listing_free(&logs);
    listing_free(&snapshots);
    return removed;
}

struct measurement {
    struct fs *fs;
    const char *directory;
    bool counts_snapshots;
    struct storage_sizes *sizes;
};

static void measure_file(void *context, const char *name)
{
    struct measurement *m = context;
    struct storage_sizes *sizes = m->sizes;
    struct fs_status status;
    /* A file may be renamed or purged while we look. */
    if (m->fs->status(m->fs, path_in(m->directory, "%s", name).text, &status) < 0 ||
        status.is_directory)
        return;
    if (!m->counts_snapshots) {
        sizes->log_dir_bytes += status.bytes;
        sizes->log_count += name_zxid(name, FILE_LOG) >= 0;
        return;
    }
    int64_t zxid = name_zxid(name, FILE_SNAPSHOT);
    sizes->snapshot_dir_bytes += status.bytes;
    sizes->snapshot_count += zxid >= 0;
    if (zxid > sizes->newest_snapshot_zxid) {
        sizes->newest_snapshot_zxid = zxid;
        sizes->newest_snapshot_bytes = status.bytes;
    }
}

int storage_measure(struct storage *storage, struct storage_sizes *out, struct error *error)
{
    struct fs *fs = storage->fs;
    *out = (struct storage_sizes){.newest_snapshot_zxid = -1};
    struct measurement folders[] = {
        {fs, storage->snapshot_dir, true, out},
        {fs, storage->log_dir, false, out},
    };
    for (size_t i = 0; i < ARRAY_COUNT(folders); i++) {
        const char *directory = folders[i].directory;
        int result = fs->list(fs, directory, measure_file, &folders[i]);
        if (check_call(result, "list", directory, error) < 0)
            return -1;
    }
    return 0;
}
