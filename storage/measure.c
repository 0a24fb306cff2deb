/* The sizes of the two folders, for reports. */
#include "storage/folder.h"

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
