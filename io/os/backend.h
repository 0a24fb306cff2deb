/* backend.h: what loop.c needs of the kernel's interface. The file that implements this also
 * implements operations.h. Private to this folder.
 *
 * Thread: as in loop.h. */
#pragma once

#include "io/os/loop.h"

struct backend;

struct loop {
    struct backend *backend;
    int64_t now_us;
    struct list timers;
    bool gathers_all;

    /* Other threads write these. */
    CACHE_ALIGNED int asleep;
    struct task *posted;
    int wakeup_fd; /* an eventfd, which is written and never read */
};

/* Each write to `wakeup_fd` must end a backend_poll. NULL on failure. */
struct backend *backend_create(unsigned submission_entries, int wakeup_fd, struct error *error);
void backend_attach(struct backend *backend);
void backend_destroy(struct backend *backend);

/* Starts the operations that were asked for. */
void backend_submit(struct backend *backend);
/* The next poll must end by this time of the monotonic clock. INT64_MAX for no limit. */
void backend_begin_turn(struct backend *backend, int64_t deadline_ms);
/* Submits and gathers results. With `may_sleep` it waits for one, a wake-up or the deadline. */
void backend_poll(struct backend *backend, bool may_sleep);
/* Gathers the results that the poll left with the kernel. */
void backend_gather(struct backend *backend);
void backend_run_completions(struct backend *backend);
