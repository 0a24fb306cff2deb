/* audience.h: the callers that have watch events to send, and when each gets its turn.
 *
 * A few go at once. A crowd gives way to requests, which would else be stuck behind thousands of
 * sends. If what it watches changes again meanwhile, it also waits for a pause in the writes, since
 * each of its callers would read only to be told again. The wait grows with the crowd, and is
 * bounded. A caller that is sent a reply gets its events with it, so no order changes.
 *
 * Thread: its desk's. */
#pragma once

#include "core/base/list.h"
#include "core/base/slice.h"

enum {
    AUDIENCE_PER_TURN = 16,
    AUDIENCE_PAUSE_US = 10000,
    AUDIENCE_PATIENCE_PER_CALLER_US = 100,
    AUDIENCE_MOST_PATIENCE_US = 200000,
    /* A caller with this much gains nothing by waiting for more. */
    AUDIENCE_MOST_HELD_BYTES = 4096,
    AUDIENCE_SUBJECTS = 64,
};

struct audience {
    struct list callers;
    size_t size;
    size_t largest_size; /* since it was last empty */
    int64_t since_us;
    int64_t written_us;
    bool is_outdated;
    /* Hashes of the paths that it is to hear of. Each may push out an earlier one. */
    uint64_t subjects[AUDIENCE_SUBJECTS];
};

void audience_init(struct audience *audience);
/* These two do nothing if the caller is in, or out, already. */
void audience_join(struct audience *audience, struct list *caller, int64_t now_us);
void audience_leave(struct audience *audience, struct list *caller);

/* For each event that a transaction raises, after its watchers have joined. */
void audience_note_event(struct audience *audience, struct slice path, bool had_watchers);

/* When the next callers may go, unless more is written: INT64_MAX if there are none. */
int64_t audience_due_us(const struct audience *audience);
/* How many go in this turn, in which `requesters` other callers need serving. */
size_t audience_share(const struct audience *audience, int64_t now_us, size_t requesters);
