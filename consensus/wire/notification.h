/* notification.h: the handshake and the messages of the election port.
 *
 * Memory: slices point into the bytes being read. */
#pragma once

#include "consensus/wire/packet.h"
#include "core/membership/membership.h"

struct vote {
    int64_t leader;
    int64_t zxid;
    int64_t epoch;
};

struct notification {
    int32_t role; /* an enum peer_role */
    struct vote vote;
    int64_t round;
    struct slice membership;
    int32_t extension; /* the sender's version of the extensions, or 0 */
    /* An extension: what the sender has logged and does not know to be committed. May be null. */
    struct slice proposed_membership;
    /* Another: the sender's mark. Its `held_zxid` is how far the sender's own history reaches. */
    bool has_mark;
    struct mark mark;
};

/* Both parsers take what they parsed off the front of `*bytes`. A handshake gives only an id, and
 * hosts with election ports, of which there may be none. */
enum parse_result handshake_parse(struct slice *bytes, struct member *out);
void handshake_put(struct buffer *out, const struct member *self, bool multi_address_enabled);

enum parse_result notification_parse(struct slice *bytes, struct notification *out);
void notification_put(struct buffer *out, const struct notification *n);
