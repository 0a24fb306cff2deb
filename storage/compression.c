#include "storage/compression.h"

#include "core/wire/reader.h"
#include "core/wire/writer.h"

#include <snappy-c.h>

enum {
    GZIP_WINDOW_BITS = 15 + 16, /* the 16 asks zlib for a gzip wrapper */
    GZIP_MEMORY_LEVEL = 8,
    GZIP_STEP_BYTES = 256 << 10,
    SNAPPY_MAGIC_BYTES = 8,
    SNAPPY_BLOCK_BYTES = 32 << 10,
    SNAPPY_BLOCK_MAX_BYTES = 16 << 20,
};

static const uint8_t gzip_magic[] = {0x1F, 0x8B};
static const uint8_t snappy_header[] = {0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0,
                                        0,    0,   0,   1,   0,   0,   0,   1};

enum compression compression_of(struct slice start)
{
    if (slice_starts_with(start, slice_of(gzip_magic, sizeof gzip_magic)))
        return COMPRESSION_GZIP;
    if (slice_starts_with(start, slice_of(snappy_header, SNAPPY_MAGIC_BYTES)))
        return COMPRESSION_SNAPPY;
    return COMPRESSION_NONE;
}

void compressor_open(struct compressor *c, enum compression kind)
{
    *c = (struct compressor){.kind = kind};
    if (kind != COMPRESSION_GZIP)
        return;
    int status = deflateInit2(&c->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
                              GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    ASSERT(status == Z_OK);
}

static void pack_gzip(struct compressor *c, struct slice plain, bool is_last)
{
    c->gzip.next_in = (Bytef *)plain.data;
    c->gzip.avail_in = plain.size;
    do {
        c->gzip.next_out = buffer_reserve(&c->packed, GZIP_STEP_BYTES);
        c->gzip.avail_out = GZIP_STEP_BYTES;
        int status = deflate(&c->gzip, is_last ? Z_FINISH : Z_NO_FLUSH);
        ASSERT(status != Z_STREAM_ERROR);
        c->packed.size += GZIP_STEP_BYTES - c->gzip.avail_out;
    } while (c->gzip.avail_out == 0);
}

static void pack_snappy(struct compressor *c, struct slice plain)
{
    if (!c->started)
        buffer_append(&c->packed, slice_of(snappy_header, sizeof snappy_header));
    c->started = true;
    while (plain.size > 0) {
        size_t block = LESSER(plain.size, SNAPPY_BLOCK_BYTES);
        size_t length_at = put_placeholder(&c->packed);
        size_t bytes = snappy_max_compressed_length(block);
        char *into = (char *)buffer_reserve(&c->packed, bytes);
        snappy_status status = snappy_compress((const char *)plain.data, block, into, &bytes);
        ASSERT(status == SNAPPY_OK);
        c->packed.size += bytes;
        put_length_at(&c->packed, length_at);
        plain = slice_from(plain, block);
    }
}

struct slice compressor_pack(struct compressor *c, struct slice plain, bool is_last)
{
    if (c->kind == COMPRESSION_NONE)
        return plain;
    c->packed.size = 0;
    if (c->kind == COMPRESSION_GZIP)
        pack_gzip(c, plain, is_last);
    else
        pack_snappy(c, plain);
    return buffer_slice(&c->packed);
}

void compressor_close(struct compressor *c)
{
    if (c->kind == COMPRESSION_GZIP)
        deflateEnd(&c->gzip);
    buffer_free(&c->packed);
}

void decompressor_open(struct decompressor *d, enum compression kind)
{
    *d = (struct decompressor){.kind = kind};
    if (kind != COMPRESSION_GZIP)
        return;
    int status = inflateInit2(&d->gzip, GZIP_WINDOW_BITS);
    ASSERT(status == Z_OK);
}

static bool unpack_gzip(struct decompressor *d, struct slice *packed, struct buffer *plain)
{
    if (d->ended)
        return packed->size == 0;
    size_t offered = LESSER(packed->size, GZIP_STEP_BYTES);
    d->gzip.next_in = (Bytef *)packed->data;
    d->gzip.avail_in = offered;
    d->gzip.next_out = buffer_reserve(plain, GZIP_STEP_BYTES);
    d->gzip.avail_out = GZIP_STEP_BYTES;
    int status = inflate(&d->gzip, Z_NO_FLUSH);
    plain->size += GZIP_STEP_BYTES - d->gzip.avail_out;
    *packed = slice_from(*packed, offered - d->gzip.avail_in);
    d->ended = status == Z_STREAM_END;
    return d->ended || status == Z_OK || status == Z_BUF_ERROR;
}

static bool unpack_snappy(struct decompressor *d, struct slice *packed, struct buffer *plain)
{
    struct reader r = reader_of(*packed);
    if (!d->started)
        reader_take(&r, sizeof snappy_header);
    uint32_t length = reader_i32(&r);
    if (length > SNAPPY_BLOCK_MAX_BYTES)
        return false;
    const char *block = (const char *)reader_take(&r, length).data;
    if (r.failed)
        return true;

    size_t bytes = 0;
    if (snappy_uncompressed_length(block, length, &bytes) != SNAPPY_OK ||
        bytes > SNAPPY_BLOCK_MAX_BYTES ||
        snappy_uncompress(block, length, (char *)buffer_reserve(plain, bytes), &bytes) != SNAPPY_OK)
        return false;
    plain->size += bytes;
    d->started = true;
    *packed = reader_rest(&r);
    return true;
}

bool decompressor_unpack(struct decompressor *d, struct slice *packed, struct buffer *plain)
{
    ASSERT(d->kind != COMPRESSION_NONE);
    return d->kind == COMPRESSION_GZIP ? unpack_gzip(d, packed, plain)
                                       : unpack_snappy(d, packed, plain);
}

void decompressor_close(struct decompressor *d)
{
    if (d->kind == COMPRESSION_GZIP)
        inflateEnd(&d->gzip);
}
