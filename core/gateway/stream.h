/* stream.h: the entries, as one list with a cursor for each reactor.
 *
 * Thread: one appends and publishes; each cursor is its reactor's.
 * Memory: the list is in chunks, which go once every cursor has passed them. */
#pragma once

#include "core/serve/stream_entry.h"

struct stream_chunk;

struct stream_cursor {
    struct stream_chunk *chunk;
    size_t offset;
    uint64_t taken;
};

struct stream {
    struct stream_chunk *oldest;
    struct stream_chunk *newest;
    struct stream_chunk *spare;
    size_t newest_bytes;
    size_t held_bytes;
    uint64_t appended;
    CACHE_ALIGNED uint64_t published;
};

void stream_init(struct stream *stream);
void stream_free(struct stream *stream);
/* Copies the entry, with the outcomes of a transaction and their paths. */
void stream_append(struct stream *stream, const struct stream_entry *entry);
void stream_publish(struct stream *stream);
/* Every cursor has finished with this many entries. */
void stream_release(struct stream *stream, uint64_t seen);

/* Before anything is appended. */
struct stream_cursor stream_start(const struct stream *stream);
/* Only while `cursor->taken` is below stream_published. */
const struct stream_entry *stream_take(struct stream_cursor *cursor);

static inline uint64_t stream_published(const struct stream *stream)
{
    return __atomic_load_n(&stream->published, __ATOMIC_SEQ_CST);
}
