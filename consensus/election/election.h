/* election.h: finds a leader. The election only proposes one: discovery decides whether it may
 * lead, so a wrong guess here costs time and nothing else. It goes on answering peers in every
 * role. */
#pragma once

#include "consensus/base/state.h"
#include "consensus/wire/heartbeat.h"

/* Reads a connection to the election port. */
extern const struct link_handler peer_handshake_handler;

typedef void heartbeat_handler(struct consensus *c, int64_t id, const struct heartbeat *h);

struct election *election_create(heartbeat_handler *on_heartbeat);
void election_destroy(struct election *e);

/* These three follow the member's changes of role and phase. */
void election_begin(struct consensus *c);
void election_settle(struct consensus *c, struct vote vote);
void election_reach_broadcast(struct consensus *c);
/* The leader that we had settled on may be frozen, with its sockets open. */
void election_suspect_leader(struct consensus *c);
/* Keeps us from joining the leader that we had settled on, while it leads this epoch. */
void election_shun_leader(struct consensus *c, int64_t epoch);

/* While looking. Returns what to do next, or NULL. */
const struct transition *election_advance(struct consensus *c);
/* What an event has asked for, or NULL. It lasts until election_begin or election_settle. */
const struct transition *election_transition(const struct consensus *c);

/* The vote that we settled on. */
struct vote election_result(const struct consensus *c);
/* Whether we gave it though we are marked, because too few unmarked voters are left. */
bool election_yielded(const struct consensus *c);
/* NULL unless it is up. */
struct link *election_link_to(const struct consensus *c, int64_t id);
/* Dials it, unless a dial is under way or its link has been heard since then. */
void election_redial(struct consensus *c, int64_t id, int64_t since_ms);
/* The version of the extensions that its last vote showed, or -1 if we have none of its. */
int32_t election_extension_of(const struct consensus *c, int64_t id);
/* Its line in any membership that we know of, or NULL. */
const struct member *election_locate(const struct consensus *c, int64_t id);
/* Replaces the text in `out` with why we have no leader. It is empty in an ordinary election. */
void election_explain(const struct consensus *c, struct buffer *out);

void election_check(const struct consensus *c);
