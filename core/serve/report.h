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
    bool password_matches; /* SUBMIT_RESUME */
    bool local_session;    /* set in answer to a handshake */
    size_t body_bytes;
    uint8_t body[];
};

enum report_kind {
    REPORT_APPLIED,       /* a transaction, with `own` if a client of this member asked for it */
    REPORT_ANSWER,        /* `error` answers `own` */
    REPORT_SERVE,         /* `mode`, `tree`, `view`, `zxid` and `node_count` */
    REPORT_SESSION_TAKEN, /* any connection of `session` but that of `generation` is to close */
    REPORT_SESSION_MOVED, /* to another member */
};

struct report {
    enum report_kind kind;
    uint16_t desk; /* whose `own` it is; no other may look at it */
    struct request *own;
    int32_t type;
    int32_t error;
    int64_t session;
    int64_t zxid;
    int64_t node_count;
    union {
        uint64_t view;
        uint64_t generation;
    };
    union {
        const struct op_outcome *ops;
        struct tree *tree;
    };
    union {
        size_t op_count;
        enum serving_mode mode;
    };
};
