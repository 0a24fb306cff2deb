/* format.h: the constants of ZooKeeper's log and snapshot files. Private to storage/. */
#pragma once

#include <stdint.h>

enum {
    FILE_HEADER_BYTES = 16, /* magic, version, database id */
    FILE_VERSION = 2,
    LOG_MAGIC = 0x5A4B4C47,      /* ZKLG */
    SNAPSHOT_MAGIC = 0x5A4B534E, /* ZKSN */

    RECORD_LENGTH_AT = 8, /* after the checksum, whose first half is always zero */
    RECORD_PREFIX_BYTES = 12,
    RECORD_FRAME_BYTES = RECORD_PREFIX_BYTES + 1,
    RECORD_END_MARK = 0x42,

    SEAL_MARK_BYTES = 5,
    SEAL_BYTES = 8 + SEAL_MARK_BYTES,
    DIGEST_BLOCK_BYTES = 20 + SEAL_BYTES,
    LAST_ZXID_BLOCK_BYTES = 8 + SEAL_BYTES,
};

/* The string "/", which ends each seal and so a whole snapshot. */
#define SEAL_MARK slice_of("\0\0\0\1/", SEAL_MARK_BYTES)

static inline int64_t round_up(int64_t bytes, int64_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}
