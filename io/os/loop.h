/* loop.h: one thread's event loop, with timers and tasks that other threads post. Its I/O is in
 * operations.h.
 *
 * Thread: any may create it; then only the one that calls loop_attach, except for loop_wake,
 * loop_post and loop_call. */
#pragma once

#include "core/base/error.h"
#include "core/base/list.h"

struct loop;

struct task {
    void (*run)(struct task *task);
    struct task *next;
};

/* Start with it zeroed but for `fire`. Meant for a few dozen a loop: arming is linear. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t deadline_ms;
    struct list link;
};

/* On the back end that backend_choice.h gives. NULL on failure. */
struct loop *loop_create(unsigned submission_entries, struct error *error);
void loop_attach(struct loop *loop);
/* Once the thread has ended. Cancels what is in flight, without completions. */
void loop_destroy(struct loop *loop);

/* Submits now, for work that should start before the turn ends. */
void loop_submit(struct loop *loop);

/* Submits, sleeps until something happens, then runs completions, posted tasks and due timers. It
 * does not sleep if `has_work` says so. `has_work` is called after the loop has announced its
 * sleep, so work that another thread publishes before its loop_wake is never missed. */
void loop_turn(struct loop *loop, bool (*has_work)(void *context), void *context);
/* The next turn takes the completions that are due by the thousand, not just the first few. For a
 * thread whose turns are long, where the others would wait for many turns. */
void loop_gather_all(struct loop *loop);
/* Monotonic, as of this turn's waking. */
int64_t loop_now_us(const struct loop *loop);
int64_t loop_now_ms(const struct loop *loop);

/* Arms the timer, or moves it. */
void loop_set_timer(struct loop *loop, struct timer *timer, int64_t deadline_ms);
void timer_cancel(struct timer *timer);
bool timer_is_armed(const struct timer *timer);

/* For a timer whose work the next turn finds by itself. */
static inline void timer_only_wakes(struct timer *timer)
{
    (void)timer;
}

/* Costs a system call only if the loop sleeps. */
void loop_wake(struct loop *loop);
/* Runs the task on the loop's thread. One thread's tasks run in order. */
void loop_post(struct loop *loop, struct task *task);
/* Runs `function` on the loop's thread and waits for it. Not for a thread that has a loop. */
void loop_call(struct loop *loop, void (*function)(void *context), void *context);
