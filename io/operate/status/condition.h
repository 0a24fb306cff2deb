/* condition.h: what a member has lost and why it does not serve, as the text that srvr, /readyz and
 * the doctor share.
 *
 * Thread: any. */
#pragma once

#include "io/server/replica/inspect.h"

/* Holds no pointer, so it outlasts the status that it was made from. */
struct condition {
    enum mark_kind mark;
    bool refilling;
    bool waiting;      /* for other members or for the operator */
    char reason[1024]; /* one line; empty unless marked or waiting */
    bool secret_passwords;
    char passwords_reason[128]; /* why they are in ZooKeeper's form; otherwise empty */
};

struct condition condition_of(const struct consensus_status *status);
/* The "Mark:" and "Reason:" lines, each only if it applies. */
void condition_put(const struct condition *condition, struct buffer *out);
