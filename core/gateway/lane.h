/* lane.h: one reactor's end of the gateway.
 *
 * Thread: that reactor's, unless a function says otherwise. */
#pragma once

#include "core/serve/desk.h"

struct audit_log;
struct gateway;
struct lane;
struct loop;

/* These three are for the thread that starts and stops the reactors. */
struct gateway *gateway_create(const struct settings *settings, struct audit_log *audit,
                               struct loop *consensus_loop, unsigned lane_count);
struct lane *gateway_open_lane(struct gateway *gateway, unsigned index, struct loop *reactor_loop);
void gateway_destroy(struct gateway *gateway);

void lane_submit(struct lane *lane, struct request *request);
/* Hands over the desk's touches, unless earlier ones are still waiting. */
void lane_send_touches(struct lane *lane, struct desk *desk);
/* Gives the desk every report published so far. */
void lane_catch_up(struct lane *lane, struct desk *desk);
/* Says how far the desk has come, and wakes consensus if it has been given work. */
void lane_end_turn(struct lane *lane, const struct desk *desk);
bool lane_has_reports(const struct lane *lane);
