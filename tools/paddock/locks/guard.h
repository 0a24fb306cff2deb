/* guard.h: runs a program under a process of its own, which stops it and all its descendants when
 * a lease runs out. The guard only waits, so it acts on time even if we hang, stop or die.
 *
 * Times are on guard_now_ms. */
#pragma once

#include "core/base/error.h"
#include "io/os/clock.h"

#include <sys/types.h>

struct lease {
    int64_t terminate_ms; /* SIGTERM */
    int64_t kill_ms;      /* SIGKILL */
};

struct guard {
    pid_t pid;
    int fd;
};

struct guard_report {
    int wait_status;
    int start_errno; /* not 0 if the program could not be run */
    bool stopped;    /* by the guard */
};

/* Unlike clock_now_ms it counts while the machine sleeps, as the servers' clocks do. */
static inline int64_t guard_now_ms(void)
{
    return clock_read_us(CLOCK_BOOTTIME) / 1000;
}

/* SIGCHLD tells when the guard has finished. Returns 0 or -1. */
int guard_start(struct guard *guard, char **program, struct lease lease, struct error *error);
/* Once the first SIGTERM has gone, a lease can only be shortened. */
void guard_set_lease(struct guard *guard, struct lease lease);
/* Passes a signal to the program alone. */
void guard_signal(struct guard *guard, int signal);
/* True, once, when the program has ended. */
bool guard_finish(struct guard *guard, bool wait, struct guard_report *report);
