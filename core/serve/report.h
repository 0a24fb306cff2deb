/* report.h: what travels between the reactors and the consensus thread: requests one way, and the
 * other way reports, which every reactor takes in the same order. */
#pragma once

#include "core/session/submission.h"
#include "core/txn/apply.h"

struct caller;

/* A connection's identities at one moment. Only its reactor counts references. */
struct identity_set {
    size_t references;
    struct buffer bytes;
};

/* A request that cannot be answered as it arrives: a write, or whatever is behind one. Its reactor
 * makes and frees it. A submitted one comes back in exactly one report, so a reply is matched to
 * its request by address and never by number. */
struct request {
    struct submission submission;
    struct caller *caller;
    struct request *next;
    struct identity_set *identities;
    uint64_t generation; /* of its connection */
    int64_t arrived_us;
    size_t weight_bytes;
    int32_t xid;
    int32_t opcode;
    int32_t refusal; /* not ZK_OK: the answer is known, and only waits its turn */
    uint16_t desk;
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

enum report_kind {
    REPORT_APPLIED, /* a transaction, with `own` if a client of this member asked for it */
    REPORT_ANSWER,  /* `error` answers `own`, and there is no more to it */
    REPORT_SERVE,
    REPORT_SESSION_TAKEN,
    REPORT_SESSION_MOVED,
    REPORT_LIMITS,
};

/* The state of the tree that clients are to see from this report on. */
struct tree_position {
    uint64_t view;
    int64_t zxid;
    int64_t node_count;
};

struct applied_report {
    struct tree_position position;
    int64_t session;
    const struct op_outcome *ops;
    uint32_t op_count;
    int32_t type;
};

struct serve_report {
    struct tree_position position;
    struct tree *tree;
    enum serving_mode mode;
};

/* Any connection of `session` but that of `generation` is to close. */
struct session_taken_report {
    int64_t session;
    uint64_t generation;
};

/* The session has been resumed on another member. */
struct session_moved_report {
    int64_t session;
};

/* While a member may be a ZooKeeper, requests are held to the settings' `zookeeper_limits`. */
struct limits_report {
    bool may_have_zookeeper;
};

struct report {
    enum report_kind kind;
    int32_t error;
    struct request *own;
    uint16_t desk; /* whose `own` it is; no other may look at it */
    union {        /* by `kind` */
        struct applied_report applied;
        struct serve_report serve;
        struct session_taken_report taken;
        struct session_moved_report moved;
        struct limits_report limits;
    };
};
