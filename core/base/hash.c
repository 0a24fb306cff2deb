#include "core/base/hash.h"

/* Not ISA-L: 2.30 leaves the upper halves of the vector registers dirty, which on Intel CPUs
 * costs several times the checksum of a short record. */
#include <libdeflate.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t hash_seed;

void hash_set_seed(uint64_t seed)
{
    hash_seed = seed;
}

uint64_t hash_bytes(struct slice bytes)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, hash_seed);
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
