/* nonblocking.h: a socket's operation as system calls that never wait, for the epoll back end.
 * Private to this folder.
 *
 * Thread: the loop's. */
#pragma once

#include "io/os/backend.h"

/* Start with it zeroed but for the operation. */
struct pending_operation {
    struct operation operation;
    struct list link;
    bool is_connecting;
    bool drained; /* its last try was a receive that left room unused */
    int32_t sent_bytes;
};

/* The result's value is -EAGAIN if the operation must be tried again once the socket is ready. */
struct io_result nonblocking_try(struct pending_operation *pending);
/* The result of an operation that ends with this errno. A send counts what it has sent. */
struct io_result nonblocking_failure(const struct pending_operation *pending, int code);
