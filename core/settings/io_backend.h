/* io_backend.h: the values of paddock.io, which says what the event loops run on. */
#pragma once

enum io_backend {
    IO_BACKEND_AUTO, /* io_uring where it works, else epoll */
    IO_BACKEND_URING,
    IO_BACKEND_EPOLL
};

/* By value; ends with NULL. */
extern const char *const io_backend_names[];
