/* backend.h: what the loop needs of the kernel's interface, which uring.c and epoll.c each
 * provide. Private to this folder.
 *
 * Thread: as in loop.h. */
#pragma once

#include "io/os/operations.h"

enum operation_kind {
    OPERATION_ACCEPT,
    OPERATION_CONNECT,
    OPERATION_AWAIT_READABLE,
    OPERATION_AWAIT_WRITABLE,
    OPERATION_RECEIVE,
    OPERATION_RECEIVE_POOLED,
    OPERATION_RECEIVE_MULTISHOT,
    OPERATION_SEND,
    OPERATION_SEND_MESSAGE,
    OPERATION_WRITE,
    OPERATION_AWAIT_TIME,
};

/* The arguments of one call of operations.h. */
struct operation {
    enum operation_kind kind;
    int fd;
    struct completion *completion;
    union {
        struct {
            struct sockaddr *peer;
            socklen_t *peer_size;
        } accept;
        struct {
            const struct sockaddr *address;
            socklen_t address_size;
        } connect;
        struct {
            void *into;
            size_t room_bytes;
        } receive;
        struct buffer_pool *pool;
        struct {
            struct slice bytes;
            int flags;
        } send;
        const struct msghdr *message;
        struct {
            struct slice bytes;
            int64_t offset;
            bool sync;
        } write;
        const struct timespec *time;
    };
};

struct buffer_pool {
    struct buffer_pool *next;
    uint16_t index; /* among the pools of its loop */
    uint8_t *buffers;
    size_t buffer_count;
    size_t buffer_bytes;
    /* A stack of the buffers that nobody holds. The back end takes from it only within a turn,
     * before the completions run. */
    size_t spare_count;
    uint16_t spare[];
};

/* The first member of a back end's own state. */
struct backend {
    const struct backend_type *type;
};

struct loop {
    struct backend *backend;
    int64_t now_us;
    struct list timers;
    bool gathers_all;
    unsigned submission_entries;
    struct buffer_pool *pools; /* newest first */
    struct list in_unattached;
    struct timer cache_timer;
    uint64_t turns_since_flush;

    /* Other threads write these. */
    CACHE_ALIGNED int asleep;
    struct task *posted;
    int wakeup_fd; /* an eventfd, which is written and never read */
};

struct backend_type {
    /* Each write to the loop's `wakeup_fd` must end a poll. NULL on failure. */
    struct backend *(*create)(struct loop *loop, struct error *error);
    /* Returns 0 or -1. This, `attach` and `forget` may be NULL. */
    int (*add_pool)(struct backend *backend, struct buffer_pool *pool, struct error *error);
    void (*attach)(struct backend *backend);
    void (*destroy)(struct backend *backend);

    void (*ask)(struct backend *backend, const struct operation *operation);
    void (*cancel)(struct backend *backend, struct completion *completion);
    /* The socket is about to be closed. */
    void (*forget)(struct backend *backend, int fd);
    /* Starts the operations that were asked for. */
    void (*submit)(struct backend *backend);

    /* The four steps of a turn. The poll must end by `deadline_ms` of the monotonic clock, which is
     * INT64_MAX for no limit. Returns whether there is work for which the poll may not sleep. */
    bool (*begin_turn)(struct backend *backend, int64_t deadline_ms);
    /* With `may_sleep` it waits for a result, a wake-up or the deadline. */
    void (*poll)(struct backend *backend, bool may_sleep);
    /* Finishes the turn's receives. The clock is read only after this, so that no request is newer
     * than the time by which its lease is judged. `all` is as in loop_gather_all. */
    void (*gather)(struct backend *backend, bool all);
    void (*run_completions)(struct backend *backend);
};

extern const struct backend_type epoll_backend;
extern const struct backend_type uring_backend;

/* uring.c. Tries all that the back end asks of the kernel. Returns 0, or -1 with what is missing
 * and how to get it. */
int uring_try(struct error *error);

/* backend_choice.c. Until it is attached, a loop may be given another back end. The first two
 * return 0 or -1; the pool belongs to the loop either way. */
int backend_open(struct loop *loop, struct error *error);
int backend_add_pool(struct loop *loop, struct buffer_pool *pool, struct error *error);
void backend_attach(struct loop *loop);
void backend_close(struct loop *loop);

/* operations.c */
void pools_free(struct buffer_pool *pools);
