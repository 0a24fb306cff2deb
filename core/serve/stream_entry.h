/* stream_entry.h: what travels between the reactors and the consensus thread: requests one way, and
 * stream entries the other way, which every reactor takes in the same order. */
#pragma once

#include "core/acl/access.h"
#include "core/session/submission.h"
#include "core/txn/apply.h"

struct client_conn;

/* A connection's identities at one moment. Only its reactor counts references. */
struct identity_set {
    size_t references;
    struct buffer bytes;
};

/* As text. It is the first of the identities. */
static inline struct slice identity_set_address(const struct identity_set *set)
{
    struct reader r = reader_of(buffer_slice(&set->bytes));
    reader_i32(&r);
    return reader_identity(&r).id;
}

/* A request that cannot be answered as it arrives: a write, or whatever is behind one. Its reactor
 * makes and frees it. A submitted one comes back in exactly one entry, so a reply is matched to
 * its request by address and never by number. */
struct request {
    struct submission submission;
    struct client_conn *client;
    struct request *next;
    struct identity_set *identities;
    uint64_t generation; /* of its connection */
    int64_t arrived_us;
    size_t weight_bytes;
    int32_t xid;
    int32_t opcode;
    int32_t refusal; /* not ZK_OK: the answer is known, and only waits its turn */
    uint16_t shard;
    bool submitted;
    bool creates_ephemeral;
    size_t body_bytes;
    uint8_t body[];
};

/* The body of a handshake's request: a createSession's, and then a password. That is the client's
 * on the way to the gateway, and the one to give it on the way back. */
enum {
    HANDSHAKE_PASSWORD_AT = sizeof(int32_t),
    HANDSHAKE_BODY_BYTES = HANDSHAKE_PASSWORD_AT + PASSWORD_BYTES,
};

enum stream_entry_kind {
    ENTRY_APPLIED, /* a transaction, with `own` if a client of this member asked for it */
    ENTRY_ANSWER,  /* `error` answers `own`, and there is no more to it */
    ENTRY_SERVE,
    ENTRY_SESSION_TAKEN,
    ENTRY_SESSION_MOVED,
    ENTRY_LIMITS,
};

/* The state of the tree that clients are to see from this entry on. */
struct tree_position {
    uint64_t view;
    int64_t zxid;
    int64_t node_count;
};

struct applied_entry {
    struct tree_position position;
    int64_t session;
    const struct op_outcome *ops;
    uint32_t op_count;
    int32_t type;
};

struct serve_entry {
    struct tree_position position;
    struct tree *tree;
    enum serving_mode mode;
};

/* Any connection of `session` but that of `generation` is to close. */
struct session_taken_entry {
    int64_t session;
    uint64_t generation;
};

/* The session has been resumed on another member. */
struct session_moved_entry {
    int64_t session;
};

/* While a member may be a ZooKeeper, requests are held to the settings' `zookeeper_limits`. */
struct limits_entry {
    bool may_have_zookeeper;
};

struct stream_entry {
    enum stream_entry_kind kind;
    int32_t error;
    struct request *own;
    uint16_t shard; /* whose `own` it is; no other may look at it */
    union {         /* by `kind` */
        struct applied_entry applied;
        struct serve_entry serve;
        struct session_taken_entry taken;
        struct session_moved_entry moved;
        struct limits_entry limits;
    };
};
