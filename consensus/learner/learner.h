/* learner.h: following or observing one leader, from the dial to the end of the link. */
#pragma once

#include "consensus/base/state.h"
#include "consensus/wire/heartbeat.h"

/* One serves for all of a member's leaders. */
struct following *following_create(uint32_t random);
void following_destroy(struct following *f);

/* Follows the leader that the election has settled on. */
void following_begin(struct consensus *c);
void following_end(struct consensus *c);
/* Returns what to do next, or NULL to go on following. */
const struct transition *following_advance(struct consensus *c);
/* What an event has asked for, or NULL. */
const struct transition *following_transition(const struct consensus *c);

/* Whether the next leader can tell what became of our submissions. */
bool following_can_hold(const struct consensus *c);
void following_take_heartbeat(struct consensus *c, int64_t id, const struct heartbeat *h);

/* In broadcast: our own clients' requests. */
void forward_submit(struct consensus *c, struct submission *own);
void passwords_forward_switched(struct consensus *c, struct slice ids);

/* Fills in the phase and what is known of the leader. */
void following_describe(const struct consensus *c, struct consensus_status *out);
void following_check(const struct consensus *c);
