/* passwords.h: how members agree on one policy for session passwords. Private to consensus.
 *
 * The policy is one value with a version. Each learner reports its own with its promise, and the
 * leader goes on from the latest. A version comes into force once a quorum has stored it, so every
 * later leader finds it or a successor. A member stores a policy of each epoch before that epoch
 * becomes current, which is how it later sees that another server has run on its files. */
#pragma once

#include "consensus/wire/packet.h"
#include "core/session/password_policy.h"

struct consensus;

struct passwords {
    struct password_policy latest; /* stored, or about to be */
    struct password_policy in_force;
    bool unstored;
    bool storing;
};

void passwords_init(struct consensus *c, const struct password_policy *stored);
void passwords_free(struct passwords *p);
/* Tells the host of `in_force`. */
void passwords_report(struct consensus *c, bool sync_updates);
bool passwords_are_stored(const struct consensus *c);
/* Starts to store `latest`, if that is needed. */
void passwords_store(struct consensus *c);
void passwords_put_packet(struct buffer *out, enum packet_type type,
                          const struct password_policy *policy);

/* The end of an ACKEPOCH. */
void passwords_put_own(const struct consensus *c, struct buffer *out);
/* The limit in force, which is lower while a member may be a ZooKeeper. */
size_t passwords_max_txn_bytes(const struct consensus *c);
