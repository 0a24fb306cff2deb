#include "io/os/loop.h"

#include "core/base/memory.h"
#include "io/os/backend.h"
#include "io/os/clock.h"
#include "io/os/thread_cache.h"

#include <errno.h>
#include <semaphore.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* A loop that makes more in THREAD_CACHE_DELAY_MS needs its cache. */
    MOST_QUIET_TURNS = 2000
};

static void flush_cache_if_quiet(struct timer *timer)
{
    struct loop *loop = CONTAINER_OF(timer, struct loop, cache_timer);
    bool is_quiet = loop->turns_since_flush <= MOST_QUIET_TURNS;
    loop->turns_since_flush = is_quiet ? 0 : 1;
    if (is_quiet)
        thread_cache_flush();
    else
        loop_set_timer(loop, timer, loop_now_ms(loop) + THREAD_CACHE_DELAY_MS);
}

struct loop *loop_create(unsigned submission_entries, struct error *error)
{
    struct loop *loop = must_zalloc_aligned(sizeof *loop);
    loop->wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (loop->wakeup_fd < 0) {
        error_set(error, "cannot make an eventfd: %s", strerror(errno));
        goto free_loop;
    }
    loop->submission_entries = submission_entries;
    if (backend_open(loop, error) < 0)
        goto close_eventfd;
    list_init(&loop->timers);
    loop->cache_timer.fire = flush_cache_if_quiet;
    loop->now_us = clock_now_us();
    return loop;

close_eventfd:
    close(loop->wakeup_fd);
free_loop:
    free(loop);
    return NULL;
}

void loop_attach(struct loop *loop)
{
    backend_attach(loop);
    loop->now_us = clock_now_us();
}

void loop_destroy(struct loop *loop)
{
    backend_close(loop);
    pools_free(loop->pools);
    close(loop->wakeup_fd);
    free(loop);
}

void loop_submit(struct loop *loop)
{
    loop->backend->type->submit(loop->backend);
}

int64_t loop_now_us(const struct loop *loop)
{
    return loop->now_us;
}

int64_t loop_now_ms(const struct loop *loop)
{
    return loop->now_us / 1000;
}

void loop_set_timer(struct loop *loop, struct timer *timer, int64_t deadline_ms)
{
    list_remove(&timer->link);
    timer->deadline_ms = deadline_ms;
    struct list *later = loop->timers.next;
    while (later != &loop->timers &&
           CONTAINER_OF(later, struct timer, link)->deadline_ms <= deadline_ms)
        later = later->next;
    list_append(later, &timer->link);
}

void timer_cancel(struct timer *timer)
{
    list_remove(&timer->link);
}

bool timer_is_armed(const struct timer *timer)
{
    return list_is_linked(&timer->link);
}

static int64_t next_deadline_ms(const struct loop *loop)
{
    if (list_is_empty(&loop->timers))
        return INT64_MAX;
    return CONTAINER_OF(loop->timers.next, struct timer, link)->deadline_ms;
}

static void run_posted(struct loop *loop)
{
    if (LOAD_RELAXED(loop->posted) == NULL)
        return;
    struct task *newest = __atomic_exchange_n(&loop->posted, NULL, __ATOMIC_ACQUIRE);
    struct task *oldest = NULL;
    while (newest != NULL) {
        struct task *task = newest;
        newest = task->next;
        task->next = oldest;
        oldest = task;
    }
    while (oldest != NULL) {
        struct task *task = oldest;
        oldest = task->next;
        task->run(task);
    }
}

static void run_timers(struct loop *loop)
{
    /* Set aside first, so that a timer which rearms itself for now waits for the next turn. */
    struct list due;
    list_init(&due);
    while (next_deadline_ms(loop) <= loop_now_ms(loop))
        list_append(&due, list_take_first(&loop->timers));
    for (struct list *link; (link = list_take_first(&due)) != NULL;) {
        struct timer *timer = CONTAINER_OF(link, struct timer, link);
        timer->fire(timer);
    }
}

static void sleep_unless_busy(struct loop *loop, bool (*has_work)(void *context), void *context)
{
    /* Both sides exchange the flag, and so order themselves: either the waker sees the sleep, or
     * this thread sees what the waker published. */
    __atomic_exchange_n(&loop->asleep, 1, __ATOMIC_SEQ_CST);
    if (LOAD_RELAXED(loop->posted) != NULL || (has_work != NULL && has_work(context))) {
        __atomic_exchange_n(&loop->asleep, 0, __ATOMIC_SEQ_CST);
        loop->backend->type->poll(loop->backend, false);
    } else {
        loop->backend->type->poll(loop->backend, true);
        __atomic_exchange_n(&loop->asleep, 0, __ATOMIC_SEQ_CST);
    }
}

void loop_turn(struct loop *loop, bool (*has_work)(void *context), void *context)
{
    struct backend *backend = loop->backend;
    const struct backend_type *type = backend->type;
    if (type->begin_turn(backend, GREATER(next_deadline_ms(loop), 0)))
        type->poll(backend, false);
    else
        sleep_unless_busy(loop, has_work, context);
    type->gather(backend, loop->gathers_all);
    loop->gathers_all = false;
    loop->now_us = clock_now_us();
    type->run_completions(backend);
    run_posted(loop);
    /* Before the timers, so that the turn which flushes does not ask for another. */
    if (loop->turns_since_flush++ == 0 && thread_cache_is_used())
        loop_set_timer(loop, &loop->cache_timer, loop_now_ms(loop) + THREAD_CACHE_DELAY_MS);
    run_timers(loop);
}

void loop_gather_all(struct loop *loop)
{
    loop->gathers_all = true;
}

void loop_wake(struct loop *loop)
{
    if (__atomic_exchange_n(&loop->asleep, 0, __ATOMIC_SEQ_CST) != 0)
        eventfd_write(loop->wakeup_fd, 1);
}

void loop_post(struct loop *loop, struct task *task)
{
    task->next = LOAD_RELAXED(loop->posted);
    while (!__atomic_compare_exchange_n(&loop->posted, &task->next, task, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    loop_wake(loop);
}

struct call {
    struct task task;
    void (*function)(void *context);
    void *context;
    sem_t returned;
};

static void run_call(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, task);
    call->function(call->context);
    sem_post(&call->returned);
}

void loop_call(struct loop *loop, void (*function)(void *context), void *context)
{
    struct call call = {.task.run = run_call, .function = function, .context = context};
    sem_init(&call.returned, 0, 0);
    loop_post(loop, &call.task);
    while (sem_wait(&call.returned) != 0)
        continue;
    sem_destroy(&call.returned);
}
