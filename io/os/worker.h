/* worker.h: threads for what blocks or runs long. A task reports back with loop_post.
 *
 * Thread: any. Memory: the caller bounds how many tasks it has waiting. */
#pragma once

#include "io/os/loop.h"

#include <pthread.h>

struct worker;

/* With one thread, tasks run in order. */
struct worker *worker_start(const char *name, unsigned thread_count);
void worker_submit(struct worker *worker, struct task *task);
/* Runs what is waiting, then ends the threads and frees the worker. */
void worker_stop(struct worker *worker);

/* Starts a named thread, or stops the process. */
pthread_t thread_start(const char *name, void *(*run)(void *context), void *context);
