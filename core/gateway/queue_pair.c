#include "core/gateway/internal.h"

void queue_pair_submit(struct queue_pair *queue_pair, struct request *request)
{
    ASSERT(spsc_ring_put(queue_pair->requests, request));
    queue_pair->gave_work = true;
}

void queue_pair_send_touches(struct queue_pair *queue_pair, struct shard *shard)
{
    if (shard->touches.size == 0 || !spsc_ring_is_empty(queue_pair->touches))
        return;
    struct buffer *batch = must_alloc(sizeof *batch);
    *batch = shard_take_touches(shard);
    ASSERT(spsc_ring_put(queue_pair->touches, batch));
    queue_pair->gave_work = true;
}

/* In groups, so that the requests come back from the other core's cache together. */
static void fetch_group(struct queue_pair *queue_pair, struct shard *shard)
{
    struct stream_cursor *cursor = &queue_pair->cursor;
    bool steps_over = !shard_needs_every_change(shard);
    if (steps_over && stream_is_at_foreign_run(cursor, shard->index))
        shard->entries_taken += stream_step_over(cursor);
    queue_pair->group_taken = queue_pair->group_count = 0;
    do {
        const struct stream_entry *entry = stream_take(cursor);
        queue_pair->group[queue_pair->group_count++] = entry;
        if (entry->own != NULL && entry->shard == shard->index)
            prefetch_to_write(entry->own, sizeof(struct request));
    } while (queue_pair->group_count < REQUESTS_PER_GROUP &&
             cursor->taken < shard->entries_published &&
             !(steps_over && stream_is_at_foreign_run(cursor, shard->index)));
}

void queue_pair_catch_up(struct queue_pair *queue_pair, struct shard *shard)
{
    const struct gateway *gateway = queue_pair->gateway;
    shard_set_lease(shard, LOAD_ACQUIRE(gateway->lease_ms));
    shard->entries_published = stream_published(&gateway->stream);
    for (bool goes_on = true; goes_on && shard_is_behind(shard);) {
        if (queue_pair->group_taken == queue_pair->group_count)
            fetch_group(queue_pair, shard);
        uint64_t taken_before = shard->entries_taken;
        goes_on = shard_take_entry(shard, queue_pair->group[queue_pair->group_taken]);
        queue_pair->group_taken += shard->entries_taken - taken_before;
    }
    shard->service_will_change =
        shard_is_behind(shard) &&
        shard->entries_taken < LOAD_ACQUIRE(gateway->entries_at_last_serve);
    shard_end_entries(shard);
    shard_review(shard);
}

void queue_pair_end_turn(struct queue_pair *queue_pair, const struct shard *shard)
{
    uint64_t view = shard_oldest_view(shard);
    if (queue_pair->seen != shard->entries_taken || queue_pair->view != view) {
        STORE_RELEASE(queue_pair->view, view);
        STORE_RELEASE(queue_pair->seen, shard->entries_taken);
    }
    bool has_watches = shard->watches.watches.count > 0;
    if (queue_pair->has_watches != has_watches)
        __atomic_store_n(&queue_pair->has_watches, has_watches, __ATOMIC_SEQ_CST);
    if (queue_pair->gave_work)
        queue_pair->gateway->host.wake(queue_pair->gateway->host.consensus_thread);
    queue_pair->gave_work = false;
}

bool queue_pair_has_entries(const struct queue_pair *queue_pair)
{
    return queue_pair->seen < stream_published(&queue_pair->gateway->stream);
}
