/* operations.h: the I/O that a loop performs for its thread. Each call only asks: the operation
 * starts in the next loop_turn or loop_submit, and its completion runs in a loop_turn.
 *
 * Thread: the loop's.
 * Memory: the completion, and whatever else is passed by address, must outlive the last result. */
#pragma once

#include "core/base/slice.h"
#include "io/os/loop.h"

#include <sys/socket.h>
#include <time.h>

struct io_result {
    int32_t value;   /* what the system call would return, or a negative errno */
    bool more;       /* a multishot receive is still armed */
    bool has_buffer; /* the bytes are in this buffer of the pool, to be returned */
    uint16_t buffer;
};

/* Embed one for each operation that can be in flight. */
struct completion {
    void (*done)(struct completion *completion, struct io_result result);
    int fd; /* the loop's own note, by which it finds the operation to cancel */
};

/* `fd` must be non-blocking. The new socket is close-on-exec. */
void loop_accept(struct loop *loop, struct completion *completion, int fd, struct sockaddr *peer,
                 socklen_t *peer_size);
void loop_connect(struct loop *loop, struct completion *completion, int fd,
                  const struct sockaddr *address, socklen_t address_size);
/* For callers that make the system call themselves. An error or a hang-up completes them too. */
void loop_await_readable(struct loop *loop, struct completion *completion, int fd);
void loop_await_writable(struct loop *loop, struct completion *completion, int fd);

/* Receive buffers that are taken only when bytes arrive, so that an idle socket holds none. */
struct buffer_pool;

enum {
    MOST_POOL_BUFFERS = 32768
};

struct pool_options {
    size_t buffer_count; /* a power of two */
    size_t buffer_bytes;
    bool prefault; /* takes all its memory at once, not as it is first used */
};

/* Before loop_attach. The pool lasts as long as the loop. NULL on failure. */
struct buffer_pool *loop_add_pool(struct loop *loop, struct pool_options options,
                                  struct error *error);
uint8_t *pool_buffer(const struct buffer_pool *pool, uint16_t buffer);
/* It can be taken again from the next turn on. */
void pool_return(struct buffer_pool *pool, uint16_t buffer);

void loop_receive(struct loop *loop, struct completion *completion, int fd, void *into,
                  size_t room_bytes);
/* These two end with -ENOBUFS, and leave the bytes unread, if the pool is empty. */
void loop_receive_pooled(struct loop *loop, struct completion *completion, int fd,
                         struct buffer_pool *pool);
/* Completes for each arrival, until a result without `more`. */
void loop_receive_multishot(struct loop *loop, struct completion *completion, int fd,
                            struct buffer_pool *pool);

/* Sends may be short, and raise no SIGPIPE. `flags` may hold MSG_MORE, and MSG_WAITALL to go on
 * until all is sent. With a NULL completion a success does not wake the loop. */
void loop_send(struct loop *loop, struct completion *completion, int fd, struct slice bytes,
               int flags);
void loop_send_message(struct loop *loop, struct completion *completion, int fd,
                       const struct msghdr *message);
/* To a file; it may be short. With `sync`, what it reports as written is durable. */
void loop_write(struct loop *loop, struct completion *completion, int fd, struct slice bytes,
                int64_t offset, bool sync);

/* Completes at this time of the monotonic clock, for when a timer's milliseconds are too coarse. */
void loop_await_time(struct loop *loop, struct completion *completion, const struct timespec *time);

/* The operation still completes: with -ECANCELED, or with its result if this comes too late. */
void loop_cancel(struct loop *loop, struct completion *completion);

/* The only way to close a socket that has had an operation, for as long as the loop exists: epoll
 * would take the next socket with that number for one that it already watches. If operations are
 * in flight, shut the socket down first. They still complete, perhaps with -ECANCELED. */
void loop_close(struct loop *loop, int fd);
