/* client_codec.h: the client's side of ZooKeeper's protocol: it writes requests and reads replies.
 * Everything is inline, because the load generator calls it for each request.
 *
 * Memory: slices that are read point into the frame. */
#pragma once

#include "core/wire/protocol.h"
#include "core/wire/reader.h"
#include "core/wire/writer.h"

enum {
    FRAME_LENGTH_BYTES = sizeof(int32_t)
};

/* The size of the frame that `bytes` begin, with its length field. While that field is incomplete,
 * the size of the field. */
static inline size_t frame_total_bytes(struct slice bytes)
{
    size_t body = bytes.size < FRAME_LENGTH_BYTES ? 0 : (uint32_t)load_i32(bytes.data);
    return FRAME_LENGTH_BYTES + body;
}

struct client_handshake {
    int64_t last_zxid;
    int32_t timeout_ms;
    int64_t session; /* 0 for a new one */
    struct slice password;
    bool accept_read_only;
};

/* A whole frame. */
static inline void put_client_handshake(struct buffer *b, struct client_handshake handshake)
{
    size_t frame = put_placeholder(b);
    put_i32(b, 0); /* the protocol version */
    put_i64(b, handshake.last_zxid);
    put_i32(b, handshake.timeout_ms);
    put_i64(b, handshake.session);
    put_slice(b, handshake.password);
    put_bool(b, handshake.accept_read_only);
    put_length_at(b, frame);
}

struct server_handshake {
    int32_t protocol_version;
    int32_t timeout_ms; /* 0 or less if the session has expired */
    int64_t session;
    struct slice password;
};

/* Fails on a password of the wrong size. */
static inline struct server_handshake reader_server_handshake(struct reader *r)
{
    struct server_handshake handshake;
    handshake.protocol_version = reader_i32(r);
    handshake.timeout_ms = reader_i32(r);
    handshake.session = reader_i64(r);
    handshake.password = reader_slice(r);
    r->failed |= handshake.password.size != PASSWORD_BYTES;
    return handshake;
}

/* Starts a frame. Put the body, then pass the result to put_length_at. */
static inline size_t put_request_header(struct buffer *b, int32_t xid, int32_t opcode)
{
    size_t frame = b->size;
    uint8_t *header = buffer_extend(b, FRAME_LENGTH_BYTES + REQUEST_HEADER_BYTES);
    store_i32(store_i32(header + FRAME_LENGTH_BYTES, xid), opcode);
    return frame;
}

/* Negative xids are reserved, so the count wraps to 1. */
static inline int32_t xid_after(int32_t xid)
{
    return xid < INT32_MAX ? xid + 1 : 1;
}

/* A whole frame. */
static inline void put_ping_request(struct buffer *b)
{
    put_length_at(b, put_request_header(b, XID_PING, OP_PING));
}

/* A whole frame. */
static inline void put_auth_request(struct buffer *b, const char *scheme, struct slice credential)
{
    size_t frame = put_request_header(b, XID_AUTH, OP_AUTH);
    put_i32(b, 0); /* a type that servers ignore */
    put_text(b, scheme);
    put_slice(b, credential);
    put_length_at(b, frame);
}

static inline bool create_mode_has_ttl(enum create_mode mode)
{
    return mode == CREATE_TTL || mode == CREATE_TTL_SEQUENTIAL;
}

/* The fields of a create that follow its path and data. The ACL is in wire form. */
static inline void put_create_options(struct buffer *b, struct slice acl, enum create_mode mode,
                                      int64_t ttl_ms)
{
    buffer_append(b, acl);
    put_i32(b, mode);
    if (create_mode_has_ttl(mode))
        put_i64(b, ttl_ms);
}

/* Goes before each operation of a multi. */
static inline void put_multi_op_header(struct buffer *b, int32_t opcode)
{
    put_i32(b, opcode);
    put_bool(b, opcode == OP_ERROR);
    put_i32(b, -1);
}

static inline void put_multi_ops_end(struct buffer *b)
{
    put_multi_op_header(b, OP_ERROR);
}

struct reply_header {
    int32_t xid;
    int64_t zxid;
    int32_t error;
};

static inline struct reply_header reader_reply_header(struct reader *r)
{
    struct reply_header header;
    header.xid = reader_i32(r);
    header.zxid = reader_i64(r);
    header.error = reader_i32(r);
    return header;
}

/* The body of a reply whose xid is XID_EVENT. */
struct watcher_event {
    int32_t type;
    int32_t state;
    struct slice path;
};

static inline struct watcher_event reader_watcher_event(struct reader *r)
{
    struct watcher_event event;
    event.type = reader_i32(r);
    event.state = reader_i32(r);
    event.path = reader_slice(r);
    return event;
}

struct multi_result_header {
    int32_t type; /* OP_ERROR if the multi failed; the error then follows again as the body */
    int32_t error;
};

/* Fails at the end of the results. */
static inline struct multi_result_header reader_multi_result_header(struct reader *r)
{
    struct multi_result_header header;
    header.type = reader_i32(r);
    r->failed |= reader_bool(r);
    header.error = reader_i32(r);
    return header;
}

/* Whether the next header is the one that ends the results. */
static inline bool reader_multi_results_end(struct reader *r)
{
    int32_t type = reader_i32(r);
    bool done = reader_bool(r);
    return reader_i32(r) == -1 && type == OP_ERROR && done;
}
