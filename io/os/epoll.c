/* epoll.c: the loop's back end on epoll. It decides when each operation is tried.
 *
 * A socket is registered once, edge-triggered, when an operation first has to wait for it. From
 * then on the back end remembers whether it may be ready, so a batch of requests costs one recv and
 * one send, beside the one epoll_wait of the turn. */
#include "core/base/buffer.h"
#include "core/base/log.h"
#include "io/os/clock.h"
#include "io/os/file_writer.h"
#include "io/os/nonblocking.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    /* Events taken in one call, and sockets read in an ordinary turn. */
    BATCH = 128,
    GATHERED_PER_SUBMISSION = 2,
    NS_PER_MS = 1000 * 1000,
    NS_PER_S = 1000 * NS_PER_MS,
};

enum side {
    INPUT,
    OUTPUT,
    SIDES
};

/* The operations on one side of a socket, which run in order. */
struct queue {
    struct list operations;
    struct list in_due; /* while it has an operation and is not blocked */
    bool blocked;       /* until the socket's next event */
};

struct socket {
    struct queue queues[SIDES];
    int fd;
    bool registered;
    /* A short read shows that a socket is empty, unless it stopped at the end of the input, at an
     * error or at urgent data. Those have had their event, and get no other. */
    bool reads_until_blocked;
};

struct finished {
    struct completion *completion;
    struct io_result result;
};

struct epoll {
    struct backend backend;
    struct loop *loop;
    int fd;
    struct socket **sockets; /* by descriptor */
    size_t socket_slots;
    struct list due[SIDES]; /* first come, first served */
    struct buffer finished;
    struct buffer completing; /* what was finished when this turn's completions began */
    struct file_writer writer;

    /* One timerfd serves all timers: a timeout on each wait would reprogram the hardware clock for
     * every request. Like the eventfd it is never read, since each expiry is an edge. */
    int alarm_fd;
    int64_t alarm_ns;
    struct list awaiting_time;

    int event_count;
    struct epoll_event events[BATCH];
};

static struct epoll *epoll_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct epoll, backend);
}

static struct pending_operation *pending_of(struct list *link)
{
    return CONTAINER_OF(link, struct pending_operation, link);
}

static int watch(struct epoll *epoll, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events | EPOLLET, .data.fd = fd};
    return epoll_ctl(epoll->fd, EPOLL_CTL_ADD, fd, &event);
}

static struct socket *find_socket(const struct epoll *epoll, int fd)
{
    return (size_t)fd < epoll->socket_slots ? epoll->sockets[fd] : NULL;
}

static struct socket *add_socket(struct epoll *epoll, int fd)
{
    ASSERT(fd >= 0);
    if ((size_t)fd >= epoll->socket_slots) {
        size_t slots = 2 * (size_t)fd + 1;
        epoll->sockets = must_realloc(epoll->sockets, slots * sizeof(struct socket *));
        while (epoll->socket_slots < slots)
            epoll->sockets[epoll->socket_slots++] = NULL;
    }
    struct socket *socket = epoll->sockets[fd] = must_zalloc(sizeof *socket);
    socket->fd = fd;
    list_init(&socket->queues[INPUT].operations);
    list_init(&socket->queues[OUTPUT].operations);
    return socket;
}

/* An operation that has more to come stays in its queue. */
static void finish(struct epoll *epoll, struct pending_operation *pending, struct io_result result)
{
    struct finished finished = {pending->operation.completion, result};
    if (finished.completion != NULL)
        buffer_append(&epoll->finished, slice_of(&finished, sizeof finished));
    if (!result.more) {
        list_remove(&pending->link);
        free(pending);
    }
}

static void fail_all(struct epoll *epoll, struct list *operations, int code)
{
    for (struct list *link; (link = list_take_first(operations)) != NULL;)
        finish(epoll, pending_of(link), nonblocking_failure(pending_of(link), code));
}

/* Has the queue's operations tried, now or after the socket's next event. */
static void schedule(struct epoll *epoll, struct socket *socket, enum side side)
{
    struct queue *queue = &socket->queues[side];
    if (list_is_empty(&queue->operations) || list_is_linked(&queue->in_due))
        return;
    if (!queue->blocked) {
        list_append(&epoll->due[side], &queue->in_due);
    } else if (!socket->registered) {
        /* Registering reports a socket that has become ready meanwhile. */
        socket->registered =
            watch(epoll, socket->fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLPRI) == 0;
        queue->blocked = socket->registered;
        if (!socket->registered)
            fail_all(epoll, &queue->operations, errno);
    }
}

static void try_first(struct epoll *epoll, struct socket *socket, enum side side)
{
    struct queue *queue = &socket->queues[side];
    if (list_is_empty(&queue->operations))
        return;
    struct pending_operation *pending = pending_of(queue->operations.next);
    struct io_result result = nonblocking_try(pending);
    queue->blocked = result.value == -EAGAIN || (pending->drained && !socket->reads_until_blocked);
    if (result.value != -EAGAIN)
        finish(epoll, pending, result);
    schedule(epoll, socket, side);
}

static struct socket *socket_in_due(struct list *link, enum side side)
{
    return CONTAINER_OF(CONTAINER_OF(link, struct queue, in_due) - side, struct socket, queues);
}

static void run_output(struct epoll *epoll)
{
    for (struct list *link; (link = list_take_first(&epoll->due[OUTPUT])) != NULL;)
        try_first(epoll, socket_in_due(link, OUTPUT), OUTPUT);
}

/* Each socket is read once. One that may have more goes to the back, for a later turn. */
static void run_input(struct epoll *epoll, size_t most_sockets)
{
    struct list *last = epoll->due[INPUT].previous;
    struct list *link = NULL;
    while (most_sockets-- > 0 && link != last &&
           (link = list_take_first(&epoll->due[INPUT])) != NULL)
        try_first(epoll, socket_in_due(link, INPUT), INPUT);
}

static int64_t time_ns(const struct timespec *time)
{
    return time->tv_sec * NS_PER_S + time->tv_nsec;
}

static void ring_by(struct epoll *epoll, int64_t deadline_ns)
{
    if (deadline_ns >= epoll->alarm_ns)
        return;
    epoll->alarm_ns = deadline_ns;
    /* Relative, since libfaketime takes an absolute time for one of the wall clock. Zero would
     * disarm it. */
    int64_t left_ns = deadline_ns - clock_now_us() * 1000;
    left_ns = GREATER(left_ns, 1);
    struct itimerspec time = {.it_value = {left_ns / NS_PER_S, left_ns % NS_PER_S}};
    ASSERT(timerfd_settime(epoll->alarm_fd, 0, &time, NULL) == 0);
}

static void on_alarm(struct epoll *epoll)
{
    int64_t now_ns = clock_now_us() * 1000;
    int64_t rang_ns = GREATER(epoll->alarm_ns, now_ns);
    epoll->alarm_ns = INT64_MAX;
    LIST_EACH (link, &epoll->awaiting_time) {
        if (time_ns(pending_of(link)->operation.time) <= rang_ns)
            finish(epoll, pending_of(link), (struct io_result){.value = -ETIME});
    }
}

static void unblock(struct epoll *epoll, struct socket *socket, enum side side)
{
    socket->queues[side].blocked = false;
    schedule(epoll, socket, side);
}

static void note_events(struct epoll *epoll)
{
    for (int i = 0; i < epoll->event_count; i++) {
        uint32_t events = epoll->events[i].events;
        struct socket *socket = find_socket(epoll, epoll->events[i].data.fd);
        if (epoll->events[i].data.fd == epoll->alarm_fd)
            on_alarm(epoll);
        if (socket == NULL)
            continue;
        if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR | EPOLLPRI)) != 0)
            socket->reads_until_blocked = true;
        if ((events & ~EPOLLOUT) != 0)
            unblock(epoll, socket, INPUT);
        if ((events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0)
            unblock(epoll, socket, OUTPUT);
    }
}

static void ask(struct backend *backend, const struct operation *operation)
{
    struct epoll *epoll = epoll_of(backend);
    if (operation->completion != NULL)
        operation->completion->fd = operation->fd;
    enum operation_kind kind = operation->kind;
    if (kind == OPERATION_WRITE) {
        file_writer_ask(&epoll->writer, operation);
        return;
    }
    struct pending_operation *pending = must_alloc(sizeof *pending);
    *pending = (struct pending_operation){.operation = *operation};
    if (kind == OPERATION_AWAIT_TIME) {
        list_append(&epoll->awaiting_time, &pending->link);
        return;
    }
    struct socket *socket = find_socket(epoll, operation->fd);
    if (socket == NULL)
        socket = add_socket(epoll, operation->fd);
    bool is_output = kind == OPERATION_SEND || kind == OPERATION_SEND_MESSAGE ||
                     kind == OPERATION_CONNECT || kind == OPERATION_AWAIT_WRITABLE;
    enum side side = is_output ? OUTPUT : INPUT;
    list_append(&socket->queues[side].operations, &pending->link);
    schedule(epoll, socket, side);
}

static void cancel_among(struct epoll *epoll, struct list *operations,
                         const struct completion *completion)
{
    LIST_EACH (link, operations) {
        if (pending_of(link)->operation.completion == completion)
            finish(epoll, pending_of(link), nonblocking_failure(pending_of(link), ECANCELED));
    }
}

static void cancel(struct backend *backend, struct completion *completion)
{
    struct epoll *epoll = epoll_of(backend);
    struct socket *socket = find_socket(epoll, completion->fd);
    for (int side = 0; socket != NULL && side < SIDES; side++)
        cancel_among(epoll, &socket->queues[side].operations, completion);
    cancel_among(epoll, &epoll->awaiting_time, completion);
}

/* Closing is enough to unregister it. */
static void forget(struct backend *backend, int fd)
{
    struct epoll *epoll = epoll_of(backend);
    struct socket *socket = find_socket(epoll, fd);
    if (socket == NULL)
        return;
    for (int side = 0; side < SIDES; side++) {
        fail_all(epoll, &socket->queues[side].operations, ECANCELED);
        list_remove(&socket->queues[side].in_due);
    }
    epoll->sockets[fd] = NULL;
    free(socket);
}

static void submit(struct backend *backend)
{
    struct epoll *epoll = epoll_of(backend);
    file_writer_submit(&epoll->writer);
    run_output(epoll);
}

static bool begin_turn(struct backend *backend, int64_t deadline_ms)
{
    struct epoll *epoll = epoll_of(backend);
    submit(backend);
    if (deadline_ms < INT64_MAX / NS_PER_MS)
        ring_by(epoll, deadline_ms * NS_PER_MS);
    LIST_EACH (link, &epoll->awaiting_time)
        ring_by(epoll, time_ns(pending_of(link)->operation.time));
    return epoll->finished.size > 0 || !list_is_empty(&epoll->due[INPUT]);
}

static void poll_events(struct backend *backend, bool may_sleep)
{
    struct epoll *epoll = epoll_of(backend);
    /* A process that was stopped wakes with EINTR. It looks again, or its timers would fire before
     * it had seen what came meanwhile. */
    for (int timeout_ms = may_sleep ? -1 : 0;
         (epoll->event_count = epoll_wait(epoll->fd, epoll->events, BATCH, timeout_ms)) < 0;
         timeout_ms = 0) {
        if (errno != EINTR)
            fatal(EXIT_UNEXPECTED, "epoll_wait failed: %s", strerror(errno));
    }
}

static void gather(struct backend *backend, bool all)
{
    struct epoll *epoll = epoll_of(backend);
    size_t most = all ? (size_t)epoll->loop->submission_entries * GATHERED_PER_SUBMISSION : 0;
    note_events(epoll);
    for (size_t taken = BATCH; epoll->event_count == BATCH && taken < most; taken += BATCH) {
        poll_events(backend, false);
        note_events(epoll);
    }
    run_output(epoll);
    run_input(epoll, GREATER(most, (size_t)BATCH));
}

static void run_completions(struct backend *backend)
{
    struct epoll *epoll = epoll_of(backend);
    /* Set aside, so that what a completion causes waits for the next turn. */
    struct buffer completing = epoll->finished;
    epoll->finished = epoll->completing;
    for (size_t at = 0; at < completing.size; at += sizeof(struct finished)) {
        const struct finished *finished = (const struct finished *)(completing.data + at);
        finished->completion->done(finished->completion, finished->result);
    }
    completing.size = 0;
    epoll->completing = completing;
}

static struct backend *create(struct loop *loop, struct error *error)
{
    struct epoll *epoll = must_zalloc_aligned(sizeof *epoll);
    epoll->backend.type = &epoll_backend;
    epoll->loop = loop;
    epoll->alarm_ns = INT64_MAX;
    list_init(&epoll->due[INPUT]);
    list_init(&epoll->due[OUTPUT]);
    list_init(&epoll->awaiting_time);
    file_writer_init(&epoll->writer, loop);

    epoll->fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll->fd < 0) {
        error_set(error, "cannot make an epoll instance: %s", strerror(errno));
        goto free_epoll;
    }
    epoll->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (epoll->alarm_fd < 0) {
        error_set(error, "cannot make a timerfd: %s", strerror(errno));
        goto close_epoll;
    }
    if (watch(epoll, epoll->alarm_fd, EPOLLIN) == 0 && watch(epoll, loop->wakeup_fd, EPOLLIN) == 0)
        return &epoll->backend;
    error_set(error, "cannot watch a descriptor with epoll: %s", strerror(errno));
    close(epoll->alarm_fd);
close_epoll:
    close(epoll->fd);
free_epoll:
    free(epoll);
    return NULL;
}

static void destroy(struct backend *backend)
{
    struct epoll *epoll = epoll_of(backend);
    file_writer_free(&epoll->writer);
    for (size_t fd = 0; fd < epoll->socket_slots; fd++)
        forget(backend, (int)fd);
    fail_all(epoll, &epoll->awaiting_time, ECANCELED);
    close(epoll->alarm_fd);
    close(epoll->fd);
    buffer_free(&epoll->finished);
    buffer_free(&epoll->completing);
    free(epoll->sockets);
    free(epoll);
}

const struct backend_type epoll_backend = {
    .create = create,
    .destroy = destroy,
    .ask = ask,
    .cancel = cancel,
    .forget = forget,
    .submit = submit,
    .begin_turn = begin_turn,
    .poll = poll_events,
    .gather = gather,
    .run_completions = run_completions,
};
