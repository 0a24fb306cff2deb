/* submission.h: what a member's own clients ask of the ensemble.
 *
 * Memory: lent to consensus until it is answered, which happens exactly once. Writes and syncs
 * are answered in the order they were submitted, unless their connection is lost. */
#pragma once

#include "core/base/list.h"
#include "core/base/slice.h"

/* What a reactor has worked out to spare the leader's thread, for a lone create or setData. */
struct write_preview {
    bool is_known; /* and then the path is valid, and is not the root */
    uint32_t content_crc;
    uint64_t path_hash;
};

struct write_request {
    int64_t session;
    int32_t cxid;
    int32_t opcode;
    struct slice body;       /* the client's, less xid and opcode */
    struct slice identities; /* in wire form; null for session requests */
    struct write_preview preview;
};

/* One byte, since submissions cross between cores. */
enum __attribute__((packed)) submission_kind {
    /* Answered by its transaction. Includes createSession and closeSession. The body is known to
     * decode, and is safe to forward to any leader. */
    SUBMIT_WRITE,
    /* Answered with ZK_OK once all that was committed before it is applied here. */
    SUBMIT_SYNC,
    /* The password was right. Answered with ZK_OK or ZK_SESSION_EXPIRED, once the writes that the
     * session's earlier connections got proposed are applied here. */
    SUBMIT_RESUME,
    /* The caller has the permission. Answered with ZK_OK once the hand-over has begun. */
    SUBMIT_TRANSFER_LEADER,
};

/* Any kind is answered with ZK_CONNECTION_LOSS if the member stops serving first. */
struct submission {
    enum submission_kind kind;
    bool local_session; /* known to this member only */
    int32_t timeout_ms; /* the session's */
    struct write_request request;
    int64_t target_member; /* SUBMIT_TRANSFER_LEADER */

    /* For consensus to use while it holds the submission. */
    struct list link;
    uint64_t position; /* on a leader, a write's place in the journal; 0 until it is proposed */
    int64_t zxid;      /* and its zxid, which outlasts the term */
    int32_t verdict;   /* on a leader, the answer to any other kind */
    int32_t forwarded_cxid; /* on a learner; 0 until it is forwarded */
};

enum serving_mode {
    SERVING_NOTHING,
    SERVING_STANDALONE,
    SERVING_LEADER,
    SERVING_FOLLOWER,
    SERVING_OBSERVER,
    SERVING_READ_ONLY,
};

static inline bool mode_leads(enum serving_mode mode)
{
    return mode == SERVING_STANDALONE || mode == SERVING_LEADER;
}

/* A member goes from one of these to another with its connections open. */
static inline bool mode_is_in_quorum(enum serving_mode mode)
{
    return mode == SERVING_LEADER || mode == SERVING_FOLLOWER || mode == SERVING_OBSERVER;
}

static inline bool modes_share_connections(enum serving_mode a, enum serving_mode b)
{
    return a == b || (mode_is_in_quorum(a) && mode_is_in_quorum(b));
}

struct session_touch {
    int64_t session;
    int32_t timeout_ms;
};
