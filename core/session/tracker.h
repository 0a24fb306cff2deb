/* tracker.h: which sessions live, who owns each, and when each expires.
 *
 * Thread: its owner's. Times are on the caller's monotonic clock. */
#pragma once

#include "core/base/check.h"

struct session_tracker;

/* Owners are numbers of the caller's choosing, one for each link. */
#define SESSION_UNOWNED 0

struct session_tracker *session_tracker_create(int32_t tick_ms);
void session_tracker_destroy(struct session_tracker *t);

/* Starts to track a session, or renews one that is tracked and gives it this owner. */
void session_tracker_add(struct session_tracker *t, int64_t id, int32_t timeout_ms, uint64_t owner,
                         int64_t now_ms);
/* Renews, with this timeout. False if the session is unknown or closing. */
bool session_tracker_touch(struct session_tracker *t, int64_t id, int32_t timeout_ms,
                           int64_t now_ms);
/* Returns the previous owner. The session must be tracked. */
uint64_t session_tracker_set_owner(struct session_tracker *t, int64_t id, uint64_t owner);
/* ZK_OK, ZK_UNKNOWN_SESSION, ZK_SESSION_EXPIRED if it is closing, or ZK_SESSION_MOVED. An unowned
 * session becomes this owner's. */
int32_t session_tracker_check(struct session_tracker *t, int64_t id, uint64_t owner);
/* These two ignore a session that is not tracked. */
void session_tracker_set_closing(struct session_tracker *t, int64_t id);
void session_tracker_remove(struct session_tracker *t, int64_t id);

/* INT64_MAX if nothing can expire. */
int64_t session_tracker_next_deadline_ms(const struct session_tracker *t);
/* Marks one overdue session as closing and gives its id. False if none is overdue. */
bool session_tracker_take_expired(struct session_tracker *t, int64_t now_ms, int64_t *id);

size_t session_tracker_count(const struct session_tracker *t);
/* Visits the sessions that are not closing, soonest deadline first. */
void session_tracker_each(const struct session_tracker *t,
                          void (*visit)(void *context, int64_t id, int32_t timeout_ms,
                                        int64_t deadline_ms),
                          void *context);
