/* traffic.h: one connection's recent rates. Its counts are marked down at the start of each period,
 * by the first completion in it, so a request costs no clock call and a listing need not wait.
 *
 * Thread: the connection's reactor. */
#pragma once

#include "core/base/check.h"

enum {
    TRAFFIC_PERIOD_US = 2000000,
    SHORTEST_TRAFFIC_SPAN_US = 1000000, /* or a handshake would look like a flood */
};

struct traffic_mark {
    int64_t at_us;
    int64_t requests;
    int64_t received_bytes;
    int64_t sent_bytes;
};

struct traffic_meter {
    int64_t received_bytes;
    int64_t sent_bytes;
    struct traffic_mark period; /* the start of this one, and of the one before */
    struct traffic_mark last_period;
};

/* Over the last one to two periods. */
struct traffic_rates {
    double requests_per_s;
    double received_bytes_per_s;
    double sent_bytes_per_s;
};

static inline struct traffic_meter traffic_meter_start(int64_t now_us)
{
    struct traffic_mark start = {now_us, 0, 0, 0};
    struct traffic_meter meter = {0, 0, start, start};
    return meter;
}

/* Call it before counting anything. `requests` is the connection's count so far. */
static inline void traffic_meter_advance(struct traffic_meter *meter, int64_t now_us,
                                         int64_t requests)
{
    int64_t age_us = now_us - meter->period.at_us;
    if (LIKELY(age_us < TRAFFIC_PERIOD_US))
        return;
    struct traffic_mark mark = {now_us - age_us % TRAFFIC_PERIOD_US, requests,
                                meter->received_bytes, meter->sent_bytes};
    meter->last_period = age_us < 2 * (int64_t)TRAFFIC_PERIOD_US ? meter->period : mark;
    meter->last_period.at_us = mark.at_us - TRAFFIC_PERIOD_US;
    meter->period = mark;
}

static inline struct traffic_rates traffic_meter_rates(struct traffic_meter *meter, int64_t now_us,
                                                       int64_t requests)
{
    traffic_meter_advance(meter, now_us, requests);
    const struct traffic_mark *since = &meter->last_period;
    double span_s = (double)GREATER(now_us - since->at_us, (int64_t)SHORTEST_TRAFFIC_SPAN_US) / 1e6;
    struct traffic_rates rates = {(double)(requests - since->requests) / span_s,
                                  (double)(meter->received_bytes - since->received_bytes) / span_s,
                                  (double)(meter->sent_bytes - since->sent_bytes) / span_s};
    return rates;
}
