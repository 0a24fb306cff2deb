/* clock.h: the two clocks. Only transactions' times and logs use the wall clock. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t clock_read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline int64_t clock_now_us(void)
{
    return clock_read_us(CLOCK_MONOTONIC);
}

static inline int64_t clock_now_ms(void)
{
    return clock_now_us() / 1000;
}

static inline int64_t clock_wall_ms(void)
{
    return clock_read_us(CLOCK_REALTIME) / 1000;
}

/* Of the monotonic clock, for a timed wait. */
static inline struct timespec clock_time_after_ms(int64_t delay_ms)
{
    int64_t at_ms = clock_now_us() / 1000 + delay_ms;
    struct timespec time = {at_ms / 1000, at_ms % 1000 * 1000000};
    return time;
}
