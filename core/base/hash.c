#include "core/base/hash.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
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

uint32_t checksum_crc32(uint32_t so_far, struct slice bytes)
{
    return crc32_gzip_refl(so_far, bytes.data, bytes.size);
}

uint32_t checksum_adler32(uint32_t so_far, struct slice bytes)
{
    return isal_adler32(so_far, bytes.data, bytes.size);
}
