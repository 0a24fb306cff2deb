/* heartbeat.h: what a Paddock leader and its learners exchange on the election port, where nothing
 * waits behind transactions. It is framed like a notification.
 *
 * Memory: slices point into the bytes being read. */
#pragma once

#include "consensus/wire/packet.h"

#define NO_ECHO INT64_MIN

struct heartbeat {
    int64_t epoch;
    uint64_t token;  /* the leader's number for the quorum link that this is about */
    int64_t sent_ms; /* on the sender's clock */
    int64_t echo_ms; /* the last `sent_ms` that the sender has had, or NO_ECHO */
    /* A learner numbers its batches of touches, and the leader names the last that it has. */
    int64_t batch;
    int64_t committed_zxid; /* from the leader */
    struct slice touches;   /* from a learner: each an i64 session and an i32 timeout */
};

enum {
    TOUCH_BYTES = 12,
    NO_BATCH = -1, /* the learner is not sending its touches yet */
};

/* Whether the next frame, if its start has come, is a heartbeat. */
bool heartbeat_is_next(struct slice bytes);
/* Takes it off the front of `*bytes`. */
enum parse_result heartbeat_parse(struct slice *bytes, struct heartbeat *out);
/* Many touches take several frames, of which only the last has the echo and the batch. */
void heartbeat_put(struct buffer *out, const struct heartbeat *h);
