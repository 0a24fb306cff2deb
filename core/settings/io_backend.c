#include "core/settings/io_backend.h"

#include <stddef.h>

const char *const io_backend_names[] = {"auto", "io_uring", "epoll", NULL};
