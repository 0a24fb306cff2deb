/* member.h: one member's part in the ensemble: election, ZAB, and the tree's writes. It does no
 * I/O and reads no clock. Its host feeds it events and carries out what it asks.
 *
 * A turn of the host's loop is: consensus_set_time; any events; consensus_flush. The host starts
 * the log write and publishes the stream after that, and comes back by consensus_deadline_ms.
 *
 * Thread: one, which is the tree's writer. No function of the host may call back into consensus:
 * an outcome that is known at once, such as a failed dial, is reported later as an event.
 * Memory: slices and memberships that are passed either way last only for the call. */
#pragma once

#include "consensus/base/host.h"
#include "consensus/base/status.h"

struct consensus;

/* What recovery found. */
struct consensus_start {
    struct tree *tree; /* now consensus's; its zxid is the end of the log, which must be durable */
    struct mark mark;  /* already on disk */
    int64_t accepted_epoch;
    int64_t current_epoch;
    /* May be empty. The last transactions replayed, each with an i32 length before it, ending at
     * the tree's zxid. They let a leader that has just started send a DIFF instead of a SNAP. */
    struct slice recent_txns;
    const struct password_policy *passwords; /* after password_policy_recover; NULL for none */
};

/* Asks nothing of the host before the first consensus_flush. Copies all three structs. */
struct consensus *consensus_create(const struct consensus_options *options,
                                   const struct consensus_host *host,
                                   const struct consensus_start *start);
/* Retires its trees and calls nothing else: links, jobs and submissions are left to the host. */
void consensus_destroy(struct consensus *c);

/* `now_ms` is monotonic. `wall_ms`, since 1970, only stamps transactions and ages TTL nodes. */
void consensus_set_time(struct consensus *c, int64_t now_ms, int64_t wall_ms);
/* Runs timers, commits, and sends what the turn's events produced. Its work is bounded. */
void consensus_flush(struct consensus *c);
/* When a turn is next needed with no event: not after `now_ms` if work is left; INT64_MAX if never.
 */
int64_t consensus_deadline_ms(const struct consensus *c);

/* Listen on the ports all the time, in any role. LINK_NONE means too many: close the socket. */
link_id consensus_link_accepted(struct consensus *c, enum peer_port port);
void consensus_link_up(struct consensus *c, link_id id);
/* Takes bytes, cut anywhere, and returns how many. That is all of them unless `authenticate` was
 * called, in which case the rest is the start of SASL. Never pause a peer's socket. */
size_t consensus_link_bytes(struct consensus *c, link_id id, struct slice bytes);
void consensus_link_closed(struct consensus *c, link_id id);

/* Every appended transaction up to and including `zxid` is on disk. */
void consensus_log_durable(struct consensus *c, int64_t zxid);
/* `txns` holds, each with an i32 length before it, every transaction after `base_zxid` up to the
 * one asked for; `base_zxid` is the last in the history at or below `after_zxid`. It is empty if
 * the log cannot vouch for that, or it is too much. Consensus takes the bytes, or frees them. */
void consensus_log_read(struct consensus *c, int64_t base_zxid, struct buffer *txns);
/* `tree` becomes consensus's. It is NULL for the jobs that have no result. */
void consensus_job_done(struct consensus *c, struct tree *tree);
void consensus_passwords_stored(struct consensus *c);

/* Whether to admit another submission. True while nothing is served: they are refused at once. */
bool consensus_has_room(const struct consensus *c);
/* The answer may come before this returns. The cxid
 * in the answering transaction need not be the client's. */
void consensus_submit(struct consensus *c, struct submission *submission);
void consensus_touch(struct consensus *c, const struct session_touch *touches, size_t count);
/* Their clients hold the secret password, so every member is to refuse the other for them. */
void consensus_sessions_switched(struct consensus *c, const int64_t *sessions, size_t count);

/* For SIGTERM. A leader first hands over if it can, which takes one tick at most. Ends in
 * `stopped`, perhaps before this returns. */
void consensus_stop(struct consensus *c);

/* For tree_collect, and for pins of the host's own. Take a snapshot only while `serve` has the tree
 * in a mode other than read-only, or consensus_is_broadcasting: at other times it may hold what is
 * not committed. */
struct tree *consensus_tree(const struct consensus *c);
/* True also for a leader that serves no clients (leaderServes=no). */
bool consensus_is_broadcasting(const struct consensus *c);

void consensus_status(struct consensus *c, struct consensus_status *out);
/* Asserts the invariants that the headers state. For tests: call it between any two other calls. */
void consensus_check(const struct consensus *c);
