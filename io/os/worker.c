#include "io/os/worker.h"

#include "core/base/log.h"
#include "core/base/memory.h"
#include "io/os/clock.h"
#include "io/os/thread_cache.h"

#include <string.h>

struct worker {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task *first;
    struct task **end;
    bool stopping;
    unsigned thread_count;
    pthread_t threads[];
};

pthread_t thread_start(const char *name, void *(*run)(void *context), void *context)
{
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run, context);
    if (code != 0)
        fatal(EXIT_UNEXPECTED, "cannot start the %s thread: %s", name, strerror(code));
    pthread_setname_np(thread, name);
    return thread;
}

static bool is_idle(const struct worker *worker)
{
    return worker->first == NULL && !worker->stopping;
}

/* Under the lock, which it lets go of meanwhile. Returns sooner if there is something to do. */
static void flush_cache_if_idle(struct worker *worker)
{
    struct timespec until = clock_time_after_ms(THREAD_CACHE_DELAY_MS);
    while (is_idle(worker) &&
           pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    if (!is_idle(worker))
        return;
    pthread_mutex_unlock(&worker->lock);
    thread_cache_flush();
    pthread_mutex_lock(&worker->lock);
}

static struct task *await_task(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    if (is_idle(worker) && thread_cache_is_used())
        flush_cache_if_idle(worker);
    while (is_idle(worker))
        pthread_cond_wait(&worker->changed, &worker->lock);
    struct task *task = worker->first;
    if (task != NULL && (worker->first = task->next) == NULL)
        worker->end = &worker->first;
    pthread_mutex_unlock(&worker->lock);
    return task;
}

static void *work(void *context)
{
    for (struct task *task; (task = await_task(context)) != NULL;)
        task->run(task);
    return NULL;
}

struct worker *worker_start(const char *name, unsigned thread_count)
{
    struct worker *worker = must_zalloc(sizeof *worker + thread_count * sizeof(pthread_t));
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    worker->end = &worker->first;
    worker->thread_count = thread_count;
    for (unsigned i = 0; i < thread_count; i++)
        worker->threads[i] = thread_start(name, work, worker);
    return worker;
}

void worker_submit(struct worker *worker, struct task *task)
{
    task->next = NULL;
    pthread_mutex_lock(&worker->lock);
    *worker->end = task;
    worker->end = &task->next;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

void worker_stop(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    for (unsigned i = 0; i < worker->thread_count; i++)
        pthread_join(worker->threads[i], NULL);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}
