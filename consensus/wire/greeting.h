/* greeting.h: FOLLOWERINFO and OBSERVERINFO, with which a learner opens its link. */
#pragma once

#include "consensus/wire/packet.h"

struct greeting {
    int64_t id;
    bool observer;
    int64_t accepted_epoch;
    int64_t membership_version;
    int32_t extension; /* its version of the extensions, or 0 */
    struct mark mark;
    int64_t leader_id; /* that it expects an observer master to follow; or -1 */
};

void greeting_put(struct buffer *out, const struct greeting *g);
/* Takes it off the front of `*bytes`. Any other packet is bad. */
enum parse_result greeting_parse(struct slice *bytes, bool with_extensions, struct greeting *out);
