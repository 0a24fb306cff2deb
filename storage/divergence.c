#include "storage/divergence.h"

#include "core/base/log.h"
#include "storage/replay.h"

#include <errno.h>

static struct path mark_path(const struct storage *storage)
{
    return path_in(storage->snapshot_dir, "paddock-diverged");
}

int divergence_record(struct storage *storage, const char *evidence, struct error *error)
{
    if (file_write(storage->fs, mark_path(storage).text, slice_text(evidence), error) < 0)
        return -1;
    return folder_sync(storage->fs, storage->snapshot_dir, error);
}

int divergence_check(struct storage *storage, const struct recovery *recovery, bool accept,
                     struct error *error)
{
    struct path mark = mark_path(storage);
    struct fs_status status;
    int found = storage->fs->status(storage->fs, mark.text, &status);
    if (found != -ENOENT && check_call(found, "read", mark.text, error) < 0)
        return -1;
    if (found == -ENOENT && !recovery->diverged)
        return 0;

    struct error evidence;
    if (recovery->diverged)
        error_set(&evidence, "the digest at the end of the log in %s is not that of the tree",
                  storage->log_dir);
    else
        error_set(&evidence, "%s shows that it stopped for that reason", mark.text);
    if (!accept)
        return error_set(error,
                         "this server's tree has diverged: %s. %s. To start on this tree all the "
                         "same, set paddock.startDiverged=true for one start",
                         evidence.text, divergence_remedy(storage));
    log_warn("Starting on a tree that has diverged, as paddock.startDiverged allows: %s",
             evidence.text);
    return file_remove(storage->fs, mark.text, error);
}
