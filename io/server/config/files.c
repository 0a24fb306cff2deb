#include "io/server/config/files.h"

#include "core/membership/parse.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_FILE_BYTES = 1 << 20
};

int config_file_read(const char *path, struct buffer *out, struct error *error)
{
    FILE *file = fopen(path, "re");
    int failure = file == NULL ? errno : 0;
    if (file != NULL) {
        size_t bytes = fread(buffer_reserve(out, MAX_FILE_BYTES + 1), 1, MAX_FILE_BYTES + 1, file);
        out->size += bytes;
        failure = ferror(file) ? errno : bytes > MAX_FILE_BYTES ? EFBIG : 0;
        fclose(file);
    }
    if (failure != 0) {
        error_set(error, "cannot read %s: %s", path,
                  failure == EFBIG ? "it is larger than 1 MiB" : strerror(failure));
    }
    return -failure;
}

int config_file_parse(const char *path, struct properties *out, struct error *error)
{
    struct buffer bytes = {0};
    int result = config_file_read(path, &bytes, error);
    if (result == 0 && properties_parse(out, buffer_slice(&bytes), path, error) < 0)
        result = -EINVAL;
    buffer_free(&bytes);
    return result;
}

int config_file_read_membership(const char *path, struct membership **out, struct error *error)
{
    struct properties set = {0};
    *out = NULL;
    int result = config_file_parse(path, &set, error);
    bool failed =
        result == 0 ? membership_from_properties(&set, false, out, error) != 0 : result != -ENOENT;
    properties_free(&set);
    return failed ? -1 : 0;
}

/* These return 0 or an errno. */

static int fill(int fd, struct slice content, const struct stat *model)
{
    /* Only root may give a file away; for anyone else it stays their own. */
    if (fchown(fd, model->st_uid, model->st_gid) < 0 && errno != EPERM && errno != EINVAL)
        return errno;
    if (fchmod(fd, model->st_mode & 0666) < 0)
        return errno;
    while (content.size > 0) {
        ssize_t written = write(fd, content.data, content.size);
        if (written < 0 && errno != EINTR)
            return errno;
        content = slice_from(content, written > 0 ? (size_t)written : 0);
    }
    return fsync(fd) < 0 ? errno : 0;
}

static int write_new(const char *path, struct slice content, const char *model_path)
{
    struct stat model;
    if (stat(model_path, &model) < 0 || (unlink(path) < 0 && errno != ENOENT))
        return errno;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    int failure = fill(fd, content, &model);
    close(fd);
    return failure;
}

static int sync_folder_of(const char *path)
{
    char *copy = must_strdup(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int failure = fd < 0 || fsync(fd) < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    free(copy);
    return failure;
}

int config_file_replace(const char *path, struct slice content, const char *model,
                        struct error *error)
{
    char *temporary = must_format("%s.tmp", path);
    int failure = write_new(temporary, content, model);
    if (failure == 0)
        failure = rename(temporary, path) < 0 ? errno : sync_folder_of(path);
    if (failure != 0)
        unlink(temporary);
    free(temporary);
    return failure == 0 ? 0 : error_set(error, "cannot write %s: %s", path, strerror(failure));
}

/* No link can cross a mount. statx would tell too, but only from Linux 5.8 on. */
bool config_file_is_mount_point(const char *path)
{
    char *temporary = must_format("%s.tmp", path);
    unlink(temporary);
    bool crosses = link(path, temporary) < 0 && errno == EXDEV;
    unlink(temporary);
    free(temporary);
    return crosses;
}

int config_file_remove(const char *path, struct error *error)
{
    int failure = unlink(path) == 0 ? sync_folder_of(path) : errno == ENOENT ? 0 : errno;
    return failure == 0 ? 0 : error_set(error, "cannot remove %s: %s", path, strerror(failure));
}
