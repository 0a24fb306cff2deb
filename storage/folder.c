#include "storage/folder.h"

#include "storage/format.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    LARGEST_PAGE_BYTES = 64 << 10
};

struct path path_in(const char *directory, const char *name_format, ...)
{
    char name[NAME_MAX + 1];
    va_list arguments;
    va_start(arguments, name_format);
    vsnprintf(name, sizeof name, name_format, arguments);
    va_end(arguments);

    struct path path;
    int length = snprintf(path.text, sizeof path.text, "%s/%s", directory, name);
    ASSERT((size_t)length < sizeof path.text);
    return path;
}

int64_t name_zxid(const char *name, enum file_kind kind)
{
    struct slice prefix = slice_text(kind == FILE_LOG ? "log." : "snapshot.");
    if (!slice_starts_with(slice_text(name), prefix))
        return -1;
    const char *digits = name + prefix.size;
    size_t count = strspn(digits, "0123456789abcdefABCDEF");
    /* ZooKeeper reads a file whatever follows a second dot. */
    if (count == 0 || (digits[count] != '\0' && digits[count] != '.'))
        return -1;
    uint64_t zxid = strtoull(digits, NULL, 16);
    return zxid <= INT64_MAX ? (int64_t)zxid : -1;
}

struct lister {
    const char *directory;
    enum file_kind kind;
    struct buffer found;
};

static void list_one(void *context, const char *name)
{
    struct lister *lister = context;
    struct listed_file file = {.zxid = name_zxid(name, lister->kind)};
    if (file.zxid < 0)
        return;
    file.path = must_format("%s/%s", lister->directory, name);
    file.name = file.path + strlen(lister->directory) + 1;
    buffer_append(&lister->found, slice_of(&file, sizeof file));
}

static int oldest_first(const void *left, const void *right)
{
    const struct listed_file *a = left;
    const struct listed_file *b = right;
    if (a->zxid != b->zxid)
        return a->zxid < b->zxid ? -1 : 1;
    /* The plain name sorts last, so it is preferred to a copy such as snapshot.5.tmp. */
    return strcmp(b->name, a->name);
}

int list_in(struct fs *fs, const char *directory, enum file_kind kind, struct listing *out,
            struct error *error)
{
    struct lister lister = {.directory = directory, .kind = kind};
    int result = fs->list(fs, directory, list_one, &lister);
    out->files = (struct listed_file *)lister.found.data;
    out->count = lister.found.size / sizeof *out->files;
    if (result < 0)
        listing_free(out);
    else if (out->count > 1)
        qsort(out->files, out->count, sizeof *out->files, oldest_first);
    return check_call(result, "list", directory, error);
}

int list_files(const struct storage *storage, enum file_kind kind, struct listing *out,
               struct error *error)
{
    const char *directory = kind == FILE_LOG ? storage->log_dir : storage->snapshot_dir;
    return list_in(storage->fs, directory, kind, out, error);
}

size_t listing_find(const struct listing *listing, int64_t zxid)
{
    size_t found = 0;
    for (size_t i = 1; i < listing->count && listing->files[i].zxid <= zxid; i++)
        if (listing->files[i].zxid > listing->files[found].zxid)
            found = i;
    return found;
}

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->files[i].path);
    free(listing->files);
    *listing = (struct listing){0};
}

static void note_name(void *context, const char *name)
{
    buffer_append(context, slice_of(name, strlen(name) + 1));
}

int list_names(struct fs *fs, const char *directory, struct buffer *names, struct error *error)
{
    return check_call(fs->list(fs, directory, note_name, names), "list", directory, error);
}

int remove_with_prefix(struct fs *fs, const char *directory, const char *prefix,
                       struct error *error)
{
    struct buffer names = {0};
    int result = list_names(fs, directory, &names, error);
    for (size_t at = 0; result == 0 && at < names.size;) {
        const char *name = (const char *)names.data + at;
        if (slice_starts_with(slice_text(name), slice_text(prefix)))
            result = file_remove(fs, path_in(directory, "%s", name).text, error);
        at += strlen(name) + 1;
    }
    buffer_free(&names);
    return result;
}

int check_call(int64_t result, const char *action, const char *path, struct error *error)
{
    if (result >= 0)
        return 0;
    error_set(error, "cannot %s %s: %s", action, path, strerror((int)-result));
    return -1;
}

int64_t read_fully(struct fs *fs, int fd, void *into, size_t bytes, int64_t offset)
{
    size_t done = 0;
    while (done < bytes) {
        int64_t count = fs->read(fs, fd, (uint8_t *)into + done, bytes - done, offset + done);
        if (count < 0)
            return count;
        if (count == 0)
            break;
        done += count;
    }
    return done;
}

int write_fully(struct fs *fs, int fd, struct slice bytes, int64_t offset)
{
    while (bytes.size > 0) {
        int64_t count = fs->write(fs, fd, bytes, offset);
        if (count <= 0)
            return count < 0 ? count : -EIO;
        bytes = slice_from(bytes, count);
        offset += count;
    }
    return 0;
}

int file_read(struct fs *fs, const char *path, int64_t offset, size_t bytes, struct buffer *out,
              struct error *error)
{
    int fd = fs->open(fs, path, FS_READ);
    if (fd < 0)
        return check_call(fd, "open", path, error);
    int64_t count = read_fully(fs, fd, buffer_reserve(out, bytes), bytes, offset);
    fs->close(fs, fd);
    out->size += GREATER(count, 0);
    return check_call(count, "read", path, error);
}

static int create_file(struct fs *fs, const char *path, enum fs_mode mode, struct slice content,
                       struct error *error)
{
    int fd = fs->open(fs, path, mode);
    if (fd < 0)
        return check_call(fd, "create", path, error);
    int result = write_fully(fs, fd, content, 0);
    if (result == 0)
        result = fs->sync(fs, fd);
    fs->close(fs, fd);
    return check_call(result, "write", path, error);
}

int file_write(struct fs *fs, const char *path, struct slice content, struct error *error)
{
    return create_file(fs, path, FS_CREATE, content, error);
}

int file_write_private(struct fs *fs, const char *path, struct slice content, struct error *error)
{
    return create_file(fs, path, FS_CREATE_PRIVATE, content, error);
}

int file_sync(struct fs *fs, const char *path, struct error *error)
{
    int fd = fs->open(fs, path, FS_READ_SETTLED);
    if (fd < 0)
        return check_call(fd, "open", path, error);
    int result = fs->sync(fs, fd);
    fs->close(fs, fd);
    return check_call(result, "sync", path, error);
}

int file_remove(struct fs *fs, const char *path, struct error *error)
{
    int result = fs->unlink(fs, path);
    return result == -ENOENT ? 0 : check_call(result, "remove", path, error);
}

int file_rename(struct fs *fs, const char *directory, const char *from, const char *to,
                struct error *error)
{
    int result = fs->rename(fs, from, to);
    if (result < 0)
        return error_set(error, "cannot rename %s to %s: %s", from, to, strerror(-result));
    return folder_sync(fs, directory, error);
}

int folder_sync(struct fs *fs, const char *directory, struct error *error)
{
    return check_call(fs->sync_directory(fs, directory), "sync", directory, error);
}

static int resize_durably(struct fs *fs, int fd, int64_t bytes)
{
    int result = fs->resize(fs, fd, bytes);
    return result < 0 ? result : fs->sync(fs, fd);
}

int log_cut(const struct storage *storage, const char *path, int64_t offset, struct error *error)
{
    struct fs *fs = storage->fs;
    if (offset <= FILE_HEADER_BYTES)
        return file_remove(fs, path, error) < 0 ? -1 : folder_sync(fs, storage->log_dir, error);

    int fd = fs->open(fs, path, FS_UPDATE);
    if (fd < 0)
        return check_call(fd, "open", path, error);
    /* A cut inside a page zeroes the rest of it, which can reach the disk before the new size does.
     * With the far end gone first, and no more than W left, that looks like a torn tail. */
    int64_t unit = LESSER((int64_t)storage->options.unsynced_limit_bytes, LARGEST_PAGE_BYTES);
    int result = resize_durably(fs, fd, (offset / unit + 1) * unit);
    if (result == 0)
        result = resize_durably(fs, fd, offset);
    fs->close(fs, fd);
    return check_call(result, "shorten", path, error);
}
