/* event_pacer.h: the connections that have watch events to send, and when each gets its turn.
 *
 * A few go at once. Many give way to requests, which would otherwise be stuck behind thousands of
 * sends. If what they watch changes again meanwhile, they also wait for a pause in the writes,
 * since each would read only to be told again. The wait grows with their number, and is bounded. A
 * connection that is sent a reply gets its events with it, so no order changes.
 *
 * Thread: its shard's. */
#pragma once

#include "core/base/list.h"
#include "core/base/slice.h"

enum {
    PACER_PER_TURN = 16,
    PACER_PAUSE_US = 10000,
    PACER_DELAY_PER_CONN_US = 100,
    PACER_MOST_DELAY_US = 200000,
    /* A connection with this much gains nothing by waiting for more. */
    PACER_MOST_HELD_BYTES = 4096,
    PACER_PATH_HASHES = 64,
};

struct event_pacer {
    struct list clients;
    size_t size;
    size_t largest_size; /* since it was last empty */
    int64_t since_us;
    int64_t written_us;
    bool is_outdated;
    /* Hashes of the paths that have an event waiting. Each may push out an earlier one. */
    uint64_t path_hashes[PACER_PATH_HASHES];
};

void event_pacer_init(struct event_pacer *pacer);
/* These two do nothing if the connection is in, or out, already. */
void event_pacer_join(struct event_pacer *pacer, struct list *client, int64_t now_us);
void event_pacer_leave(struct event_pacer *pacer, struct list *client);

/* For each event that a transaction raises, after its watchers have joined. */
void event_pacer_note_event(struct event_pacer *pacer, struct slice path, bool had_watchers);

/* When the next connections may go, unless more is written: INT64_MAX if there are none. */
int64_t event_pacer_due_us(const struct event_pacer *pacer);
/* How many go in this turn, in which `requesters` other connections need serving. */
size_t event_pacer_share(const struct event_pacer *pacer, int64_t now_us, size_t requesters);
