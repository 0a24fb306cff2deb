#include "core/serve/event_log.h"

enum {
    CHUNK_BYTES = 32 << 10
};

void event_log_append(struct event_log *log, struct budget_account *account)
{
    struct slice event = buffer_slice(&log->encoded);
    /* A chunk never grows, since the kernel may be sending from it. */
    if (log->chunk == NULL || log->chunk->bytes.capacity - log->chunk->bytes.size < event.size) {
        struct buffer room = {0};
        buffer_reserve(&room, GREATER(event.size, (size_t)CHUNK_BYTES));
        shared_bytes_release(log->chunk);
        log->chunk = shared_bytes_of(&room, account);
    }
    buffer_append(&log->chunk->bytes, event);
    log->last_bytes = event.size;
    log->encoded.size = 0;
    if (log->encoded.capacity > CHUNK_BYTES)
        buffer_free(&log->encoded);
}

void event_log_share(const struct event_log *log, struct event_run *run, struct output *out)
{
    size_t offset = log->chunk->bytes.size - log->last_bytes;
    const uint8_t *start = log->chunk->bytes.data + offset;
    run->bytes = (run->end == start || offset == 0 ? run->bytes : 0) + log->last_bytes;
    run->end = start + log->last_bytes;
    /* A watcher that gets only some of the events would hold whole chunks for them. */
    if (run->bytes < SMALLEST_SPLICE_BYTES)
        buffer_append(&out->own, slice_of(start, log->last_bytes));
    else
        output_splice(out, log->chunk, offset, log->last_bytes);
}

void event_log_free(struct event_log *log)
{
    shared_bytes_release(log->chunk);
    buffer_free(&log->encoded);
    *log = (struct event_log){0};
}
