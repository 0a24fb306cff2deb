/* gateway.h: the consensus thread's interface to the reactors. Submissions and session touches come
 * in through it; commits and answers go out on the stream. It keeps local sessions to itself. It
 * does no I/O and reads no clock, so one thread can play every part.
 *
 * Thread: the consensus thread. Each turn: gateway_begin_turn; gateway_next while there is room;
 * gateway_take_touches; the entries below as things happen; gateway_publish. */
#pragma once

#include "core/session/password_policy.h"
#include "core/session/submission.h"
#include "core/txn/apply.h"

struct gateway;

/* Comes before all else, also in the first turn: session ids start from `now_ms`. */
void gateway_begin_turn(struct gateway *gateway, int64_t now_ms);
/* The next submission, taking the reactors in turn, or NULL. Leaving them is the back-pressure.
 * While the member serves no writes the gateway answers them itself, so keep calling. */
struct submission *gateway_next(struct gateway *gateway);
/* Sessions heard from since the last call; valid until the next. Never held back. */
size_t gateway_take_touches(struct gateway *gateway, const struct session_touch **touches);
/* Sessions from before the switch to secret passwords whose clients have since shown that they hold
 * one. Call it after the touches. Valid until the next call of any other function here. */
size_t gateway_take_switched(struct gateway *gateway, const int64_t **sessions);
/* Whether to stay awake. `admitting` is whether the caller has room for submissions. */
bool gateway_has_work(struct gateway *gateway, bool admitting);
/* When gateway_begin_turn is next needed; INT64_MAX if never. */
int64_t gateway_next_deadline_ms(const struct gateway *gateway);

/* Who is told the outcome of a request of the server's own: once, and perhaps at once. */
struct gateway_caller {
    void (*answer)(void *context, int32_t error);
    void *context;
};

/* These two make an operator's request, which is then to be submitted like those of gateway_next.
 * NULL if it has been answered. A session that this member does not know is ZK_UNKNOWN_SESSION. */
struct submission *gateway_evict(struct gateway *gateway, int64_t session,
                                 struct gateway_caller caller);
struct submission *gateway_transfer_leader(int64_t member, struct gateway_caller caller);

/* Copies the policy. Before the first call, passwords are in ZooKeeper's form. */
void gateway_set_passwords(struct gateway *gateway, const struct passwords_in_force *passwords);
/* Shares the tree with the reactors at its current view, or with SERVING_NOTHING and NULL takes
 * it away. A change of tree closes the client connections, and so does a change of mode, except
 * between leading, following and observing. Call it again, with the same mode, after a change to
 * the tree that no transaction made. */
void gateway_serve(struct gateway *gateway, enum serving_mode mode, struct tree *tree);
/* Each transaction applied while serving, with the submission that it answers or NULL. */
void gateway_applied(struct gateway *gateway, const struct txn_outcome *outcome,
                     struct submission *own);
/* Answers a submission that has no transaction. */
void gateway_answer(struct gateway *gateway, struct submission *own, int32_t error);
/* A session that this member may have served has been resumed elsewhere. */
void gateway_session_moved(struct gateway *gateway, int64_t session);
/* Whether the connection that made this submission no longer speaks for its session. */
bool gateway_is_superseded(const struct gateway *gateway, const struct submission *own);
/* Clients are answered until then, and held after that. At first there is no end. */
void gateway_lease(struct gateway *gateway, int64_t until_ms);
/* Makes the entries visible, and wakes the reactors that need them. */
void gateway_publish(struct gateway *gateway);

/* For tree_collect on the tree last shared: UINT64_MAX once no reactor can still read a tree,
 * which is also when a replaced tree may be destroyed. Reactors that lag are woken. */
uint64_t gateway_oldest_view(struct gateway *gateway);
/* Counts the entries so far. Every reactor has seen the first `gateway_entries_seen` of them. */
uint64_t gateway_entries_made(const struct gateway *gateway);
uint64_t gateway_entries_seen(struct gateway *gateway);
