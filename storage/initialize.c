/* initialize.c: ZooKeeper's `initialize` file, which lets a server start once with no data. */
#include "storage/folder.h"

#include <errno.h>

static int look_in(struct fs *fs, const char *directory, bool *found, struct error *error)
{
    struct path path = path_in(directory, "initialize");
    struct fs_status status;
    int result = fs->status(fs, path.text, &status);
    *found |= result == 0;
    return result == -ENOENT ? 0 : check_call(result, "read", path.text, error);
}

int initialize_find(struct storage *storage, bool *found, struct error *error)
{
    *found = false;
    if (look_in(storage->fs, storage->options.data_log_dir, found, error) < 0)
        return -1;
    return look_in(storage->fs, storage->options.data_dir, found, error);
}

int initialize_remove(struct storage *storage, struct error *error)
{
    const char *const directories[] = {storage->options.data_log_dir, storage->options.data_dir};
    for (size_t i = 0; i < ARRAY_COUNT(directories); i++) {
        bool found = false;
        if (look_in(storage->fs, directories[i], &found, error) < 0)
            return -1;
        if (found &&
            (file_remove(storage->fs, path_in(directories[i], "initialize").text, error) < 0 ||
             folder_sync(storage->fs, directories[i], error) < 0))
            return -1;
    }
    return 0;
}
