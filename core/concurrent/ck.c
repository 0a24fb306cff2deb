#include "core/concurrent/ck.h"

#include "core/base/list.h"

#include <ck_epoch.h>
#include <ck_ring.h>

/* This file is built without ThreadSanitizer's instrumentation and states its orderings itself. */
#ifdef PADDOCK_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#define HAPPENS_BEFORE(address) __tsan_release((void *)(address))
#define HAPPENS_AFTER(address) __tsan_acquire((void *)(address))
#else
#define HAPPENS_BEFORE(address) ((void)0)
#define HAPPENS_AFTER(address) ((void)0)
#endif

enum {
    RETIRED_PER_BATCH = 500,
    BATCHES_PER_POLL = 16
};

/* Retiring by the batch spares every object an epoch entry of its own. */
struct retired_batch {
    ck_epoch_entry_t entry;
    struct rcu *rcu;
    struct list link;
    size_t count;
    void *memory[RETIRED_PER_BATCH];
};

struct rcu {
    ck_epoch_t epoch;
    ck_epoch_record_t writer;
    struct retired_batch *filling;
    size_t waiting_batches;
    struct list reclaimable;
};

struct rcu_reader {
    ck_epoch_record_t record;
};

struct rcu *rcu_create(void)
{
    struct rcu *rcu = must_zalloc_aligned(sizeof *rcu);
    ck_epoch_init(&rcu->epoch);
    ck_epoch_register(&rcu->epoch, &rcu->writer, NULL);
    list_init(&rcu->reclaimable);
    return rcu;
}

static void on_grace_period_end(ck_epoch_entry_t *entry)
{
    struct retired_batch *batch = CONTAINER_OF(entry, struct retired_batch, entry);
    batch->rcu->waiting_batches--;
    list_append(&batch->rcu->reclaimable, &batch->link);
}

static void close_batch(struct rcu *rcu)
{
    if (rcu->filling == NULL)
        return;
    rcu->waiting_batches++;
    ck_epoch_call(&rcu->writer, &rcu->filling->entry, on_grace_period_end);
    rcu->filling = NULL;
}

void rcu_retire(struct rcu *rcu, void *memory)
{
    struct retired_batch *batch = rcu->filling;
    if (batch == NULL) {
        batch = rcu->filling = must_alloc(sizeof *batch);
        batch->rcu = rcu;
        batch->count = 0;
    }
    batch->memory[batch->count++] = memory;
    if (batch->count == RETIRED_PER_BATCH)
        close_batch(rcu);
}

enum rcu_state rcu_poll(struct rcu *rcu)
{
    close_batch(rcu);
    if (rcu->waiting_batches > 0)
        ck_epoch_poll(&rcu->writer);
    for (int i = 0; i < BATCHES_PER_POLL && !list_is_empty(&rcu->reclaimable); i++) {
        HAPPENS_AFTER(rcu);
        struct retired_batch *batch =
            CONTAINER_OF(list_take_first(&rcu->reclaimable), struct retired_batch, link);
        for (size_t item = 0; item < batch->count; item++)
            free(batch->memory[item]);
        free(batch);
    }
    if (!list_is_empty(&rcu->reclaimable))
        return RCU_RECLAIMABLE;
    return rcu->waiting_batches > 0 ? RCU_WAITING : RCU_EMPTY;
}

void rcu_destroy(struct rcu *rcu)
{
    enum rcu_state state;
    while ((state = rcu_poll(rcu)) != RCU_EMPTY)
        ASSERT(state == RCU_RECLAIMABLE);
    HAPPENS_AFTER(rcu);
    for (ck_stack_entry_t *entry = rcu->epoch.records.head, *next; entry != NULL; entry = next) {
        next = entry->next;
        ck_epoch_record_t *record = CONTAINER_OF(entry, ck_epoch_record_t, record_next);
        if (record != &rcu->writer)
            free(record);
    }
    free(rcu);
}

struct rcu_reader *rcu_reader_open(struct rcu *rcu)
{
    ck_epoch_record_t *record = ck_epoch_recycle(&rcu->epoch, rcu);
    if (record == NULL) {
        record = must_zalloc_aligned(sizeof(struct rcu_reader));
        ck_epoch_register(&rcu->epoch, record, rcu);
    }
    return CONTAINER_OF(record, struct rcu_reader, record);
}

void rcu_reader_close(struct rcu_reader *reader)
{
    HAPPENS_BEFORE(reader->record.ct);
    ck_epoch_unregister(&reader->record);
}

void rcu_read_lock(struct rcu_reader *reader)
{
    ck_epoch_begin(&reader->record, NULL);
}

void rcu_read_unlock(struct rcu_reader *reader)
{
    HAPPENS_BEFORE(reader->record.ct);
    ck_epoch_end(&reader->record, NULL);
}

struct spsc_ring {
    ck_ring_t ring;
    CACHE_ALIGNED ck_ring_buffer_t slots[];
};

struct spsc_ring *spsc_ring_create(unsigned slots)
{
    /* A slot is written before it is read, so only the ring needs a value. */
    struct spsc_ring *queue = must_alloc_aligned(sizeof *queue + slots * sizeof(ck_ring_buffer_t));
    memset(queue, 0, sizeof *queue);
    ck_ring_init(&queue->ring, slots);
    return queue;
}

void spsc_ring_destroy(struct spsc_ring *queue)
{
    free(queue);
}

bool spsc_ring_put(struct spsc_ring *queue, void *item)
{
    HAPPENS_BEFORE(item);
    return ck_ring_enqueue_spsc(&queue->ring, queue->slots, item);
}

void *spsc_ring_take(struct spsc_ring *queue)
{
    void *item = NULL;
    if (!ck_ring_dequeue_spsc(&queue->ring, queue->slots, &item))
        return NULL;
    HAPPENS_AFTER(item);
    return item;
}

const void *spsc_ring_peek(struct spsc_ring *queue, unsigned skipped)
{
    if (ck_ring_size(&queue->ring) <= skipped)
        return NULL;
    ck_pr_fence_load();
    return queue->slots[(queue->ring.c_head + skipped) & queue->ring.mask].value;
}

bool spsc_ring_is_empty(struct spsc_ring *queue)
{
    return ck_ring_size(&queue->ring) == 0;
}
