#include "io/loop/loop.h"

#include "core/base/log.h"
#include "core/base/memory.h"
#include "io/loop/clock.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <semaphore.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    COMPLETIONS_PER_SUBMISSION = 4
};

struct loop {
    struct io_uring ring;
    int64_t now_us;
    struct list timers;

    /* One kernel timeout serves all timers: a timeout on each wait would reprogram the hardware
     * clock for every request. */
    struct completion alarm;
    int64_t alarm_ms;
    struct __kernel_timespec alarm_time;

    struct completion doorbell;
    CACHE_ALIGNED int doorbell_fd;
    int asleep;
    struct task *posted;
};

static void explain_failure(int code, struct error *error)
{
    const char *advice = "check the limits on locked memory and open files";
    if (code == EPERM || code == EACCES)
        advice = "it is forbidden here: set the sysctl kernel.io_uring_disabled=0, and let the "
                 "container's or service's seccomp profile allow io_uring_setup, io_uring_enter "
                 "and io_uring_register";
    else if (code == ENOSYS || code == EINVAL)
        advice = "Paddock needs Linux 6.1 or later with CONFIG_IO_URING, and a seccomp profile, "
                 "if there is one, that allows io_uring_setup, io_uring_enter and "
                 "io_uring_register";
    error_set(error, "cannot use io_uring (%s): %s", strerror(code), advice);
}

static void listen_for_doorbell(struct loop *loop)
{
    /* Each write wakes the poll anew, so the counter is never read. */
    io_uring_prep_poll_multishot(loop_sqe(loop, &loop->doorbell), loop->doorbell_fd, POLLIN);
}

static void on_doorbell(struct completion *completion, int32_t result, uint32_t flags)
{
    (void)result;
    if (!(flags & IORING_CQE_F_MORE))
        listen_for_doorbell(CONTAINER_OF(completion, struct loop, doorbell));
}

static void on_alarm(struct completion *completion, int32_t result, uint32_t flags)
{
    (void)result, (void)flags;
    CONTAINER_OF(completion, struct loop, alarm)->alarm_ms = INT64_MAX;
}

struct loop *loop_create(unsigned submission_entries, struct error *error)
{
    struct loop *loop = must_zalloc_aligned(sizeof *loop);
    struct io_uring_params parameters = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_R_DISABLED |
                 IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE,
        .cq_entries = submission_entries * COMPLETIONS_PER_SUBMISSION,
    };
    int result = io_uring_queue_init_params(submission_entries, &loop->ring, &parameters);
    if (result < 0) {
        explain_failure(-result, error);
        goto free_loop;
    }
    loop->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (loop->doorbell_fd < 0) {
        error_set(error, "cannot make an eventfd: %s", strerror(errno));
        goto exit_ring;
    }
    list_init(&loop->timers);
    loop->doorbell.done = on_doorbell;
    loop->alarm.done = on_alarm;
    loop->alarm_ms = INT64_MAX;
    loop->now_us = clock_now_us();
    return loop;

exit_ring:
    io_uring_queue_exit(&loop->ring);
free_loop:
    free(loop);
    return NULL;
}

void loop_attach(struct loop *loop)
{
    /* liburing 2.3 declares io_uring_enable_rings but does not export it. */
    if (syscall(SYS_io_uring_register, loop->ring.ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0))
        fatal(EXIT_UNEXPECTED, "cannot enable an io_uring: %s", strerror(errno));
    loop->now_us = clock_now_us();
    listen_for_doorbell(loop);
}

void loop_destroy(struct loop *loop)
{
    io_uring_queue_exit(&loop->ring);
    close(loop->doorbell_fd);
    free(loop);
}

struct io_uring *loop_ring(struct loop *loop)
{
    return &loop->ring;
}

static void check_entered(int result)
{
    if (result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY)
        fatal(EXIT_UNEXPECTED, "io_uring_enter failed: %s", strerror(-result));
}

void loop_submit(struct loop *loop)
{
    check_entered(io_uring_submit(&loop->ring));
}

void loop_reserve(struct loop *loop, unsigned count)
{
    while (io_uring_sq_space_left(&loop->ring) < count)
        loop_submit(loop);
}

struct io_uring_sqe *loop_sqe(struct loop *loop, struct completion *completion)
{
    loop_reserve(loop, 1);
    struct io_uring_sqe *sqe = io_uring_get_sqe(&loop->ring);
    ASSERT(sqe != NULL);
    io_uring_sqe_set_data(sqe, completion);
    return sqe;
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

static void set_alarm(struct loop *loop)
{
    int64_t deadline_ms = GREATER(next_deadline_ms(loop), 0);
    if (deadline_ms >= loop->alarm_ms)
        return;
    loop->alarm_time.tv_sec = deadline_ms / 1000;
    loop->alarm_time.tv_nsec = deadline_ms % 1000 * 1000000;
    /* An update that comes too late is harmless: the alarm has rung and is set again. */
    if (loop->alarm_ms == INT64_MAX)
        io_uring_prep_timeout(loop_sqe(loop, &loop->alarm), &loop->alarm_time, 0,
                              IORING_TIMEOUT_ABS);
    else
        io_uring_prep_timeout_update(loop_sqe(loop, NULL), &loop->alarm_time,
                                     (uintptr_t)&loop->alarm, IORING_TIMEOUT_ABS);
    loop->alarm_ms = deadline_ms;
}

static void run_completions(struct loop *loop)
{
    for (unsigned left = io_uring_cq_ready(&loop->ring); left > 0; left--) {
        struct io_uring_cq *queue = &loop->ring.cq;
        struct io_uring_cqe cqe = queue->cqes[*queue->khead & queue->ring_mask];
        io_uring_cq_advance(&loop->ring, 1);
        struct completion *completion = io_uring_cqe_get_data(&cqe);
        if (completion != NULL)
            completion->done(completion, cqe.res, cqe.flags);
    }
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

void loop_turn(struct loop *loop, bool (*has_work)(void *context), void *context)
{
    set_alarm(loop);
    /* Both sides exchange the flag, and so order themselves: either the waker sees the sleep, or
     * this thread sees what the waker published. */
    __atomic_exchange_n(&loop->asleep, 1, __ATOMIC_SEQ_CST);
    if (LOAD_RELAXED(loop->posted) != NULL || (has_work != NULL && has_work(context))) {
        __atomic_exchange_n(&loop->asleep, 0, __ATOMIC_SEQ_CST);
        check_entered(io_uring_submit_and_get_events(&loop->ring));
    } else {
        check_entered(io_uring_submit_and_wait(&loop->ring, 1));
        __atomic_exchange_n(&loop->asleep, 0, __ATOMIC_SEQ_CST);
    }
    loop->now_us = clock_now_us();
    run_completions(loop);
    run_posted(loop);
    run_timers(loop);
}

void loop_wake(struct loop *loop)
{
    if (__atomic_exchange_n(&loop->asleep, 0, __ATOMIC_SEQ_CST) != 0)
        eventfd_write(loop->doorbell_fd, 1);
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
