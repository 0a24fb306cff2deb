/* digest.h: one node's share of ZooKeeper's tree digest, which is the sum of the shares. */
#pragma once

#include "core/tree/node.h"
#include "core/tree/path.h"

static inline uint32_t digest_content(struct slice path, struct slice data)
{
    return checksum_crc32(checksum_crc32(CRC32_START, path), data);
}

static inline uint32_t digest_share(struct slice path, uint32_t content_crc,
                                    const struct stored_stat *stat, int64_t owner)
{
    if (slice_starts_with(path, slice_text(SYSTEM_PATH "/")))
        return 0;
    uint8_t bytes[6 * sizeof(int64_t) + 3 * sizeof(int32_t)];
    uint8_t *at = store_i64(bytes, stat->czxid);
    at = store_i64(at, stat->mzxid);
    at = store_i64(at, stat->pzxid);
    at = store_i64(at, stat->ctime_ms);
    at = store_i64(at, stat->mtime_ms);
    at = store_i32(at, stat->version);
    at = store_i32(at, stat->cversion);
    at = store_i32(at, stat->aversion);
    store_i64(at, owner);
    return checksum_crc32(content_crc, slice_of(bytes, sizeof bytes));
}
