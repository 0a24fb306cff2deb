/* packet.h: the packets of the quorum port, and the image that follows a SNAP. Nothing on that
 * port has a length before it, so the end of an item is found by reading it.
 *
 * Memory: slices point into the bytes being read. */
#pragma once

#include "core/membership/mark.h"
#include "core/wire/reader.h"
#include "core/wire/writer.h"

enum packet_type {
    PACKET_REQUEST = 1,
    PACKET_PROPOSAL = 2,
    PACKET_ACK = 3,
    PACKET_COMMIT = 4,
    PACKET_PING = 5,
    PACKET_REVALIDATE = 6,
    PACKET_SYNC = 7,
    PACKET_INFORM = 8,
    PACKET_COMMIT_AND_ACTIVATE = 9,
    PACKET_NEW_LEADER = 10,
    PACKET_FOLLOWER_INFO = 11,
    PACKET_UP_TO_DATE = 12,
    PACKET_DIFF = 13,
    PACKET_TRUNC = 14,
    PACKET_SNAP = 15,
    PACKET_OBSERVER_INFO = 16,
    PACKET_LEADER_INFO = 17,
    PACKET_ACK_EPOCH = 18,
    PACKET_INFORM_AND_ACTIVATE = 19,
    /* Only between Paddocks. */
    PACKET_TRANSFER = 0x5001,
    PACKET_HAND_OVER = 0x5002,
    PACKET_PROMISE_CHECK = 0x5003,
    PACKET_PASSWORDS = 0x5004,
    PACKET_PASSWORDS_IN_FORCE = 0x5005,
    PACKET_SWITCHED = 0x5006,
    PACKET_DEADLINES = 0x5007,
    PACKET_RELAY = 0x5008,
};

enum {
    QUORUM_PROTOCOL_VERSION = 0x10000,
    EXTENSION_MAGIC = 0x5044434b, /* "PDCK" */
    EXTENSION_MARKS = 2,          /* the first version that knows of marked members */
    EXTENSION_PASSWORDS = 2,      /* and of the secret for session passwords */
    EXTENSION_HEARTBEATS = 3,     /* and of connections that outlast a leader, and RELAY */
    EXTENSION_SERVER_LINES = 3,   /* and of several addresses and secure ports in server lines */
    EXTENSION_VERSION = 3,
    BARE_PACKET_BYTES = 20,
};

#define SNAP_SIGNATURE "BenWasHere"

struct packet {
    int32_t type;
    int64_t zxid;
    struct slice data;
    struct slice identities; /* in wire form; null if the packet has none */
};

enum parse_result {
    PARSE_DONE,
    PARSE_SHORT, /* offer the same bytes again, with more behind them */
    PARSE_BAD,
};

/* These two take what they parsed off the front of `*bytes`. */
enum parse_result packet_parse(struct slice *bytes, size_t most_bytes, struct packet *out);
enum parse_result signature_parse(struct slice *bytes);

static inline void packet_put(struct buffer *out, enum packet_type type, int64_t zxid,
                              struct slice data)
{
    uint8_t *at = buffer_extend(out, BARE_PACKET_BYTES + data.size);
    store_i32(store_slice(store_i64(store_i32(at, type), zxid), data), -1);
}

/* For data made of several fields: put them between these two calls. */
size_t packet_begin(struct buffer *out, enum packet_type type, int64_t zxid);
void packet_end(struct buffer *out, size_t begun, struct slice identities);

/* The tag by which Paddocks know each other, after fields that ZooKeeper reads no further than. */
void extension_put(struct buffer *out);
/* The version in the tag, or 0 if none follows. */
int32_t extension_read(struct reader *r);

void mark_put(struct buffer *out, struct mark mark);
/* A kind that we do not know counts as damage. */
struct mark mark_read(struct reader *r);

/* Zeroed at the start of an image. */
struct image_scanner {
    int part;
    int32_t items_left;
};

/* Takes whole items off the front of `*bytes`, up to the end of the image. */
enum parse_result image_scan(struct image_scanner *scanner, struct slice *bytes, size_t most_bytes);
