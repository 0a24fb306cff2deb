#include "io/os/file_writer.h"

#include "io/os/worker.h"

#include <errno.h>
#include <unistd.h>

struct file_write {
    struct task task;
    struct list link; /* only the loop's thread touches it */
    struct loop *loop;
    struct operation operation;
    int32_t result;
};

static void complete(struct task *task)
{
    struct file_write *job = CONTAINER_OF(task, struct file_write, task);
    struct completion *completion = job->operation.completion;
    struct io_result result = {.value = job->result};
    list_remove(&job->link);
    free(job);
    completion->done(completion, result);
}

/* Two calls, not pwritev2 with RWF_DSYNC, which not every file system of an old kernel takes. */
static int32_t write_and_sync(const struct operation *operation)
{
    struct slice bytes = operation->write.bytes;
    ssize_t written =
        TEMP_FAILURE_RETRY(pwrite(operation->fd, bytes.data, bytes.size, operation->write.offset));
    if (written < 0)
        return -errno;
    if (!operation->write.sync || fdatasync(operation->fd) == 0)
        return (int32_t)written;
    /* A failed sync must not pass for a write that may be repeated. */
    return errno == EINTR || errno == EAGAIN ? -EIO : -errno;
}

static void perform(struct task *task)
{
    struct file_write *job = CONTAINER_OF(task, struct file_write, task);
    job->result = write_and_sync(&job->operation);
    task->run = complete;
    loop_post(job->loop, task);
}

void file_writer_init(struct file_writer *writer, struct loop *loop)
{
    *writer = (struct file_writer){.loop = loop};
    list_init(&writer->asked);
    list_init(&writer->submitted);
}

void file_writer_free(struct file_writer *writer)
{
    if (writer->worker != NULL)
        worker_stop(writer->worker);
    list_append_all(&writer->submitted, &writer->asked);
    LIST_EACH (link, &writer->submitted)
        free(CONTAINER_OF(link, struct file_write, link));
}

void file_writer_ask(struct file_writer *writer, const struct operation *operation)
{
    struct file_write *job = must_alloc(sizeof *job);
    *job = (struct file_write){.task.run = perform, .loop = writer->loop, .operation = *operation};
    list_append(&writer->asked, &job->link);
}

void file_writer_submit(struct file_writer *writer)
{
    for (struct list *link; (link = list_take_first(&writer->asked)) != NULL;) {
        if (writer->worker == NULL)
            writer->worker = worker_start("file-writer", 1);
        list_append(&writer->submitted, link);
        worker_submit(writer->worker, &CONTAINER_OF(link, struct file_write, link)->task);
    }
}
