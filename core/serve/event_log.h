/* event_log.h: encodes events one after another in shared chunks, so that a watcher that gets a run
 * of them holds one reference for the run.
 *
 * Thread: its shard's. A zeroed log or position is ready. */
#pragma once

#include "core/wire/output.h"

struct event_log {
    struct shared_bytes *chunk;
    struct buffer encoded; /* the caller writes the next event here */
    size_t last_bytes;
};

/* How far one watcher has followed a log. */
struct event_run {
    const uint8_t *end; /* only compared */
    size_t bytes;
};

/* Moves `encoded` to the end of the log. */
void event_log_append(struct event_log *log, struct budget_account *account);
/* Adds the log's last event to the output. */
void event_log_share(const struct event_log *log, struct event_run *run, struct output *out);
void event_log_free(struct event_log *log);
