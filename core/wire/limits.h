/* limits.h: bounds on new requests. None applies to stored data or to what a leader sends. */
#pragma once

enum {
    LIMIT_ACL_ENTRIES = 4096,
    LIMIT_ACCESS_COST_BYTES = 64 << 20, /* of all the operations in a multi or a multiRead */
    /* Each of these is for one connection. */
    LIMIT_WATCH_BYTES = 256 << 20,
    LIMIT_OUTPUT_BYTES = 64 << 20,
    PAUSE_AT_QUEUED_REQUESTS = 1024,
    PAUSE_AT_QUEUED_BYTES = 2 << 20,
    PAUSE_AT_OUTPUT_BYTES = 1 << 20,
};
