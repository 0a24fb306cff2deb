#include "core/base/hash.h"

/* Not ISA-L: 2.30 leaves the upper halves of the vector registers dirty, which on Intel CPUs
 * costs several times the checksum of a short record. */
#include <libdeflate.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Longer text is hashed a block at a time, each hash the seed of the next. */
enum {
    BLOCK_BYTES = 128
};

static uint64_t hash_seed;

void hash_set_seed(uint64_t seed)
{
    hash_seed = seed;
}

uint64_t hash_prefix(struct prefix_hasher *hasher, struct slice prefix)
{
    ASSERT(prefix.size >= hasher->taken_bytes);
    struct slice rest = hasher->taken_bytes > 0 ? slice_from(prefix, hasher->taken_bytes) : prefix;
    hasher->hashed_bytes += rest.size;
    for (; rest.size > BLOCK_BYTES; rest = slice_from(rest, BLOCK_BYTES)) {
        hasher->state = XXH3_64bits_withSeed(rest.data, BLOCK_BYTES, hash_seed ^ hasher->state);
        hasher->taken_bytes += BLOCK_BYTES;
    }
    return XXH3_64bits_withSeed(rest.data, rest.size, hash_seed ^ hasher->state);
}

uint64_t hash_bytes(struct slice bytes)
{
    if (bytes.size <= BLOCK_BYTES)
        return XXH3_64bits_withSeed(bytes.data, bytes.size, hash_seed);
    return hash_prefix(&(struct prefix_hasher){0}, bytes);
}

/* Given a null pointer, libdeflate would start the sum afresh. */
uint32_t checksum_crc32(uint32_t so_far, struct slice bytes)
{
    return bytes.data == NULL ? so_far : libdeflate_crc32(so_far, bytes.data, bytes.size);
}

uint32_t checksum_adler32(uint32_t so_far, struct slice bytes)
{
    return bytes.data == NULL ? so_far : libdeflate_adler32(so_far, bytes.data, bytes.size);
}
