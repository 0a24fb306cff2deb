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

void queue_pair_catch_up(struct queue_pair *queue_pair, struct shard *shard)
{
    shard_set_lease(shard, LOAD_ACQUIRE(queue_pair->gateway->lease_ms));
    for (uint64_t end = stream_published(&queue_pair->gateway->stream);
         queue_pair->cursor.taken < end;) {
        /* In groups, so that the requests come back from the other core's cache together. */
        const struct stream_entry *entries[REQUESTS_PER_VISIT];
        size_t count = LESSER(end - queue_pair->cursor.taken, (uint64_t)REQUESTS_PER_VISIT);
        for (size_t i = 0; i < count; i++) {
            entries[i] = stream_take(&queue_pair->cursor);
            if (entries[i]->own != NULL && entries[i]->shard == shard->index)
                prefetch_to_write(entries[i]->own, sizeof(struct request));
        }
        for (size_t i = 0; i < count; i++)
            shard_take_entry(shard, entries[i]);
    }
    shard_review(shard);
}

void queue_pair_end_turn(struct queue_pair *queue_pair, const struct shard *shard)
{
    if (queue_pair->seen != queue_pair->cursor.taken) {
        STORE_RELEASE(queue_pair->view, shard->view);
        STORE_RELEASE(queue_pair->seen, queue_pair->cursor.taken);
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
    return queue_pair->cursor.taken < stream_published(&queue_pair->gateway->stream);
}
