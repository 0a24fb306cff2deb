/* uring.c: the loop's back end on io_uring, and the only file that knows that interface. */
#include "core/base/log.h"
#include "core/base/memory.h"
#include "io/os/backend.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    COMPLETIONS_PER_SUBMISSION = 4,
    /* The kernel keeps a receive's group and its buffer's index in one field. If they never
     * overlap, a mix-up finds no buffer instead of another pool's. */
    FIRST_GROUP = MOST_POOL_BUFFERS,
};

/* Through which the kernel takes the buffers of a pool. */
struct buffer_ring {
    struct buffer_pool *pool;
    struct io_uring_buf_ring *entries;
    struct buffer_ring *next;
};

struct uring {
    struct backend backend;
    struct io_uring ring;
    struct buffer_ring *buffer_rings;

    /* One kernel timeout serves all timers: a timeout on each wait would reprogram the hardware
     * clock for every request. */
    struct completion alarm;
    int64_t alarm_ms;
    struct __kernel_timespec alarm_time;

    struct completion wakeup;
    int wakeup_fd;
};

static struct uring *uring_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct uring, backend);
}

/* Returns -1. */
static int explain_failure(const char *step, int code, struct error *error)
{
    const char *advice = "it needs Linux 6.1 or later with CONFIG_IO_URING, and a seccomp profile, "
                         "if there is one, that allows io_uring_setup, io_uring_enter and "
                         "io_uring_register";
    if (code == EPERM || code == EACCES)
        advice = "to allow it, set the sysctl kernel.io_uring_disabled=0, and let the container's "
                 "or service's seccomp profile allow io_uring_setup, io_uring_enter and "
                 "io_uring_register";
    else if (code == ENOMEM)
        advice = "its rings count as this user's locked memory, so raise that limit (ulimit -l, or "
                 "LimitMEMLOCK in the service's unit)";
    else if (code == EMFILE || code == ENFILE)
        advice = "raise the limit on open files";
    return error_set(error, "cannot use io_uring (%s: %s): %s", step, strerror(code), advice);
}

static void check_entered(int result)
{
    if (result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY)
        fatal(EXIT_UNEXPECTED, "io_uring_enter failed: %s", strerror(-result));
}

static void submit(struct backend *backend)
{
    check_entered(io_uring_submit(&uring_of(backend)->ring));
}

/* A NULL completion drops the result. */
static struct io_uring_sqe *next_sqe(struct uring *uring, struct completion *completion)
{
    struct io_uring_sqe *sqe;
    while ((sqe = io_uring_get_sqe(&uring->ring)) == NULL)
        submit(&uring->backend);
    io_uring_sqe_set_data(sqe, completion);
    return sqe;
}

static void await_wakeups(struct uring *uring)
{
    /* Each write wakes the poll anew, so the counter is never read. */
    io_uring_prep_poll_multishot(next_sqe(uring, &uring->wakeup), uring->wakeup_fd, POLLIN);
}

static void on_wakeup(struct completion *completion, struct io_result result)
{
    if (!result.more)
        await_wakeups(CONTAINER_OF(completion, struct uring, wakeup));
}

static void on_alarm(struct completion *completion, struct io_result result)
{
    (void)result;
    CONTAINER_OF(completion, struct uring, alarm)->alarm_ms = INT64_MAX;
}

static struct backend *create(struct loop *loop, struct error *error)
{
    struct uring *uring = must_zalloc_aligned(sizeof *uring);
    struct io_uring_params parameters = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_R_DISABLED |
                 IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE,
        .cq_entries = loop->submission_entries * COMPLETIONS_PER_SUBMISSION,
    };
    int result = io_uring_queue_init_params(loop->submission_entries, &uring->ring, &parameters);
    if (result < 0) {
        explain_failure("io_uring_setup", -result, error);
        free(uring);
        return NULL;
    }
    uring->backend.type = &uring_backend;
    uring->wakeup_fd = loop->wakeup_fd;
    uring->wakeup.done = on_wakeup;
    uring->alarm.done = on_alarm;
    uring->alarm_ms = INT64_MAX;
    return &uring->backend;
}

/* liburing 2.3 declares io_uring_enable_rings but does not export it. */
static long enable(struct uring *uring)
{
    return syscall(SYS_io_uring_register, uring->ring.ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL,
                   0);
}

static void attach(struct backend *backend)
{
    if (enable(uring_of(backend)) != 0)
        fatal(EXIT_UNEXPECTED, "cannot enable an io_uring: %s", strerror(errno));
    await_wakeups(uring_of(backend));
}

static size_t buffer_ring_bytes(const struct buffer_pool *pool)
{
    return pool->buffer_count * sizeof(struct io_uring_buf);
}

static void destroy(struct backend *backend)
{
    struct uring *uring = uring_of(backend);
    io_uring_queue_exit(&uring->ring);
    for (struct buffer_ring *ring; (ring = uring->buffer_rings) != NULL;) {
        uring->buffer_rings = ring->next;
        munmap(ring->entries, buffer_ring_bytes(ring->pool));
        free(ring);
    }
    free(uring);
}

static int add_pool(struct backend *backend, struct buffer_pool *pool, struct error *error)
{
    struct uring *uring = uring_of(backend);
    void *entries = mmap(NULL, buffer_ring_bytes(pool), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (entries == MAP_FAILED)
        return error_set(error, "cannot map a ring for the receive buffers: %s", strerror(errno));
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)entries,
        .ring_entries = pool->buffer_count,
        .bgid = FIRST_GROUP + pool->index,
    };
    int result = io_uring_register_buf_ring(&uring->ring, &registration, 0);
    if (result < 0) {
        munmap(entries, buffer_ring_bytes(pool));
        return explain_failure("registering buffers", -result, error);
    }
    struct buffer_ring *ring = must_alloc(sizeof *ring);
    *ring = (struct buffer_ring){pool, entries, uring->buffer_rings};
    uring->buffer_rings = ring;
    return 0;
}

static void set_alarm(struct uring *uring, int64_t deadline_ms)
{
    uring->alarm_time.tv_sec = deadline_ms / 1000;
    uring->alarm_time.tv_nsec = deadline_ms % 1000 * 1000000;
    /* An update that comes too late is harmless: the alarm has rung and is set again. */
    if (uring->alarm_ms == INT64_MAX)
        io_uring_prep_timeout(next_sqe(uring, &uring->alarm), &uring->alarm_time, 0,
                              IORING_TIMEOUT_ABS);
    else
        io_uring_prep_timeout_update(next_sqe(uring, NULL), &uring->alarm_time,
                                     (uintptr_t)&uring->alarm, IORING_TIMEOUT_ABS);
    uring->alarm_ms = deadline_ms;
}

static void provide_spare_buffers(const struct buffer_ring *ring)
{
    struct buffer_pool *pool = ring->pool;
    int mask = io_uring_buf_ring_mask(pool->buffer_count);
    for (size_t i = 0; i < pool->spare_count; i++)
        io_uring_buf_ring_add(ring->entries, pool_buffer(pool, pool->spare[i]), pool->buffer_bytes,
                              pool->spare[i], mask, (int)i);
    io_uring_buf_ring_advance(ring->entries, (int)pool->spare_count);
    pool->spare_count = 0;
}

static bool begin_turn(struct backend *backend, int64_t deadline_ms)
{
    struct uring *uring = uring_of(backend);
    for (const struct buffer_ring *ring = uring->buffer_rings; ring != NULL; ring = ring->next)
        provide_spare_buffers(ring);
    if (deadline_ms < uring->alarm_ms)
        set_alarm(uring, deadline_ms);
    return false;
}

static void enter(struct backend *backend, bool may_sleep)
{
    struct io_uring *ring = &uring_of(backend)->ring;
    check_entered(may_sleep ? io_uring_submit_and_wait(ring, 1)
                            : io_uring_submit_and_get_events(ring));
}

/* From Linux 6.13 on, one call finishes only about 20 operations. */
static void gather(struct backend *backend, bool all)
{
    struct io_uring *ring = &uring_of(backend)->ring;
    for (unsigned before = 0, ready;
         all && (ready = io_uring_cq_ready(ring)) > before && ready < ring->cq.ring_entries / 2;
         before = ready)
        check_entered(io_uring_get_events(ring));
}

static void run_completions(struct backend *backend)
{
    struct io_uring *ring = &uring_of(backend)->ring;
    for (unsigned left = io_uring_cq_ready(ring); left > 0; left--) {
        struct io_uring_cqe cqe = ring->cq.cqes[*ring->cq.khead & ring->cq.ring_mask];
        io_uring_cq_advance(ring, 1);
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

static void select_from(struct io_uring_sqe *sqe, const struct buffer_pool *pool)
{
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = FIRST_GROUP + pool->index;
    /* The socket has usually just been emptied, so a first attempt would be wasted. */
    sqe->ioprio |= IORING_RECVSEND_POLL_FIRST;
}

static void ask(struct backend *backend, const struct operation *op)
{
    _Static_assert(sizeof *op->time == sizeof(struct __kernel_timespec),
                   "the kernel reads it in place");
    struct io_uring_sqe *sqe = next_sqe(uring_of(backend), op->completion);
    switch (op->kind) {
    case OPERATION_ACCEPT:
        io_uring_prep_accept(sqe, op->fd, op->accept.peer, op->accept.peer_size, SOCK_CLOEXEC);
        break;
    case OPERATION_CONNECT:
        io_uring_prep_connect(sqe, op->fd, op->connect.address, op->connect.address_size);
        break;
    case OPERATION_AWAIT_READABLE:
        io_uring_prep_poll_add(sqe, op->fd, POLLIN);
        break;
    case OPERATION_AWAIT_WRITABLE:
        io_uring_prep_poll_add(sqe, op->fd, POLLOUT);
        break;
    case OPERATION_RECEIVE:
        io_uring_prep_recv(sqe, op->fd, op->receive.into, op->receive.room_bytes, 0);
        break;
    case OPERATION_RECEIVE_POOLED:
        io_uring_prep_recv(sqe, op->fd, NULL, op->pool->buffer_bytes, 0);
        select_from(sqe, op->pool);
        break;
    case OPERATION_RECEIVE_MULTISHOT:
        io_uring_prep_recv_multishot(sqe, op->fd, NULL, 0, 0);
        select_from(sqe, op->pool);
        break;
    case OPERATION_SEND:
        io_uring_prep_send(sqe, op->fd, op->send.bytes.data, op->send.bytes.size,
                           op->send.flags | MSG_NOSIGNAL);
        sqe->flags |= op->completion == NULL ? IOSQE_CQE_SKIP_SUCCESS : 0;
        break;
    case OPERATION_SEND_MESSAGE:
        io_uring_prep_sendmsg(sqe, op->fd, op->message, MSG_NOSIGNAL);
        break;
    case OPERATION_WRITE:
        io_uring_prep_write(sqe, op->fd, op->write.bytes.data, (unsigned)op->write.bytes.size,
                            (uint64_t)op->write.offset);
        sqe->rw_flags = op->write.sync ? RWF_DSYNC : 0;
        break;
    case OPERATION_AWAIT_TIME:
        io_uring_prep_timeout(sqe, (struct __kernel_timespec *)op->time, 0, IORING_TIMEOUT_ABS);
        break;
    }
}

static void cancel(struct backend *backend, struct completion *completion)
{
    io_uring_prep_cancel(next_sqe(uring_of(backend), NULL), completion, 0);
}

const struct backend_type uring_backend = {
    .create = create,
    .add_pool = add_pool,
    .attach = attach,
    .destroy = destroy,
    .ask = ask,
    .cancel = cancel,
    .submit = submit,
    .begin_turn = begin_turn,
    .poll = enter,
    .gather = gather,
    .run_completions = run_completions,
};

/* A kernel's version proves nothing: distributions take parts of io_uring back to older ones. */
static int check_features(struct uring *uring, struct error *error)
{
    static const int opcodes[] = {
        IORING_OP_ACCEPT,         IORING_OP_CONNECT,      IORING_OP_POLL_ADD, IORING_OP_RECV,
        IORING_OP_SEND,           IORING_OP_SENDMSG,      IORING_OP_WRITE,    IORING_OP_TIMEOUT,
        IORING_OP_TIMEOUT_REMOVE, IORING_OP_ASYNC_CANCEL,
    };
    const unsigned features = IORING_FEAT_NODROP | IORING_FEAT_SUBMIT_STABLE |
                              IORING_FEAT_FAST_POLL | IORING_FEAT_CQE_SKIP;
    if (enable(uring) != 0)
        return explain_failure("io_uring_register", errno, error);
    struct io_uring_probe *probe = io_uring_get_probe_ring(&uring->ring);
    bool complete = probe != NULL && (uring->ring.features & features) == features;
    for (size_t i = 0; complete && i < ARRAY_COUNT(opcodes); i++)
        complete = io_uring_opcode_supported(probe, opcodes[i]);
    io_uring_free_probe(probe);
    return complete ? 0 : explain_failure("probing its features", EOPNOTSUPP, error);
}

/* No probe tells of an operation's flags, so the newest that we use are tried. */
static int try_multishot_receive(struct uring *uring, struct buffer_pool *pool, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return explain_failure("socketpair", errno, error);
    /* The receive meets the end of the input at once. */
    close(ends[1]);
    provide_spare_buffers(uring->buffer_rings);
    ask(&uring->backend, &(struct operation){OPERATION_RECEIVE_MULTISHOT, ends[0], .pool = pool});
    struct io_uring_cqe *cqe = NULL;
    int result = io_uring_submit(&uring->ring);
    if (result >= 0) {
        while ((result = io_uring_wait_cqe(&uring->ring, &cqe)) == -EINTR)
            continue;
    }
    close(ends[0]);
    if (result < 0)
        return explain_failure("io_uring_enter", -result, error);
    return cqe->res < 0 ? explain_failure("a multishot receive", -cqe->res, error) : 0;
}

int uring_try(struct error *error)
{
    /* Some kernels charge rings to this limit. */
    struct rlimit locked;
    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0) {
        locked.rlim_cur = locked.rlim_max;
        setrlimit(RLIMIT_MEMLOCK, &locked);
    }

    struct backend *trial = create(&(struct loop){.submission_entries = 1}, error);
    if (trial == NULL)
        return -1;
    uint8_t buffer;
    struct buffer_pool *pool = must_zalloc(sizeof *pool + sizeof *pool->spare);
    pool->buffers = &buffer;
    pool->buffer_count = pool->buffer_bytes = pool->spare_count = 1;
    bool works = check_features(uring_of(trial), error) == 0 && add_pool(trial, pool, error) == 0 &&
                 try_multishot_receive(uring_of(trial), pool, error) == 0;
    destroy(trial);
    free(pool);
    return works ? 0 : -1;
}
