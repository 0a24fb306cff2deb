/* output.h: the bytes waiting for one connection. What many connections get, such as a child list,
 * is spliced in by reference. A zeroed output is empty and ready.
 *
 * Thread: one for an output and all the shared bytes that it holds. */
#pragma once

#include "core/base/budget.h"
#include "core/base/buffer.h"

/* Below this a copy is cheaper than another piece for the kernel. */
enum {
    SMALLEST_SPLICE_BYTES = 256
};

struct shared_bytes {
    size_t references;
    size_t splices; /* of those, the ones in outputs */
    struct budget_account *account;
    size_t charged_bytes;
    struct buffer bytes;
};

/* Takes over the buffer, and returns one reference. `account` is charged once while any output
 * holds the bytes; it may be NULL. */
struct shared_bytes *shared_bytes_of(struct buffer *bytes, struct budget_account *account);
/* Takes over the buffer, for shared bytes that were empty. */
void shared_bytes_set(struct shared_bytes *shared, struct buffer *bytes);
void shared_bytes_release(struct shared_bytes *shared);

struct output {
    struct buffer own; /* append to it directly */
    struct buffer splices;
    size_t spliced_bytes;

    /* How far it has been sent. */
    size_t sent_own_bytes;
    size_t sent_splices;
    size_t sent_of_splice;
    size_t sent_bytes;
};

void output_share(struct output *out, struct shared_bytes *shared);
/* Never copies. A range that continues the last one takes no more memory. */
void output_splice(struct output *out, struct shared_bytes *shared, size_t offset, size_t bytes);
/* Keeps a place for shared bytes that are still empty, and returns its number. Nothing may be sent
 * until they are set and the gap is filled. */
size_t output_leave_gap(struct output *out, struct shared_bytes *shared);
void output_fill_gap(struct output *out, size_t gap);
/* The memory of the shared bytes that it holds, each divided among their holders. */
size_t output_part_of_shared_bytes(const struct output *out);
/* Fills `pieces` with the next bytes to send, in order, and returns how many. */
size_t output_peek(const struct output *out, struct slice *pieces, size_t most);
void output_advance(struct output *out, size_t bytes);
void output_free(struct output *out);

static inline size_t output_own_memory_bytes(const struct output *out)
{
    return out->own.capacity + out->splices.capacity;
}

static inline size_t output_unsent_bytes(const struct output *out)
{
    return out->own.size + out->spliced_bytes - out->sent_bytes;
}
