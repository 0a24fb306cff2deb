#include "core/concurrent/ck.h"

#include "core/base/buffer.h"
#include "core/base/list.h"

#include <ck_epoch.h>
#include <ck_hs.h>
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

/* A slot holds a pointer with 16 bits of its key's hash on top. That tag places it in its shard,
 * so neither a probe nor growth touches the objects that it passes. */
enum {
    TAG_SHIFT = 48,
    IS_PROBE = 1,
    FIRST_SHARD_SLOTS = 16,
    FEWEST_REMOVALS_TO_REBUILD = 64
};

struct shard {
    ck_hs_t set;
    size_t removals;
};

struct index {
    struct grace *grace;
    index_key *key_of;
    uint64_t shard_mask;
    struct buffer *deferred; /* slots, by shard */
    struct shard *shards[];
};

struct probe {
    index_key *key_of;
    struct slice key;
};

/* ck_hs gives its callbacks no context. */
static _Thread_local const struct index *changing;

static void *tagged(const void *pointer, uint64_t hash)
{
    ASSERT((uintptr_t)pointer >> TAG_SHIFT == 0);
    return (void *)((uintptr_t)pointer | hash >> TAG_SHIFT << TAG_SHIFT);
}

static void *untagged(const void *slot)
{
    return (void *)((uintptr_t)slot & ((UINT64_C(1) << TAG_SHIFT) - 1 - IS_PROBE));
}

static unsigned long place_of(const void *slot, unsigned long seed)
{
    (void)seed;
    return ((uintptr_t)slot >> TAG_SHIFT) * 0x9e3779b97f4a7c15U;
}

static bool same_key(const void *held, const void *wanted)
{
    if (((uintptr_t)held ^ (uintptr_t)wanted) >> TAG_SHIFT != 0)
        return false;
    if (!((uintptr_t)wanted & IS_PROBE))
        return slice_equal(changing->key_of(untagged(held)), changing->key_of(untagged(wanted)));
    const struct probe *probe = untagged(wanted);
    HAPPENS_AFTER(untagged(held));
    return slice_equal(probe->key_of(untagged(held)), probe->key);
}

static void free_slots(void *slots, size_t bytes, bool readers_may_remain)
{
    (void)bytes;
    if (readers_may_remain)
        grace_retire(changing->grace, slots);
    else
        free(slots);
}

static struct ck_malloc slot_allocator = {.malloc = must_alloc, .free = free_slots};

struct index *index_create(struct grace *grace, index_key *key_of, unsigned shard_bits)
{
    size_t shard_count = (size_t)1 << shard_bits;
    struct index *index = must_zalloc(sizeof *index + shard_count * sizeof(struct shard *));
    index->grace = grace;
    index->key_of = key_of;
    index->shard_mask = shard_count - 1;
    return index;
}

void index_destroy(struct index *index, void (*visit)(void *object))
{
    ASSERT(index->deferred == NULL);
    for (size_t i = 0; i <= index->shard_mask; i++) {
        struct shard *shard = index->shards[i];
        if (shard == NULL)
            continue;
        ck_hs_iterator_t iterator = CK_HS_ITERATOR_INITIALIZER;
        for (void *slot; ck_hs_next(&shard->set, &iterator, &slot);)
            visit(untagged(slot));
        ck_hs_destroy(&shard->set);
        free(shard);
    }
    free(index);
}

void *index_find(const struct index *index, struct slice key, uint64_t hash)
{
    struct shard *shard = LOAD_ACQUIRE(index->shards[hash & index->shard_mask]);
    if (shard == NULL)
        return NULL;
    struct probe probe = {index->key_of, key};
    void *wanted = tagged((char *)&probe + IS_PROBE, hash);
    return untagged(ck_hs_get(&shard->set, place_of(wanted, 0), wanted));
}

static struct shard *open_shard(struct index *index, size_t number, size_t slots)
{
    changing = index;
    if (index->shards[number] == NULL) {
        struct shard *shard = must_zalloc(sizeof *shard);
        ASSERT(ck_hs_init(&shard->set, CK_HS_MODE_SPMC | CK_HS_MODE_DIRECT | CK_HS_MODE_DELETE,
                          place_of, same_key, &slot_allocator, slots, 0));
        STORE_RELEASE(index->shards[number], shard);
    }
    return index->shards[number];
}

void index_defer(struct index *index, void *object, uint64_t hash)
{
    if (index->deferred == NULL)
        index->deferred = must_zalloc((index->shard_mask + 1) * sizeof *index->deferred);
    void *slot = tagged(object, hash);
    buffer_append(&index->deferred[hash & index->shard_mask], slice_of(&slot, sizeof slot));
}

bool index_add_deferred(struct index *index, void (*refuse)(void *object))
{
    bool unique = true;
    for (size_t number = 0; index->deferred != NULL && number <= index->shard_mask; number++) {
        void **slots = (void **)index->deferred[number].data;
        size_t count = index->deferred[number].size / sizeof *slots;
        for (size_t i = 0; i < count; i++) {
            struct shard *shard = open_shard(index, number, GREATER(2 * count, FIRST_SHARD_SLOTS));
            if (!ck_hs_put(&shard->set, place_of(slots[i], 0), slots[i])) {
                refuse(untagged(slots[i]));
                unique = false;
            }
        }
        buffer_free(&index->deferred[number]);
    }
    free(index->deferred);
    index->deferred = NULL;
    return unique;
}

void *index_set(struct index *index, void *object, uint64_t hash)
{
    struct shard *shard = open_shard(index, hash & index->shard_mask, FIRST_SHARD_SLOTS);
    HAPPENS_BEFORE(object);
    void *slot = tagged(object, hash);
    void *replaced = NULL;
    ASSERT(ck_hs_set(&shard->set, place_of(slot, 0), slot, &replaced));
    return untagged(replaced);
}

void index_remove(struct index *index, void *object, uint64_t hash)
{
    changing = index;
    struct shard *shard = index->shards[hash & index->shard_mask];
    void *slot = tagged(object, hash);
    ASSERT(ck_hs_remove(&shard->set, place_of(slot, 0), slot) == slot);
    /* Tombstones lengthen every miss until the shard is rebuilt. */
    if (++shard->removals > ck_hs_count(&shard->set) + FEWEST_REMOVALS_TO_REBUILD) {
        ASSERT(ck_hs_rebuild(&shard->set));
        shard->removals = 0;
    }
}

struct channel {
    ck_ring_t ring;
    CACHE_ALIGNED ck_ring_buffer_t slots[];
};

struct channel *channel_create(unsigned slots)
{
    struct channel *channel =
        must_zalloc_aligned(sizeof *channel + slots * sizeof(ck_ring_buffer_t));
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
