/* leader.h: one term of leadership, from discovery to its end. */
#pragma once

#include "consensus/base/state.h"
#include "consensus/wire/heartbeat.h"

/* Reads a connection to the quorum port, in any role. It waits a little for a term to begin. */
extern const struct link_handler learner_handshake_handler;

void leader_begin(struct consensus *c);
void leader_end(struct consensus *c);
/* Closes no link. Accepts NULL. */
void term_destroy(struct term *term);
/* Returns what to do next, or NULL to go on leading. */
const struct transition *leader_advance(struct consensus *c);
/* What an event has asked for, or NULL. */
const struct transition *leader_transition(const struct consensus *c);

/* Whether the next leader may be one that can tell what became of our submissions. */
bool leader_can_hold(const struct consensus *c);
void leader_take_heartbeat(struct consensus *c, int64_t id, const struct heartbeat *h);

/* False once the term is being brought to an end, and at times while writers are slowed. */
bool leader_takes_requests(const struct consensus *c);
/* In broadcast: our own clients' requests, and their signs of life. */
void broadcast_submit(struct consensus *c, struct submission *own);
void sessions_touch(struct consensus *c, struct session_touch touch);
void leader_passwords_note_switched(struct consensus *c, struct slice ids);
/* The host's `read_log` has ended. */
void feed_note_log_read(struct consensus *c);
/* False if nobody can take over. */
bool handover_before_stopping(struct consensus *c);

/* Fills in the phase, the sessions and the learners, which it keeps in `learners`. */
void leader_describe(const struct consensus *c, struct buffer *learners,
                     struct consensus_status *out);
void leader_check(const struct consensus *c);
