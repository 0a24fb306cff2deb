/* uring.c: the loop's back end on io_uring, and the only file that knows that interface. */
#include "core/base/log.h"
#include "core/base/memory.h"
#include "io/os/backend.h"
#include "io/os/operations.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    COMPLETIONS_PER_SUBMISSION = 4,
    /* The kernel keeps a receive's group and its buffer's index in one field. If they never
     * overlap, a mix-up finds no buffer instead of another pool's. */
    FIRST_GROUP = MOST_POOL_BUFFERS,
    PAGE_BYTES = 4096,
};

struct buffer_pool {
    struct io_uring_buf_ring *ring; /* starts the mapping that holds the buffers too */
    size_t mapped_bytes;
    uint8_t *buffers;
    unsigned buffer_bytes;
    int mask;
    int returned; /* since the kernel was last told */
    uint16_t group;
    struct buffer_pool *next;
};

struct backend {
    struct io_uring ring;
    struct buffer_pool *pools; /* newest first */

    /* One kernel timeout serves all timers: a timeout on each wait would reprogram the hardware
     * clock for every request. */
    struct completion alarm;
    int64_t alarm_ms;
    struct __kernel_timespec alarm_time;

    struct completion wakeup;
    int wakeup_fd;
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

static void check_entered(int result)
{
    if (result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY)
        fatal(EXIT_UNEXPECTED, "io_uring_enter failed: %s", strerror(-result));
}

void backend_submit(struct backend *backend)
{
    check_entered(io_uring_submit(&backend->ring));
}

/* A NULL completion drops the result. */
static struct io_uring_sqe *next_sqe(struct backend *backend, struct completion *completion)
{
    struct io_uring_sqe *sqe;
    while ((sqe = io_uring_get_sqe(&backend->ring)) == NULL)
        backend_submit(backend);
    io_uring_sqe_set_data(sqe, completion);
    return sqe;
}

static void await_wakeups(struct backend *backend)
{
    /* Each write wakes the poll anew, so the counter is never read. */
    io_uring_prep_poll_multishot(next_sqe(backend, &backend->wakeup), backend->wakeup_fd, POLLIN);
}

static void on_wakeup(struct completion *completion, struct io_result result)
{
    if (!result.more)
        await_wakeups(CONTAINER_OF(completion, struct backend, wakeup));
}

static void on_alarm(struct completion *completion, struct io_result result)
{
    (void)result;
    CONTAINER_OF(completion, struct backend, alarm)->alarm_ms = INT64_MAX;
}

struct backend *backend_create(unsigned submission_entries, int wakeup_fd, struct error *error)
{
    struct backend *backend = must_zalloc_aligned(sizeof *backend);
    struct io_uring_params parameters = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_R_DISABLED |
                 IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE,
        .cq_entries = submission_entries * COMPLETIONS_PER_SUBMISSION,
    };
    int result = io_uring_queue_init_params(submission_entries, &backend->ring, &parameters);
    if (result < 0) {
        explain_failure(-result, error);
        free(backend);
        return NULL;
    }
    backend->wakeup_fd = wakeup_fd;
    backend->wakeup.done = on_wakeup;
    backend->alarm.done = on_alarm;
    backend->alarm_ms = INT64_MAX;
    return backend;
}

void backend_attach(struct backend *backend)
{
    /* liburing 2.3 declares io_uring_enable_rings but does not export it. */
    if (syscall(SYS_io_uring_register, backend->ring.ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL,
                0))
        fatal(EXIT_UNEXPECTED, "cannot enable an io_uring: %s", strerror(errno));
    await_wakeups(backend);
}

void backend_destroy(struct backend *backend)
{
    io_uring_queue_exit(&backend->ring);
    for (struct buffer_pool *pool; (pool = backend->pools) != NULL;) {
        backend->pools = pool->next;
        munmap(pool->ring, pool->mapped_bytes);
        free(pool);
    }
    free(backend);
}

static void set_alarm(struct backend *backend, int64_t deadline_ms)
{
    backend->alarm_time.tv_sec = deadline_ms / 1000;
    backend->alarm_time.tv_nsec = deadline_ms % 1000 * 1000000;
    /* An update that comes too late is harmless: the alarm has rung and is set again. */
    if (backend->alarm_ms == INT64_MAX)
        io_uring_prep_timeout(next_sqe(backend, &backend->alarm), &backend->alarm_time, 0,
                              IORING_TIMEOUT_ABS);
    else
        io_uring_prep_timeout_update(next_sqe(backend, NULL), &backend->alarm_time,
                                     (uintptr_t)&backend->alarm, IORING_TIMEOUT_ABS);
    backend->alarm_ms = deadline_ms;
}

static void publish_returned(struct buffer_pool *pool)
{
    io_uring_buf_ring_advance(pool->ring, pool->returned);
    pool->returned = 0;
}

void backend_begin_turn(struct backend *backend, int64_t deadline_ms)
{
    for (struct buffer_pool *pool = backend->pools; pool != NULL; pool = pool->next)
        publish_returned(pool);
    if (deadline_ms < backend->alarm_ms)
        set_alarm(backend, deadline_ms);
}

void backend_poll(struct backend *backend, bool may_sleep)
{
    check_entered(may_sleep ? io_uring_submit_and_wait(&backend->ring, 1)
                            : io_uring_submit_and_get_events(&backend->ring));
}

/* From Linux 6.13 on, one call finishes only about 20 operations. */
void backend_gather(struct backend *backend)
{
    struct io_uring *ring = &backend->ring;
    for (unsigned before = 0, ready;
         (ready = io_uring_cq_ready(ring)) > before && ready < ring->cq.ring_entries / 2;
         before = ready)
        check_entered(io_uring_get_events(ring));
}

void backend_run_completions(struct backend *backend)
{
    for (unsigned left = io_uring_cq_ready(&backend->ring); left > 0; left--) {
        struct io_uring_cq *queue = &backend->ring.cq;
        struct io_uring_cqe cqe = queue->cqes[*queue->khead & queue->ring_mask];
        io_uring_cq_advance(&backend->ring, 1);
        struct completion *completion = io_uring_cqe_get_data(&cqe);
        struct io_result result = {
            .value = cqe.res,
            .more = (cqe.flags & IORING_CQE_F_MORE) != 0,
            .has_buffer = (cqe.flags & IORING_CQE_F_BUFFER) != 0,
            .buffer = (uint16_t)(cqe.flags >> IORING_CQE_BUFFER_SHIFT),
        };
        if (completion != NULL)
            completion->done(completion, result);
    }
}

struct buffer_pool *loop_add_pool(struct loop *loop, struct pool_options options,
                                  struct error *error)
{
    ASSERT(options.buffer_count <= MOST_POOL_BUFFERS);
    struct backend *backend = loop->backend;
    size_t ring_bytes = GREATER(options.buffer_count * sizeof(struct io_uring_buf), PAGE_BYTES);
    size_t mapped_bytes = ring_bytes + options.buffer_count * options.buffer_bytes;
    void *mapped = mmap(NULL, mapped_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (options.prefault ? MAP_POPULATE : 0), -1, 0);
    if (mapped == MAP_FAILED) {
        error_set(error, "cannot map the receive buffers: %s", strerror(errno));
        return NULL;
    }
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)mapped,
        .ring_entries = options.buffer_count,
        .bgid = backend->pools != NULL ? backend->pools->group + 1 : FIRST_GROUP,
    };
    int result = io_uring_register_buf_ring(&backend->ring, &registration, 0);
    if (result < 0) {
        munmap(mapped, mapped_bytes);
        error_set(error, "cannot give io_uring its receive buffers: %s", strerror(-result));
        return NULL;
    }
    struct buffer_pool *pool = must_zalloc_aligned(sizeof *pool);
    *pool = (struct buffer_pool){
        .ring = mapped,
        .mapped_bytes = mapped_bytes,
        .buffers = (uint8_t *)mapped + ring_bytes,
        .buffer_bytes = options.buffer_bytes,
        .mask = io_uring_buf_ring_mask(options.buffer_count),
        .group = registration.bgid,
        .next = backend->pools,
    };
    backend->pools = pool;
    for (size_t buffer = 0; buffer < options.buffer_count; buffer++)
        pool_return(pool, buffer);
    publish_returned(pool);
    return pool;
}

uint8_t *pool_buffer(const struct buffer_pool *pool, uint16_t buffer)
{
    return pool->buffers + (size_t)buffer * pool->buffer_bytes;
}

void pool_return(struct buffer_pool *pool, uint16_t buffer)
{
    io_uring_buf_ring_add(pool->ring, pool_buffer(pool, buffer), pool->buffer_bytes, buffer,
                          pool->mask, pool->returned++);
}

void loop_accept(struct loop *loop, struct completion *completion, int fd, struct sockaddr *peer,
                 socklen_t *peer_size)
{
    io_uring_prep_accept(next_sqe(loop->backend, completion), fd, peer, peer_size, SOCK_CLOEXEC);
}

void loop_connect(struct loop *loop, struct completion *completion, int fd,
                  const struct sockaddr *address, socklen_t address_size)
{
    io_uring_prep_connect(next_sqe(loop->backend, completion), fd, address, address_size);
}

void loop_await_readable(struct loop *loop, struct completion *completion, int fd)
{
    io_uring_prep_poll_add(next_sqe(loop->backend, completion), fd, POLLIN);
}

void loop_await_writable(struct loop *loop, struct completion *completion, int fd)
{
    io_uring_prep_poll_add(next_sqe(loop->backend, completion), fd, POLLOUT);
}

void loop_receive(struct loop *loop, struct completion *completion, int fd, void *into,
                  size_t room_bytes)
{
    io_uring_prep_recv(next_sqe(loop->backend, completion), fd, into, room_bytes, 0);
}

static void select_from(struct io_uring_sqe *sqe, const struct buffer_pool *pool)
{
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = pool->group;
    /* The socket has usually just been emptied, so a first attempt would be wasted. */
    sqe->ioprio |= IORING_RECVSEND_POLL_FIRST;
}

void loop_receive_pooled(struct loop *loop, struct completion *completion, int fd,
                         struct buffer_pool *pool)
{
    struct io_uring_sqe *sqe = next_sqe(loop->backend, completion);
    io_uring_prep_recv(sqe, fd, NULL, pool->buffer_bytes, 0);
    select_from(sqe, pool);
}

void loop_receive_multishot(struct loop *loop, struct completion *completion, int fd,
                            struct buffer_pool *pool)
{
    struct io_uring_sqe *sqe = next_sqe(loop->backend, completion);
    io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
    select_from(sqe, pool);
}

void loop_send(struct loop *loop, struct completion *completion, int fd, struct slice bytes,
               int flags)
{
    struct io_uring_sqe *sqe = next_sqe(loop->backend, completion);
    io_uring_prep_send(sqe, fd, bytes.data, bytes.size, flags | MSG_NOSIGNAL);
    sqe->flags |= completion == NULL ? IOSQE_CQE_SKIP_SUCCESS : 0;
}

void loop_send_message(struct loop *loop, struct completion *completion, int fd,
                       const struct msghdr *message)
{
    io_uring_prep_sendmsg(next_sqe(loop->backend, completion), fd, message, MSG_NOSIGNAL);
}

void loop_write(struct loop *loop, struct completion *completion, int fd, struct slice bytes,
                int64_t offset, bool sync)
{
    struct io_uring_sqe *sqe = next_sqe(loop->backend, completion);
    io_uring_prep_write(sqe, fd, bytes.data, (unsigned)bytes.size, (uint64_t)offset);
    sqe->rw_flags = sync ? RWF_DSYNC : 0;
}

void loop_await_time(struct loop *loop, struct completion *completion, const struct timespec *time)
{
    _Static_assert(sizeof *time == sizeof(struct __kernel_timespec),
                   "the kernel reads it in place");
    io_uring_prep_timeout(next_sqe(loop->backend, completion), (struct __kernel_timespec *)time, 0,
                          IORING_TIMEOUT_ABS);
}

void loop_cancel(struct loop *loop, struct completion *completion)
{
    io_uring_prep_cancel(next_sqe(loop->backend, NULL), completion, 0);
}

void loop_close(struct loop *loop, int fd)
{
    (void)loop;
    close(fd);
}
