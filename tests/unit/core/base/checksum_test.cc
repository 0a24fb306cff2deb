#include <gtest/gtest.h>
#include <zlib.h>

#include <random>

extern "C" {
#include "core/base/hash.h"
}

TEST(Checksum, EqualsZlibsAtEveryLengthAndAlignment)
{
    std::mt19937 random(1);
    std::vector<uint8_t> bytes(4096);
    for (uint8_t &byte : bytes)
        byte = random();
    uint32_t crc = CRC32_START;
    uint32_t adler = ADLER32_START;
    for (size_t offset = 0; offset < 64; offset++) {
        for (size_t size = 0; size < 1200; size++) {
            slice part = slice_of(&bytes[offset], size);
            uint32_t next_crc = crc32(crc, part.data, size);
            uint32_t next_adler = adler32(adler, part.data, size);
            ASSERT_EQ(checksum_crc32(crc, part), next_crc) << offset << '+' << size;
            ASSERT_EQ(checksum_adler32(adler, part), next_adler) << offset << '+' << size;
            crc = next_crc;
            adler = next_adler;
        }
    }
}

TEST(Checksum, NullDataLeavesTheSumAsItWas)
{
    uint32_t crc = checksum_crc32(CRC32_START, slice_text("/path"));
    uint32_t adler = checksum_adler32(ADLER32_START, slice_text("/path"));
    EXPECT_EQ(checksum_crc32(crc, SLICE_NULL), crc);
    EXPECT_EQ(checksum_adler32(adler, SLICE_NULL), adler);
}
