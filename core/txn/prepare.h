/* prepare.h: the leader's checks. Turns each write into exactly one transaction, judged against
 * the tree and the transactions that are prepared but not yet applied.
 *
 * Thread: the tree's writer. Memory: lives for one term of leadership, and borrows the tree. */
#pragma once

#include "core/acl/access.h"
#include "core/session/submission.h"
#include "core/txn/apply.h"

struct preparer;

struct prepare_options {
    struct access_policy access;
    bool digests;           /* digest.enabled */
    bool close_session_txn; /* closeSessionTxn.enabled */
    bool enforce_quota;
    bool local_sessions;  /* in an ensemble with localSessionsEnabled */
    size_t max_txn_bytes; /* the largest that ZooKeeper can read back */
};

/* What the leader knows and the request does not. */
struct prepare_context {
    int64_t zxid;
    int64_t time_ms;
    /* From session_tracker_check. ZK_UNKNOWN_SESSION is reported as ZooKeeper does: as an expired
     * session, unless `foreign_session` lets the write pass as one of a local session. */
    int32_t session_error;
    bool foreign_session;
};

struct preparer *preparer_create(struct tree *tree, const struct prepare_options *options);
void preparer_destroy(struct preparer *p);
/* Replaces the option of that name. */
void preparer_set_max_txn_bytes(struct preparer *p, size_t max_txn_bytes);
/* tree_apply in exact mode, for the oldest transaction that was prepared and is not yet applied. */
enum apply_status preparer_apply(struct preparer *p, struct slice txn, struct txn_outcome *outcome);

/* Appends the transaction for any opcode and any body; a refusal gives an error transaction or a
 * failed multi. Returns the zk_error. createSession, closeSession and deleteContainer (whose body
 * is a path, and whose session is 0) skip the session check. A reconfig is ZK_UNIMPLEMENTED. */
int32_t prepare_write(struct preparer *p, const struct write_request *request,
                      const struct prepare_context *context, struct buffer *txn);
/* Appends an error transaction. */
void prepare_refusal(const struct write_request *request, const struct prepare_context *context,
                     int32_t error, struct buffer *txn);
/* The last step of a reconfig that passed the leader's other checks: needs WRITE on the config
 * node. Appends the reconfig or a refusal, and returns the zk_error. */
int32_t prepare_reconfig(struct preparer *p, const struct write_request *request,
                         const struct prepare_context *context, struct slice membership_text,
                         struct buffer *txn);

/* Calls `due` with the path of each container and TTL node that should be deleted, up to `most` of
 * them. `due` must not apply transactions. A `never_used_ms` of 0 keeps unused containers. */
void preparer_find_reapable(struct preparer *p, int64_t wall_ms, int64_t never_used_ms, size_t most,
                            void (*due)(void *context, struct slice path), void *context);
