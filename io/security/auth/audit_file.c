#include "io/security/auth/audit_file.h"

#include "core/base/buffer.h"
#include "core/base/log.h"
#include "io/os/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_WAITING_BYTES = 16 << 20
};

struct audit_file {
    const char *path;
    int fd;
    pthread_t writer;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buffer waiting;
    uint64_t dropped_lines;
    bool reopening;
    bool closing;
};

static int open_for_append(const char *path)
{
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
}

static uint64_t count_lines(struct slice lines)
{
    uint64_t count = 0;
    for (size_t i = 0; i < lines.size; i++)
        count += lines.data[i] == '\n';
    return count;
}

/* False if it has to keep the file that it had. */
static bool reopen(struct audit_file *file)
{
    int fresh = open_for_append(file->path);
    if (fresh < 0)
        return false;
    close(file->fd);
    file->fd = fresh;
    return true;
}

static void write_batch(struct audit_file *file, struct slice lines)
{
    while (lines.size > 0) {
        /* Standard error may be a pipe, where a longer write can mix with the server's own log. */
        const uint8_t *end =
            file->path == NULL ? memrchr(lines.data, '\n', LESSER(lines.size, PIPE_BUF)) : NULL;
        ssize_t written =
            write(file->fd, lines.data, end != NULL ? (size_t)(end + 1 - lines.data) : lines.size);
        if (written < 0 && errno != EINTR) {
            log_error("audit log %s: %m; %lu lines are lost",
                      file->path != NULL ? file->path : "on standard error", count_lines(lines));
            return;
        }
        lines = slice_from(lines, (size_t)GREATER(written, 0));
    }
}

static void *run_writer(void *argument)
{
    struct audit_file *file = argument;
    for (bool closing = false; !closing;) {
        pthread_mutex_lock(&file->lock);
        while (file->waiting.size == 0 && !file->reopening && !file->closing)
            pthread_cond_wait(&file->changed, &file->lock);
        struct buffer batch = file->waiting;
        uint64_t dropped_lines = file->dropped_lines;
        file->waiting = (struct buffer){0};
        file->dropped_lines = 0;
        bool was_asked = file->reopening;
        file->reopening = false;
        closing = file->closing;
        pthread_mutex_unlock(&file->lock);

        if (file->path != NULL && !reopen(file) && was_asked)
            log_error("audit log %s: %m; its lines still go to the old file", file->path);
        write_batch(file, buffer_slice(&batch));
        buffer_free(&batch);
        if (dropped_lines > 0)
            log_error("the audit log cannot keep up: %lu lines are lost", dropped_lines);
    }
    return NULL;
}

int audit_file_check(const char *path, struct error *error)
{
    if (path == NULL)
        return 0;
    struct stat file;
    if (stat(path, &file) == 0 && S_ISDIR(file.st_mode))
        return error_set(error, "audit log %s: %s", path, strerror(EISDIR));
    int failure = eaccess(path, W_OK) == 0 ? 0 : errno;
    if (failure == ENOENT) {
        char *copy = must_strdup(path);
        failure = eaccess(dirname(copy), W_OK | X_OK) == 0 ? 0 : errno;
        free(copy);
    }
    return failure == 0 ? 0 : error_set(error, "audit log %s: %s", path, strerror(failure));
}

struct audit_file *audit_file_open(const char *path, struct error *error)
{
    int fd = path != NULL ? open_for_append(path) : STDERR_FILENO;
    if (fd < 0) {
        error_set(error, "audit log %s: %m", path);
        return NULL;
    }
    struct audit_file *file = must_zalloc(sizeof *file);
    file->path = path;
    file->fd = fd;
    pthread_mutex_init(&file->lock, NULL);
    pthread_cond_init(&file->changed, NULL);
    file->writer = thread_start("audit", run_writer, file);
    return file;
}

void audit_file_append(struct audit_file *file, struct slice lines)
{
    pthread_mutex_lock(&file->lock);
    if (file->waiting.size < MOST_WAITING_BYTES)
        buffer_append(&file->waiting, lines);
    else
        file->dropped_lines += count_lines(lines);
    pthread_mutex_unlock(&file->lock);
    pthread_cond_signal(&file->changed);
}

void audit_file_reopen(struct audit_file *file)
{
    pthread_mutex_lock(&file->lock);
    file->reopening = true;
    pthread_mutex_unlock(&file->lock);
    pthread_cond_signal(&file->changed);
}

void audit_file_close(struct audit_file *file)
{
    pthread_mutex_lock(&file->lock);
    file->closing = true;
    pthread_mutex_unlock(&file->lock);
    pthread_cond_signal(&file->changed);
    pthread_join(file->writer, NULL);
    if (file->path != NULL)
        close(file->fd);
    pthread_cond_destroy(&file->changed);
    pthread_mutex_destroy(&file->lock);
    free(file);
}
