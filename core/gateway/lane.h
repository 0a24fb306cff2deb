/* lane.h: one reactor's end of the gateway.
 *
 * Thread: that reactor's, unless a function says otherwise. */
#pragma once

#include "core/serve/desk.h"

struct gateway;
struct lane;

/* All that the gateway needs of the world. */
struct gateway_host {
    /* Called on any thread, with `consensus_thread` or the `reactor_thread` of a lane. */
    void (*wake)(void *thread);
    void *consensus_thread;

    /* With a NULL `audit` these two are not called. They run on the consensus thread. */
    void *audit;
    /* A write by one of this member's own clients. */
    void (*audit_write)(void *audit, const struct write_request *request,
                        const struct txn_outcome *outcome);
    /* The close of any session. */
    void (*audit_session_end)(void *audit, const struct txn_outcome *outcome);
};

/* These three are for the thread that starts and stops the reactors. `host` is copied. */
struct gateway *gateway_create(const struct settings *settings, const struct gateway_host *host,
                               unsigned lane_count);
struct lane *gateway_open_lane(struct gateway *gateway, unsigned index, void *reactor_thread);
void gateway_destroy(struct gateway *gateway);

void lane_submit(struct lane *lane, struct request *request);
/* Hands over the desk's touches, unless earlier ones are still waiting. */
void lane_send_touches(struct lane *lane, struct desk *desk);
/* Gives the desk every report published so far. */
void lane_catch_up(struct lane *lane, struct desk *desk);
/* Says how far the desk has come, and wakes consensus if it has been given work. */
void lane_end_turn(struct lane *lane, const struct desk *desk);
bool lane_has_reports(const struct lane *lane);
