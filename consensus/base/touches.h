/* touches.h: the sessions that our clients have shown to be alive, until a leader has them. They
 * outlast a leader, since the next may inherit its deadlines. Start with it zeroed. */
#pragma once

#include "core/base/fifo.h"
#include "core/session/submission.h"
#include "core/session/tracker.h"
#include "core/wire/reader.h"

struct touches {
    struct session_tracker *unsent; /* serves as a set; or NULL */
    struct fifo sent;               /* in wire form, oldest first */
    struct fifo batches;            /* that make up `sent` */
    int64_t last_batch;
};

void touches_free(struct touches *t);
void touches_add(struct touches *t, struct session_touch touch);
/* Makes the unsent ones the next batch, and returns them in wire form until the next call. */
struct slice touches_send(struct touches *t);
/* The leader has every batch up to this one. */
void touches_confirm(struct touches *t, int64_t batch);
/* What was sent and not confirmed may have been lost. */
void touches_rewind(struct touches *t);

struct session_touch touch_read(struct reader *r);
