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
    struct grace *grace;
    struct list link;
    size_t count;
    void *memory[RETIRED_PER_BATCH];
};

struct grace {
    ck_epoch_t epoch;
    ck_epoch_record_t writer;
    struct retired_batch *filling;
    size_t waiting_batches;
    struct list ripe;
};

struct grace_reader {
    ck_epoch_record_t record;
};

struct grace *grace_create(void)
{
    struct grace *grace = must_zalloc_aligned(sizeof *grace);
    ck_epoch_init(&grace->epoch);
    ck_epoch_register(&grace->epoch, &grace->writer, NULL);
    list_init(&grace->ripe);
    return grace;
}

static void ripen(ck_epoch_entry_t *entry)
{
    struct retired_batch *batch = CONTAINER_OF(entry, struct retired_batch, entry);
    batch->grace->waiting_batches--;
    list_append(&batch->grace->ripe, &batch->link);
}

static void close_batch(struct grace *grace)
{
    if (grace->filling == NULL)
        return;
    grace->waiting_batches++;
    ck_epoch_call(&grace->writer, &grace->filling->entry, ripen);
    grace->filling = NULL;
}

void grace_retire(struct grace *grace, void *memory)
{
    struct retired_batch *batch = grace->filling;
    if (batch == NULL) {
        batch = grace->filling = must_alloc(sizeof *batch);
        batch->grace = grace;
        batch->count = 0;
    }
    batch->memory[batch->count++] = memory;
    if (batch->count == RETIRED_PER_BATCH)
        close_batch(grace);
}

enum grace_state grace_poll(struct grace *grace)
{
    close_batch(grace);
    if (grace->waiting_batches > 0)
        ck_epoch_poll(&grace->writer);
    for (int i = 0; i < BATCHES_PER_POLL && !list_is_empty(&grace->ripe); i++) {
        HAPPENS_AFTER(grace);
        struct retired_batch *batch =
            CONTAINER_OF(list_take_first(&grace->ripe), struct retired_batch, link);
        for (size_t item = 0; item < batch->count; item++)
            free(batch->memory[item]);
        free(batch);
    }
    if (!list_is_empty(&grace->ripe))
        return GRACE_RIPE;
    return grace->waiting_batches > 0 ? GRACE_WAITING : GRACE_EMPTY;
}

void grace_destroy(struct grace *grace)
{
    enum grace_state state;
    while ((state = grace_poll(grace)) != GRACE_EMPTY)
        ASSERT(state == GRACE_RIPE);
    HAPPENS_AFTER(grace);
    for (ck_stack_entry_t *entry = grace->epoch.records.head, *next; entry != NULL; entry = next) {
        next = entry->next;
        ck_epoch_record_t *record = CONTAINER_OF(entry, ck_epoch_record_t, record_next);
        if (record != &grace->writer)
            free(record);
    }
    free(grace);
}

struct grace_reader *grace_reader_open(struct grace *grace)
{
    ck_epoch_record_t *record = ck_epoch_recycle(&grace->epoch, grace);
    if (record == NULL) {
        record = must_zalloc_aligned(sizeof(struct grace_reader));
        ck_epoch_register(&grace->epoch, record, grace);
    }
    return CONTAINER_OF(record, struct grace_reader, record);
}

void grace_reader_close(struct grace_reader *reader)
{
    HAPPENS_BEFORE(reader->record.ct);
    ck_epoch_unregister(&reader->record);
}

void grace_enter(struct grace_reader *reader)
{
    ck_epoch_begin(&reader->record, NULL);
}

void grace_leave(struct grace_reader *reader)
{
    HAPPENS_BEFORE(reader->record.ct);
    ck_epoch_end(&reader->record, NULL);
}

struct channel {
    ck_ring_t ring;
    CACHE_ALIGNED ck_ring_buffer_t slots[];
};

struct channel *channel_create(unsigned slots)
{
    /* A slot is written before it is read, so only the ring needs a value. */
    struct channel *channel =
        must_alloc_aligned(sizeof *channel + slots * sizeof(ck_ring_buffer_t));
    memset(channel, 0, sizeof *channel);
    ck_ring_init(&channel->ring, slots);
    return channel;
}

void channel_destroy(struct channel *channel)
{
    free(channel);
}

bool channel_put(struct channel *channel, void *item)
{
    HAPPENS_BEFORE(item);
    return ck_ring_enqueue_spsc(&channel->ring, channel->slots, item);
}

void *channel_take(struct channel *channel)
{
    void *item = NULL;
    if (!ck_ring_dequeue_spsc(&channel->ring, channel->slots, &item))
        return NULL;
    HAPPENS_AFTER(item);
    return item;
}

bool channel_is_empty(struct channel *channel)
{
    return ck_ring_size(&channel->ring) == 0;
}
