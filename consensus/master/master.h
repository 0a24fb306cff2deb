/* master.h: a follower as observer master. It sends observers the history and each commit from its
 * own journal, in the leader's place, for as long as it is in broadcast under one leader. */
#pragma once

#include "consensus/base/state.h"

/* Reads a connection to observerMasterPort, in any role. It waits a little for us to follow. */
extern const struct link_handler observer_handshake_handler;

/* `upstream` leads to the leader, and outlasts this. With `relays` that leader takes RELAY. */
void master_begin(struct consensus *c, struct link *upstream, bool relays);
/* Does nothing unless one has begun. */
void master_end(struct consensus *c);
/* Closes no link. Accepts NULL. */
void master_destroy(struct master *m);

/* The rest may be called only in between. */

/* Returns the oldest position that an observer still needs; UINT64_MAX for none. */
uint64_t master_advance(struct consensus *c);
/* The host's `read_log` has ended. */
void master_note_log_read(struct consensus *c);

/* From the leader, once all that it committed before is applied. False if it is malformed. */
bool master_take_relay(struct consensus *c, const struct packet *packet);
/* Likewise a SYNC or a REVALIDATE. False if that answers a request of our own. */
bool master_take_answer(struct consensus *c, const struct packet *packet);
/* We are forwarding this sync or resume of our own clients. */
void master_note_own(struct consensus *c, const struct submission *own);
void master_note_closed_session(struct consensus *c, struct slice txn);

/* Lists the observers, which it keeps in `learners`. */
void master_describe(const struct consensus *c, struct buffer *learners,
                     struct consensus_status *out);
void master_check(const struct consensus *c);
