/* observers.h: an observer master's own state. Private to this folder.
 *
 * An observer's other packets are either relayed to the leader and back (relay.c), or answered
 * here (proxy.c). Both put what it is to be sent in its queue, where a COMMIT stands for all the
 * transactions up to its zxid. */
#pragma once

#include "consensus/base/history.h"
#include "consensus/master/master.h"

enum observer_stage {
    OBSERVER_GREETED,
    OBSERVER_EPOCH_ACKED,
    OBSERVER_SYNCING,
    OBSERVER_NEW_LEADER_SENT,
    OBSERVER_LIVE,
};

struct observer {
    struct list in_list;
    struct recipient to;
    int64_t channel; /* names this link to the leader; never used twice */
    bool marked;
    enum observer_stage stage;
    int64_t stage_ms;
    enum log_lookup log_lookup;
    struct send_progress progress;
    struct fifo queue; /* whole packets */

    /* Journal positions, from OBSERVER_SYNCING on. base <= sent <= applied. */
    uint64_t sync_point;
    uint64_t sent;
};

struct master {
    struct link *upstream;
    bool relays;
    struct list observers;
    int64_t last_channel;

    /* Unless it relays. The fifos hold the channel that each answer is for; 0 is our own. */
    struct fifo syncs;
    struct fifo verdicts;
    struct session_tracker *owners; /* serves as a map, from a resumed session to its channel */
    int64_t ping_ms;
};

static inline struct observer *observer_of(struct list *in_list)
{
    return CONTAINER_OF(in_list, struct observer, in_list);
}

/* master.c */

/* NULL if its link has ended. */
struct observer *master_find(const struct consensus *c, int64_t channel);
void observer_enter(struct consensus *c, struct observer *o, enum observer_stage stage);
void observer_drop(struct consensus *c, struct observer *o, const char *why);

/* delivery.c */

/* Sends as much of its queue as we have applied and its link takes. May drop it. */
void delivery_advance(struct consensus *c, struct observer *o);

/* relay.c */

void relay_to_leader(struct consensus *c, const struct observer *o, struct slice bytes);
void relay_close(struct consensus *c, const struct observer *o);

/* proxy.c */

void proxy_greet(struct observer *o);
/* False if the packet is malformed or out of place. */
bool proxy_take_packet(struct consensus *c, struct observer *o, const struct packet *packet);
void proxy_ping_when_due(struct consensus *c);
