/* stat.h: a node's Stat as clients see it. */
#pragma once

#include "core/wire/reader.h"
#include "core/wire/writer.h"

enum {
    STAT_BYTES = 68
};

struct zk_stat {
    int64_t czxid;
    int64_t mzxid;
    int64_t ctime_ms;
    int64_t mtime_ms;
    int32_t version;
    int32_t cversion;
    int32_t aversion;
    int64_t ephemeral_owner;
    int32_t data_bytes;
    int32_t child_count;
    int64_t pzxid;
};

static inline uint8_t *store_stat(uint8_t *at, const struct zk_stat *s)
{
    at = store_i64(at, s->czxid);
    at = store_i64(at, s->mzxid);
    at = store_i64(at, s->ctime_ms);
    at = store_i64(at, s->mtime_ms);
    at = store_i32(at, s->version);
    at = store_i32(at, s->cversion);
    at = store_i32(at, s->aversion);
    at = store_i64(at, s->ephemeral_owner);
    at = store_i32(at, s->data_bytes);
    at = store_i32(at, s->child_count);
    return store_i64(at, s->pzxid);
}

static inline void put_stat(struct buffer *b, const struct zk_stat *s)
{
    store_stat(buffer_extend(b, STAT_BYTES), s);
}

static inline struct zk_stat reader_stat(struct reader *r)
{
    struct zk_stat s;
    s.czxid = reader_i64(r);
    s.mzxid = reader_i64(r);
    s.ctime_ms = reader_i64(r);
    s.mtime_ms = reader_i64(r);
    s.version = reader_i32(r);
    s.cversion = reader_i32(r);
    s.aversion = reader_i32(r);
    s.ephemeral_owner = reader_i64(r);
    s.data_bytes = reader_i32(r);
    s.child_count = reader_i32(r);
    s.pzxid = reader_i64(r);
    return s;
}
