#include "core/gateway/internal.h"

void lane_submit(struct lane *lane, struct request *request)
{
    ASSERT(channel_put(lane->requests, request));
    lane->gave_work = true;
}

void lane_send_touches(struct lane *lane, struct desk *desk)
{
    if (desk->touches.size == 0 || !channel_is_empty(lane->touches))
        return;
    struct buffer *batch = must_alloc(sizeof *batch);
    *batch = desk_take_touches(desk);
    ASSERT(channel_put(lane->touches, batch));
    lane->gave_work = true;
}

void lane_catch_up(struct lane *lane, struct desk *desk)
{
    for (uint64_t end = stream_published(&lane->gateway->stream); lane->cursor.taken < end;) {
        /* In groups, so that the requests come back from the other core's cache together. */
        const struct report *reports[REQUESTS_PER_VISIT];
        size_t count = LESSER(end - lane->cursor.taken, (uint64_t)REQUESTS_PER_VISIT);
        for (size_t i = 0; i < count; i++) {
            reports[i] = stream_take(&lane->cursor);
            if (reports[i]->own != NULL && reports[i]->desk == desk->index)
                prefetch_to_write(reports[i]->own, sizeof(struct request));
        }
        for (size_t i = 0; i < count; i++)
            desk_report(desk, reports[i]);
    }
}

void lane_end_turn(struct lane *lane, const struct desk *desk)
{
    if (lane->seen != lane->cursor.taken) {
        STORE_RELEASE(lane->view, desk->view);
        STORE_RELEASE(lane->seen, lane->cursor.taken);
    }
    bool has_watches = desk->watches.watches.count > 0;
    if (lane->has_watches != has_watches)
        __atomic_store_n(&lane->has_watches, has_watches, __ATOMIC_SEQ_CST);
    if (lane->gave_work)
        lane->gateway->host.wake(lane->gateway->host.consensus_thread);
    lane->gave_work = false;
}

bool lane_has_reports(const struct lane *lane)
{
    return lane->cursor.taken < stream_published(&lane->gateway->stream);
}
