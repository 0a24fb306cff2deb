/* passwords.h: how members agree on one policy for session passwords. Private to consensus.
 *
 * The policy is one value with a version. Each learner reports its own with its promise, and the
 * leader goes on from the latest. A version comes into force once a quorum has stored it, so every
 * later leader finds it or a successor. A member stores a policy of each epoch before that epoch
 * becomes current, which is how it later sees that another server has run on its files. */
#pragma once

#include "consensus/link.h"
#include "consensus/wire/packet.h"

struct passwords {
    struct password_policy latest; /* stored, or about to be */
    struct password_policy in_force;
    bool unstored;
    bool storing;
};

/* What a leader keeps for one term. */
struct term_passwords {
    bool decided;      /* `latest` is of this term */
    bool is_in_force;  /* and so is `in_force` */
    int64_t review_ms; /* when to decide again */

    struct buffer switched; /* session ids that are yet to be added */
    bool has_pruned;
    int64_t switched_ms; /* not before */
};

/* What a leader keeps for one learner. The numbers are versions, or 0. */
struct learner_passwords {
    struct known_member seen; /* from its promise on */
    int64_t first_counted;    /* the first that takes it into account */
    int64_t sent;
    int64_t stored;
    int64_t told_in_force;
};

/* What a learner keeps for one leader. */
struct following_passwords {
    struct password_policy offered; /* with the history; it counts only once that is ours */
    bool leader_shares;
    bool adopted;
    int64_t acknowledged;
};

/* passwords.c: any role, and the learner's part. */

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
/* Makes the leader's policy ours, or notes that it has none to share. */
void passwords_adopt(struct consensus *c);
/* False if the packet is malformed or out of place. */
bool passwords_take_from_leader(struct consensus *c, const struct packet *packet);
void passwords_acknowledge(struct consensus *c);
void passwords_go_live(struct consensus *c);

/* leader/passwords.c. The `take` functions return false as above. */

bool leader_passwords_take_promise(struct consensus *c, struct learner *l, struct reader *rest);
bool leader_passwords_take(struct consensus *c, struct learner *l, const struct packet *packet);
void leader_passwords_note_switched(struct consensus *c, struct slice ids);
/* Once a quorum has promised. */
void leader_passwords_decide(struct consensus *c);
void leader_passwords_advance(struct consensus *c);
/* Just before NEWLEADER. */
void leader_passwords_offer(struct consensus *c, struct learner *l);
/* Whether a policy that takes this learner into account is in force, and it has been told. */
bool leader_passwords_admit(const struct consensus *c, const struct learner *l);
/* The limit in force, which is lower while a member may be a ZooKeeper. */
size_t passwords_max_txn_bytes(const struct consensus *c);
