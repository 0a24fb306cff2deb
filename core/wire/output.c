#include "core/wire/output.h"

struct splice {
    size_t after_own_bytes;
    struct shared_bytes *shared;
    size_t offset;
    size_t bytes;
};

struct shared_bytes *shared_bytes_of(struct buffer *bytes, struct budget_account *account)
{
    struct shared_bytes *shared = must_alloc(sizeof *shared);
    *shared = (struct shared_bytes){.references = 1, .account = account, .bytes = *bytes};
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

static void recharge(struct shared_bytes *shared)
{
    if (shared->account == NULL)
        return;
    /* So that one reply is sent however large it is. */
    size_t bytes = LESSER(shared->bytes.capacity, shared->account->budget->limit_bytes / 2);
    budget_recharge(shared->account, &shared->charged_bytes, shared->splices > 0 ? bytes : 0);
}

void shared_bytes_set(struct shared_bytes *shared, struct buffer *bytes)
{
    ASSERT(shared->bytes.capacity == 0);
    shared->bytes = *bytes;
    *bytes = (struct buffer){0};
    recharge(shared);
}

static size_t splice_count(const struct output *out)
{
    return out->splices.size / sizeof(struct splice);
}

static struct splice *splice_at(const struct output *out, size_t index)
{
    return (struct splice *)out->splices.data + index;
}

static void add_splice(struct output *out, struct shared_bytes *shared, size_t offset, size_t bytes)
{
    shared->references++;
    if (shared->splices++ == 0)
        recharge(shared);
    struct splice splice = {out->own.size, shared, offset, bytes};
    buffer_append(&out->splices, slice_of(&splice, sizeof splice));
}

void output_splice(struct output *out, struct shared_bytes *shared, size_t offset, size_t bytes)
{
    size_t count = splice_count(out);
    struct splice *last = count > out->sent_splices ? splice_at(out, count - 1) : NULL;
    if (last != NULL && last->shared == shared && last->offset + last->bytes == offset &&
        last->after_own_bytes == out->own.size)
        last->bytes += bytes;
    else
        add_splice(out, shared, offset, bytes);
    out->spliced_bytes += bytes;
}

void output_share(struct output *out, struct shared_bytes *shared)
{
    if (shared->bytes.size < SMALLEST_SPLICE_BYTES)
        buffer_append(&out->own, buffer_slice(&shared->bytes));
    else
        output_splice(out, shared, 0, shared->bytes.size);
}

size_t output_leave_gap(struct output *out, struct shared_bytes *shared)
{
    add_splice(out, shared, 0, 0);
    return splice_count(out) - 1;
}

void output_fill_gap(struct output *out, size_t gap)
{
    struct splice *splice = splice_at(out, gap);
    splice->bytes = splice->shared->bytes.size;
    out->spliced_bytes += splice->bytes;
}

size_t output_part_of_shared_bytes(const struct output *out)
{
    size_t bytes = 0;
    for (size_t i = 0; i < splice_count(out); i++) {
        const struct shared_bytes *shared = splice_at(out, i)->shared;
        bytes += shared->charged_bytes / shared->splices;
    }
    return bytes;
}

static const struct splice *next_splice(const struct output *out)
{
    return out->sent_splices < splice_count(out) ? splice_at(out, out->sent_splices) : NULL;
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
        piece = slice_of(splice->shared->bytes.data + splice->offset + out->sent_of_splice,
                         splice->bytes - out->sent_of_splice);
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
    for (size_t i = 0; i < splice_count(out); i++) {
        struct shared_bytes *shared = splice_at(out, i)->shared;
        if (--shared->splices == 0)
            recharge(shared);
        shared_bytes_release(shared);
    }
    buffer_free(&out->own);
    buffer_free(&out->splices);
    *out = (struct output){0};
}
