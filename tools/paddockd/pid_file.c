#include "tools/paddockd/pid_file.h"

#include "io/server/config/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *requested_path(void)
{
    const char *path = getenv("ZOOPIDFILE");
    return path != NULL && path[0] != 0 ? path : NULL;
}

/* For the caller to free. NULL if there is to be no file. */
static char *find_path(const struct settings *s)
{
    if (requested_path() != NULL)
        return must_strdup(requested_path());
    /* The scripts need a zoo.cfg. And outside its container, process 1 is the host's init. */
    if (s->config_path == NULL || getpid() == 1)
        return NULL;
    return must_format("%s/zookeeper_server.pid", s->storage.data_dir);
}

/* The file is made anew, so that a link left in its place is not followed. */
static int write_own_id(const char *path, struct error *error)
{
    struct stat old;
    if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode))
        return error_set(error, "cannot write the pid file %s: it is not a regular file", path);
    /* A service often owns its file in /run, but not the folder. */
    int mode = unlink(path) < 0 && errno == EACCES ? O_TRUNC : O_EXCL;
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | mode, 0644);
    int result = 0;
    if (fd < 0 || dprintf(fd, "%d", getpid()) < 0)
        result = error_set(error, "cannot write the pid file %s: %m", path);
    if (fd >= 0)
        close(fd);
    if (fd >= 0 && result < 0)
        unlink(path);
    return result;
}

int pid_file_write(const struct settings *settings, struct error *error)
{
    char *path = find_path(settings);
    int result = path != NULL ? write_own_id(path, error) : 0;
    free(path);
    if (result == 0 || requested_path() != NULL)
        return result;
    log_warn("%s", error->text);
    return 0;
}

void pid_file_remove(const struct settings *settings)
{
    char *path = find_path(settings);
    struct buffer text = {0};
    struct error ignored;
    int64_t id;
    if (path != NULL && config_file_read(path, &text, &ignored) == 0 &&
        text_to_integer(buffer_slice(&text), 10, &id) && id == getpid())
        unlink(path);
    buffer_free(&text);
    free(path);
}
