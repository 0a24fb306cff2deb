/* txn.h: decodes a transaction, the payload of a log record and of a proposal.
 *
 * Memory: slices point into the encoded bytes. */
#pragma once

#include "core/wire/opcode_info.h"
#include "core/wire/reader.h"

enum {
    TXN_HEADER_BYTES = 32,
    TXN_ZXID_AT = 12,
    TXN_DIGEST_VERSION = 2,
    TXN_TRAILER_BYTES = 12
};

struct txn_header {
    int64_t session;
    int32_t cxid;
    int64_t zxid;
    int64_t time_ms;
    int32_t type;
};

/* The body of a transaction, or of one part of a multi. */
struct txn_op {
    int32_t type;
    struct slice path;
    struct slice data;
    struct slice acl;
    bool ephemeral;
    int32_t parent_cversion; /* -1 if the record has none */
    int64_t ttl_ms;
    int32_t version;    /* setData, reconfig, setACL, check */
    int32_t timeout_ms; /* createSession */
    int32_t error;      /* an error; for a multi, that of the part which failed */
    int32_t item_count; /* a multi's parts, a closeSession's paths */
    struct slice items; /* read them with txn_next_part or reader_slice */
};

struct txn {
    struct txn_header header;
    struct txn_op op;
    bool has_digest;
    uint64_t digest;
};

/* False if the bytes are shorter than a header. */
bool txn_decode_header(struct slice bytes, struct txn_header *out);
/* Checks every part. False if the transaction is malformed or of an unknown type. */
bool txn_decode(struct slice bytes, struct txn *out);
/* For a reader over the `items` of a decoded multi. */
struct txn_op txn_next_part(struct reader *items);
