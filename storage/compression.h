/* compression.h: a snapshot's outer layer, as a stream in either direction: gzip, or snappy-java's
 * blocks. Private to storage/. */
#pragma once

#include "core/base/buffer.h"
#include "storage/storage.h"

#include <zlib.h>

/* By the first bytes of a file. */
enum compression compression_of(struct slice start);

/* Must not move once it is open. */
struct compressor {
    enum compression kind;
    z_stream gzip;
    struct buffer packed;
    bool started;
};

void compressor_open(struct compressor *c, enum compression kind);
/* The result lasts until the next call, and no longer than `plain`. */
struct slice compressor_pack(struct compressor *c, struct slice plain, bool is_last);
void compressor_close(struct compressor *c);

struct decompressor {
    enum compression kind;
    z_stream gzip;
    bool started;
    bool ended; /* gzip's trailer was read and is right */
};

void decompressor_open(struct decompressor *d, enum compression kind);
/* Moves a bounded amount from the front of `*packed` to `plain`; nothing if it needs more at once.
 * False if the bytes are damaged. */
bool decompressor_unpack(struct decompressor *d, struct slice *packed, struct buffer *plain);
void decompressor_close(struct decompressor *d);
