/* file_writer.h: a loop's writes to files, on a thread that starts with the first of them, for the
 * epoll back end. They run in order, and complete on the loop. Private to this folder.
 *
 * Thread: the loop's. */
#pragma once

#include "io/os/backend.h"

struct file_writer {
    struct loop *loop;
    struct worker *worker;
    struct list asked;
    struct list submitted;
};

void file_writer_init(struct file_writer *writer, struct loop *loop);
/* Waits for the writes that were submitted. Their completions never run. */
void file_writer_free(struct file_writer *writer);

void file_writer_ask(struct file_writer *writer, const struct operation *operation);
void file_writer_submit(struct file_writer *writer);
