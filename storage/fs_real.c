#include "storage/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    SETTLE_POLL_US = 2000,
    SETTLE_POLLS = 5000
};

static int64_t or_errno(int64_t result)
{
    return result < 0 ? -errno : result;
}

static int open_plain(const char *path, int flags)
{
    return or_errno(TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC, 0666)));
}

static int open_direct(const char *path, int flags, int direct)
{
    int fd = open_plain(path, flags | direct);
    /* Some have no direct access: tmpfs before Linux 6.6, among others. */
    return fd == -EINVAL ? open_plain(path, flags) : fd;
}

/* A write in a ring can outlive its process. It keeps the open file alive, and with it this lock,
 * which open_settled waits for. */
static int open_new(const char *path, int direct)
{
    int fd = open_direct(path, O_RDWR | O_CREAT | O_TRUNC, direct);
    if (fd >= 0)
        flock(fd, LOCK_EX | LOCK_NB);
    return fd;
}

static int open_private(const char *path)
{
    return or_errno(TEMP_FAILURE_RETRY(open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)));
}

static int open_settled(const char *path)
{
    int fd = open_plain(path, O_RDONLY);
    for (int polls = 0; fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;) {
        if (++polls == SETTLE_POLLS) {
            close(fd);
            return -EBUSY;
        }
        usleep(SETTLE_POLL_US);
    }
    return fd;
}

static int real_open(struct fs *fs, const char *path, enum fs_mode mode)
{
    (void)fs;
    switch (mode) {
    case FS_READ:
        return open_plain(path, O_RDONLY);
    case FS_READ_DIRECT:
        return open_direct(path, O_RDONLY, O_DIRECT);
    case FS_READ_SETTLED:
        return open_settled(path);
    case FS_UPDATE:
        return open_plain(path, O_RDWR);
    case FS_CREATE:
        return open_new(path, 0);
    case FS_CREATE_PRIVATE:
        return open_private(path);
    case FS_CREATE_DIRECT:
        return open_new(path, O_DIRECT);
    }
    UNREACHABLE();
}

static void real_close(struct fs *fs, int fd)
{
    (void)fs;
    close(fd);
}

static int64_t real_read(struct fs *fs, int fd, void *into, size_t bytes, int64_t offset)
{
    (void)fs;
    return or_errno(TEMP_FAILURE_RETRY(pread(fd, into, bytes, offset)));
}

static int64_t real_write(struct fs *fs, int fd, struct slice bytes, int64_t offset)
{
    (void)fs;
    return or_errno(TEMP_FAILURE_RETRY(pwrite(fd, bytes.data, bytes.size, offset)));
}

static int64_t real_skip_hole(struct fs *fs, int fd, int64_t offset)
{
    (void)fs;
    return or_errno(lseek(fd, offset, SEEK_DATA));
}

static int real_resize(struct fs *fs, int fd, int64_t bytes)
{
    (void)fs;
    return or_errno(TEMP_FAILURE_RETRY(ftruncate(fd, bytes)));
}

static void real_reserve(struct fs *fs, int fd, int64_t offset, int64_t bytes)
{
    (void)fs;
    /* If room is lacking, the write will say so. */
    (void)fallocate(fd, FALLOC_FL_KEEP_SIZE, offset, bytes);
}

static int real_sync(struct fs *fs, int fd)
{
    (void)fs;
    return or_errno(fdatasync(fd));
}

static int real_status(struct fs *fs, const char *path, struct fs_status *out)
{
    (void)fs;
    struct stat found;
    if (stat(path, &found) < 0)
        return -errno;
    *out = (struct fs_status){S_ISDIR(found.st_mode), found.st_size, found.st_dev, found.st_ino,
                              found.st_blocks * S_BLKSIZE};
    return 0;
}

static int real_rename(struct fs *fs, const char *from, const char *to)
{
    (void)fs;
    return or_errno(rename(from, to));
}

static int real_unlink(struct fs *fs, const char *path)
{
    (void)fs;
    return or_errno(unlink(path));
}

static int real_make_directory(struct fs *fs, const char *path)
{
    (void)fs;
    return or_errno(mkdir(path, 0777));
}

static int real_remove_directory(struct fs *fs, const char *path)
{
    (void)fs;
    return or_errno(rmdir(path));
}

static int real_list(struct fs *fs, const char *directory, fs_visitor *visit, void *context)
{
    (void)fs;
    DIR *stream = opendir(directory);
    if (stream == NULL)
        return -errno;
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (entry == NULL)
            break;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(context, entry->d_name);
    }
    int result = -errno;
    closedir(stream);
    return result;
}

static int real_sync_directory(struct fs *fs, const char *directory)
{
    (void)fs;
    int fd = open_plain(directory, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;
    int result = or_errno(fsync(fd));
    close(fd);
    return result;
}

static int real_lock(struct fs *fs, const char *directory)
{
    (void)fs;
    int fd = open_plain(directory, O_RDONLY | O_DIRECTORY);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    int result = -errno;
    close(fd);
    return result;
}

static int64_t real_alignment(struct fs *fs, int fd)
{
    (void)fs;
    int64_t needed = 0;
#ifdef STATX_DIOALIGN /* from the headers of Linux 6.1 */
    struct statx file;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &file) == 0 && file.stx_mask & STATX_DIOALIGN)
        needed = GREATER(file.stx_dio_offset_align, file.stx_dio_mem_align);
#endif
    /* Not every file system states the alignment, but a block is never smaller than a sector. */
    struct statvfs system;
    if (needed == 0 && fstatvfs(fd, &system) == 0)
        needed = (int64_t)system.f_bsize;
    int64_t alignment = FS_BLOCK_BYTES;
    while (alignment < needed && alignment < FS_LARGEST_BLOCK_BYTES)
        alignment *= 2;
    return alignment;
}

static int real_space(struct fs *fs, const char *path, struct fs_space *out)
{
    (void)fs;
    struct statvfs found;
    if (statvfs(path, &found) < 0)
        return -errno;
    *out = (struct fs_space){found.f_blocks * found.f_frsize, found.f_bavail * found.f_frsize};
    return 0;
}

struct fs *fs_real(void)
{
    static struct fs real = {
        .open = real_open,
        .close = real_close,
        .read = real_read,
        .write = real_write,
        .skip_hole = real_skip_hole,
        .resize = real_resize,
        .reserve = real_reserve,
        .sync = real_sync,
        .status = real_status,
        .rename = real_rename,
        .unlink = real_unlink,
        .make_directory = real_make_directory,
        .remove_directory = real_remove_directory,
        .list = real_list,
        .sync_directory = real_sync_directory,
        .lock = real_lock,
        .alignment = real_alignment,
        .space = real_space,
    };
    return &real;
}
