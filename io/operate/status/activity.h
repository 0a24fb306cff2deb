/* activity.h: the busiest clients and paths, and the slow requests, as JSON for `paddock top` and
 * the doctor. All of it is for operators.
 *
 * Thread: any that has no loop of its own. */
#pragma once

#include "io/operate/status/session_order.h"

struct server_parts;

/* This member's. Each list has at most `limit` entries, and `order` is that of the clients. */
json_t *activity_of(const struct server_parts *server, enum session_order order, size_t limit);
/* The same for an ensemble, from an array of the members'. */
json_t *activity_merge(const json_t *members, enum session_order order, size_t limit);
