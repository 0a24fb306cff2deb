/* hash.h: table hashes and the checksums of ZooKeeper's formats. */
#pragma once

#include "core/base/slice.h"

/* A server sets a random seed before it builds any table, so clients cannot pick collisions. */
void hash_set_seed(uint64_t seed);
uint64_t hash_bytes(struct slice bytes);

/* Hashes ever longer prefixes of one text without starting afresh for each. Zero it first. */
struct prefix_hasher {
    size_t taken_bytes; /* whole blocks, which every later prefix must start with */
    uint64_t state;
    size_t hashed_bytes; /* the work so far */
};

/* Equal to hash_bytes(prefix). */
uint64_t hash_prefix(struct prefix_hasher *hasher, struct slice prefix);

/* One to one: equal hashes mean equal numbers. */
static inline uint64_t hash_number(uint64_t number)
{
    number *= 0x9e3779b97f4a7c15U;
    return number ^ (number >> 32);
}

#define CRC32_START 0U
#define ADLER32_START 1U

uint32_t checksum_crc32(uint32_t so_far, struct slice bytes);
uint32_t checksum_adler32(uint32_t so_far, struct slice bytes);
