#include "core/gateway/stream.h"

#include "core/wire/protocol.h"

enum {
    CHUNK_BYTES = 128 << 10,
    NEXT_CHUNK = 0,
    NO_SHARD = -1,
    /* The other side's core holds these lines, and each entry's place depends on the last. */
    PREFETCH_DISTANCE_BYTES = 1024,
    PREFETCHED_BYTES = 5 * CACHE_LINE_BYTES,
};

struct stream_chunk {
    struct stream_chunk *next;
    uint64_t first_entry;
    size_t capacity;
    uint8_t bytes[];
};

/* The outcomes and their paths follow. An entry of NEXT_CHUNK bytes ends a chunk. */
struct stored_entry {
    size_t bytes;
    /* In the first entry of a run, the way to its last. Otherwise 0. */
    uint32_t entries_to_last;
    uint32_t bytes_to_last;
    struct stream_entry entry;
};

static struct stream_chunk *add_chunk(struct stream *stream, size_t least_bytes)
{
    size_t capacity = GREATER(least_bytes, CHUNK_BYTES - sizeof(struct stream_chunk));
    struct stream_chunk *chunk = stream->spare;
    if (chunk != NULL && chunk->capacity == capacity)
        stream->spare = NULL;
    else
        chunk = must_alloc(sizeof *chunk + capacity);
    *chunk = (struct stream_chunk){.first_entry = stream->appended, .capacity = capacity};
    stream->held_bytes += capacity;
    stream->newest = chunk;
    stream->newest_bytes = 0;
    return chunk;
}

void stream_init(struct stream *stream)
{
    *stream = (struct stream){0};
    stream->oldest = add_chunk(stream, 0);
}

void stream_free(struct stream *stream)
{
    for (struct stream_chunk *chunk = stream->oldest, *next; chunk != NULL; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    free(stream->spare);
}

static void close_run(struct stream *stream)
{
    struct stored_entry *first = stream->run_first;
    if (first == NULL)
        return;
    first->entries_to_last = stream->run_entries - 1;
    first->bytes_to_last = (uint32_t)((char *)stream->run_last - (char *)first);
    stream->run_first = NULL;
}

static void join_run(struct stream *stream, struct stored_entry *stored,
                     const struct stream_entry *entry)
{
    bool may_be_passed = entry->kind == ENTRY_APPLIED && entry->applied.type != OP_CLOSE_SESSION;
    int32_t shard = entry->own != NULL ? entry->shard : NO_SHARD;
    if (!may_be_passed || shard != stream->run_shard)
        close_run(stream);
    if (!may_be_passed)
        return;
    if (stream->run_first == NULL) {
        stream->run_first = stored;
        stream->run_entries = 0;
        stream->run_shard = shard;
    }
    stream->run_last = stored;
    stream->run_entries++;
}

static struct stored_entry *make_room(struct stream *stream, size_t bytes)
{
    bytes = (bytes + sizeof(size_t) - 1) / sizeof(size_t) * sizeof(size_t);
    struct stream_chunk *chunk = stream->newest;
    if (stream->newest_bytes + bytes + sizeof(size_t) > chunk->capacity) {
        close_run(stream);
        *(size_t *)(chunk->bytes + stream->newest_bytes) = NEXT_CHUNK;
        chunk->next = add_chunk(stream, bytes + sizeof(size_t));
    }
    struct stored_entry *stored = (void *)(stream->newest->bytes + stream->newest_bytes);
    prefetch_to_write((const char *)stored + PREFETCH_DISTANCE_BYTES, PREFETCHED_BYTES);
    stored->bytes = bytes;
    stored->entries_to_last = stored->bytes_to_last = 0;
    stream->newest_bytes += bytes;
    stream->appended++;
    return stored;
}

void stream_append(struct stream *stream, const struct stream_entry *entry)
{
    size_t op_count = entry->kind == ENTRY_APPLIED ? entry->applied.op_count : 0;
    size_t bytes = sizeof(struct stored_entry);
    for (size_t i = 0; i < op_count; i++)
        bytes += sizeof(struct op_outcome) + entry->applied.ops[i].path.size;

    struct stored_entry *stored = make_room(stream, bytes);
    stored->entry = *entry;
    join_run(stream, stored, entry);
    if (op_count == 0)
        return;
    struct op_outcome *ops = (struct op_outcome *)(stored + 1);
    uint8_t *paths = (uint8_t *)(ops + op_count);
    stored->entry.applied.ops = ops;
    for (size_t i = 0; i < op_count; i++) {
        ops[i] = entry->applied.ops[i];
        ops[i].path.data = paths;
        paths = slice_copy(paths, entry->applied.ops[i].path);
    }
}

void stream_publish(struct stream *stream)
{
    close_run(stream);
    __atomic_store_n(&stream->published, stream->appended, __ATOMIC_SEQ_CST);
}

void stream_release(struct stream *stream, uint64_t seen)
{
    /* A cursor may stay in a chunk until it takes the first entry of the next. */
    while (stream->oldest->next != NULL && stream->oldest->next->first_entry < seen) {
        struct stream_chunk *passed = stream->oldest;
        stream->oldest = passed->next;
        stream->held_bytes -= passed->capacity;
        if (stream->spare == NULL && passed->capacity < CHUNK_BYTES)
            stream->spare = passed;
        else
            free(passed);
    }
}

struct stream_cursor stream_start(const struct stream *stream)
{
    ASSERT(stream->appended == 0);
    return (struct stream_cursor){.chunk = stream->oldest};
}

static const struct stored_entry *peek(struct stream_cursor *cursor)
{
    if (*(const size_t *)(cursor->chunk->bytes + cursor->offset) == NEXT_CHUNK) {
        cursor->chunk = cursor->chunk->next;
        cursor->offset = 0;
    }
    return (const void *)(cursor->chunk->bytes + cursor->offset);
}

bool stream_is_at_foreign_run(struct stream_cursor *cursor, uint16_t shard)
{
    const struct stored_entry *stored = peek(cursor);
    return stored->entries_to_last > 0 &&
           (stored->entry.own == NULL || stored->entry.shard != shard);
}

uint64_t stream_step_over(struct stream_cursor *cursor)
{
    const struct stored_entry *stored = peek(cursor);
    cursor->offset += stored->bytes_to_last;
    cursor->taken += stored->entries_to_last;
    return stored->entries_to_last;
}

const struct stream_entry *stream_take(struct stream_cursor *cursor)
{
    const struct stored_entry *stored = peek(cursor);
    prefetch_to_read((const char *)stored + PREFETCH_DISTANCE_BYTES, PREFETCHED_BYTES);
    cursor->offset += stored->bytes;
    cursor->taken++;
    return &stored->entry;
}
