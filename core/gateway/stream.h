/* stream.h: the entries, as one list with a cursor for each reactor.
 *
 * A run is a series of transactions that were published together, close no session, and answer the
 * same reactor or none. Another reactor that has no watches needs only the last of them.
 *
 * Thread: one appends and publishes; each cursor is its reactor's.
 * Memory: the list is in chunks, which go once every cursor has passed them. */
#pragma once

#include "core/serve/stream_entry.h"

struct stream_chunk;
struct stored_entry;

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
    struct stored_entry *run_first; /* NULL if no run is open */
    struct stored_entry *run_last;
    uint32_t run_entries;
    int32_t run_shard;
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
/* These two have the same condition. The first says whether a run that does not answer `shard`
 * begins at the cursor. The second then moves to its last entry, and returns how many it passed. */
bool stream_is_at_foreign_run(struct stream_cursor *cursor, uint16_t shard);
uint64_t stream_step_over(struct stream_cursor *cursor);

static inline uint64_t stream_published(const struct stream *stream)
{
    return __atomic_load_n(&stream->published, __ATOMIC_SEQ_CST);
}
