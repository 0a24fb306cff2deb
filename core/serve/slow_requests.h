/* slow_requests.h: the last requests of one shard that took long. Only a request that waits in its
 * connection's queue can: any other is answered in the turn that takes it.
 *
 * Thread: its shard's. */
#pragma once

#include "core/base/slice.h"

struct request;

enum {
    SLOW_REQUEST_US = 100000,
    MOST_SLOW_REQUESTS = 32,
    SLOW_PATH_BYTES = 512,
};

struct slow_request {
    int64_t session;
    int64_t answered_us;
    int64_t latency_us;
    int32_t opcode;
    uint32_t path_bytes;        /* 0 if it names no single path */
    char path[SLOW_PATH_BYTES]; /* its start, if it is longer */
};

struct slow_requests {
    uint64_t count; /* since the start */
    struct slow_request ring[MOST_SLOW_REQUESTS];
};

void slow_requests_add(struct slow_requests *slow, const struct request *request, int64_t now_us);
