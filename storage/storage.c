#include "storage/watermark_state.h"

#include <errno.h>

enum {
    PREALLOCATE_DEFAULT_BYTES = 64 << 20,
    DIRECTORY_MAX_BYTES = PATH_MAX - NAME_MAX - 96,
    REFILL_LIMIT = 3,
};

struct storage_options storage_defaults(const char *data_dir)
{
    return (struct storage_options){
        .fs = fs_real(),
        .data_dir = data_dir,
        .format = {.compression = COMPRESSION_NONE, .digest = true, .last_zxid = true},
        .create_directories = true,
        .create_database = true,
        .force_sync = true,
        .refill_limit = REFILL_LIMIT,
        .preallocate_bytes = PREALLOCATE_DEFAULT_BYTES,
        .unsynced_limit_bytes = STORAGE_UNSYNCED_LIMIT_BYTES,
    };
}

static char *without_final_slashes(const char *directory)
{
    size_t length = strlen(directory);
    while (length > 1 && directory[length - 1] == '/')
        length--;
    return slice_strdup(slice_of(directory, length));
}

/* Syncs each parent even if the folder is there, since whoever made it may not have. */
static int make_directories(struct fs *fs, const char *directory, struct error *error)
{
    struct path parent = {"."};
    if (directory[0] == '/')
        parent.text[0] = '/';
    for (const char *end = directory; *end != '\0';) {
        end = strchrnul(end + 1, '/');
        struct path child;
        *slice_copy(child.text, slice_of(directory, end - directory)) = 0;
        struct fs_status status;
        int result = fs->status(fs, child.text, &status);
        if (result == -ENOENT)
            result = fs->make_directory(fs, child.text);
        if (result != -EEXIST && check_call(result, "create the folder", child.text, error) < 0)
            return -1;
        result = fs->sync_directory(fs, parent.text);
        bool not_ours = result == -EACCES || result == -EINVAL || result == -EROFS;
        if (!not_ours && check_call(result, "sync", parent.text, error) < 0)
            return -1;
        parent = child;
    }
    return 0;
}

static int find_folder(const struct storage *storage, const char *directory,
                       struct fs_status *status, struct error *error)
{
    struct fs *fs = storage->fs;
    if (strlen(directory) > DIRECTORY_MAX_BYTES)
        return check_call(-ENAMETOOLONG, "use the folder", "named in the settings", error);
    bool may_create = storage->options.create_directories && !storage->options.read_only;
    if (may_create && make_directories(fs, directory, error) < 0)
        return -1;
    int result = fs->status(fs, directory, status);
    if (result == -ENOENT && !storage->options.read_only)
        return error_set(error, "%s does not exist: create it, or set datadir.autocreate=true",
                         directory);
    if (result == 0 && !status->is_directory)
        result = -ENOTDIR;
    return check_call(result, "use the folder", directory, error);
}

/* Otherwise the first client's write would find out. A full disk may pass, since purge can help. */
static int check_writable(struct fs *fs, const char *directory, struct error *error)
{
    struct path probe = path_in(directory, DRAFT_PREFIX "probe");
    int fd = fs->open(fs, probe.text, FS_CREATE);
    if (fd == -ENOSPC || fd == -EDQUOT)
        return 0;
    if (check_call(fd, "write in the folder", directory, error) < 0)
        return -1;
    fs->close(fs, fd);
    return 0;
}

static int take_folder(struct fs *fs, const char *directory, int *lock, struct error *error)
{
    *lock = fs->lock(fs, directory);
    if (*lock == -EWOULDBLOCK)
        return error_set(error,
                         "%s is in use by another Paddock: stop that one, or give each server "
                         "its own dataDir and dataLogDir",
                         directory);
    if (check_call(*lock, "lock", directory, error) < 0 ||
        check_writable(fs, directory, error) < 0 ||
        remove_with_prefix(fs, directory, DRAFT_PREFIX, error) < 0)
        return -1;
    /* The names that we are about to trust may so far be in memory only. */
    return folder_sync(fs, directory, error);
}

static int refuse_strays(struct fs *fs, const char *directory, enum file_kind kind,
                         struct error *error)
{
    struct listing strays;
    int result = list_in(fs, directory, kind, &strays, error);
    if (strays.count > 0)
        result = error_set(error,
                           "%s is in the wrong folder: snapshots belong under dataDir and logs "
                           "under dataLogDir. Correct those two settings, or move the files",
                           strays.files[0].path);
    listing_free(&strays);
    return result;
}

static int prepare_folders(struct storage *storage, struct error *error)
{
    struct fs *fs = storage->fs;
    struct fs_status snapshots = {0};
    struct fs_status logs = {0};
    if (find_folder(storage, storage->snapshot_dir, &snapshots, error) < 0 ||
        find_folder(storage, storage->log_dir, &logs, error) < 0)
        return -1;
    storage->shares_folder = snapshots.device == logs.device && snapshots.inode == logs.inode;
    bool writes = !storage->options.read_only;
    if (writes && take_folder(fs, storage->snapshot_dir, &storage->locks[0], error) < 0)
        return -1;
    if (storage->shares_folder)
        return 0;
    if ((writes && take_folder(fs, storage->log_dir, &storage->locks[1], error) < 0) ||
        refuse_strays(fs, storage->snapshot_dir, FILE_LOG, error) < 0)
        return -1;
    return refuse_strays(fs, storage->log_dir, FILE_SNAPSHOT, error);
}

struct storage *storage_open(const struct storage_options *options, struct error *error)
{
    ASSERT(options->unsynced_limit_bytes >= FS_SECTOR_BYTES);
    struct storage *storage = must_alloc(sizeof *storage);
    *storage = (struct storage){.options = *options, .fs = options->fs, .locks = {-1, -1}};
    const char *logs = options->data_log_dir != NULL ? options->data_log_dir : options->data_dir;
    storage->options.data_dir = without_final_slashes(options->data_dir);
    storage->options.data_log_dir = without_final_slashes(logs);
    storage->snapshot_dir = must_format("%s/version-2", storage->options.data_dir);
    storage->log_dir = must_format("%s/version-2", storage->options.data_log_dir);
    if (prepare_folders(storage, error) == 0)
        return storage;
    storage_close(storage);
    return NULL;
}

void storage_close(struct storage *storage)
{
    if (storage == NULL)
        return;
    watermark_state_free(storage->watermark);
    for (size_t i = 0; i < ARRAY_COUNT(storage->locks); i++)
        if (storage->locks[i] >= 0)
            storage->fs->close(storage->fs, storage->locks[i]);
    free((char *)storage->options.data_dir);
    free((char *)storage->options.data_log_dir);
    free(storage->snapshot_dir);
    free(storage->log_dir);
    free(storage);
}
