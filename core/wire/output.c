#include "core/wire/output.h"

/* Below this a copy is cheaper than another piece for the kernel. */
enum {
    SMALLEST_SPLICE_BYTES = 256
};

struct splice {
    size_t after_own_bytes;
    struct shared_bytes *shared;
};

struct shared_bytes *shared_bytes_of(struct buffer *bytes)
{
    struct shared_bytes *shared = must_alloc(sizeof *shared);
    *shared = (struct shared_bytes){.references = 1, .bytes = *bytes};
    *bytes = (struct buffer){0};
    return shared;
}

void shared_bytes_release(struct shared_bytes *shared)
{
    if (shared == NULL || --shared->references > 0)
        return;
    buffer_free(&shared->bytes);
    free(shared);
}

void output_share(struct output *out, struct shared_bytes *shared)
{
    if (shared->bytes.size < SMALLEST_SPLICE_BYTES) {
        buffer_append(&out->own, buffer_slice(&shared->bytes));
        return;
    }
    shared->references++;
    struct splice splice = {out->own.size, shared};
    buffer_append(&out->splices, slice_of(&splice, sizeof splice));
    out->spliced_bytes += shared->bytes.size;
}

static const struct splice *next_splice(const struct output *out)
{
    if (out->sent_splices * sizeof(struct splice) == out->splices.size)
        return NULL;
    return (const struct splice *)out->splices.data + out->sent_splices;
}

/* Moves the position over one piece, or `most_bytes` of it, and returns what it passed. */
static struct slice pass_piece(struct output *out, size_t most_bytes)
{
    const struct splice *splice = next_splice(out);
    size_t own_end = splice != NULL ? splice->after_own_bytes : out->own.size;
    struct slice piece;
    if (splice == NULL || out->sent_own_bytes < own_end) {
        piece = slice_of(out->own.data + out->sent_own_bytes,
                         LESSER(own_end - out->sent_own_bytes, most_bytes));
        out->sent_own_bytes += piece.size;
    } else {
        piece = slice_from(buffer_slice(&splice->shared->bytes), out->sent_of_splice);
        if (piece.size <= most_bytes) {
            out->sent_splices++;
            out->sent_of_splice = 0;
        } else {
            piece.size = most_bytes;
            out->sent_of_splice += most_bytes;
        }
    }
    out->sent_bytes += piece.size;
    return piece;
}

size_t output_peek(const struct output *out, struct slice *pieces, size_t most)
{
    struct output ahead = *out;
    size_t count = 0;
    while (count < most && output_unsent_bytes(&ahead) > 0)
        pieces[count++] = pass_piece(&ahead, SIZE_MAX);
    return count;
}

void output_advance(struct output *out, size_t bytes)
{
    ASSERT(bytes <= output_unsent_bytes(out));
    while (bytes > 0)
        bytes -= pass_piece(out, bytes).size;
}

void output_free(struct output *out)
{
    const struct splice *splices = (const struct splice *)out->splices.data;
    for (size_t i = 0; i < out->splices.size / sizeof *splices; i++)
        shared_bytes_release(splices[i].shared);
    buffer_free(&out->own);
    buffer_free(&out->splices);
    *out = (struct output){0};
}
