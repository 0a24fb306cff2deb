/* output.h: the bytes waiting for one connection. What many connections get, such as a child list,
 * is spliced in by reference. A zeroed output is empty and ready.
 *
 * Thread: one for an output and all the shared bytes that it holds. */
#pragma once

#include "core/base/buffer.h"

struct shared_bytes {
    size_t references;
    struct buffer bytes;
};

/* Takes over the buffer, and returns one reference. */
struct shared_bytes *shared_bytes_of(struct buffer *bytes);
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
/* Fills `pieces` with the next bytes to send, in order, and returns how many. */
size_t output_peek(const struct output *out, struct slice *pieces, size_t most);
void output_advance(struct output *out, size_t bytes);
void output_free(struct output *out);

static inline size_t output_unsent_bytes(const struct output *out)
{
    return out->own.size + out->spliced_bytes - out->sent_bytes;
}
