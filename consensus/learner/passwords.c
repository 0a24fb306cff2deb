/* passwords.c: a learner takes on its leader's policy for session passwords. */
#include "consensus/election/election.h"
#include "consensus/learner/following.h"

void passwords_adopt(struct consensus *c)
{
    struct following *f = c->following;
    if (f->passwords.leader_shares) {
        password_policy_copy(&c->passwords.latest, &f->passwords.offered);
        password_policy_free(&f->passwords.offered);
    } else {
        /* If the leader has a policy to share, it is our master that is the ZooKeeper. */
        bool leader_has_one = election_extension_of(c, f->leader_id) >= EXTENSION_PASSWORDS;
        struct known_member leader = {
            .id = leader_has_one ? f->master_id : f->leader_id,
            .software = f->paddock ? SOFTWARE_OLDER_PADDOCK : SOFTWARE_ZOOKEEPER,
        };
        password_policy_follow_other(&c->passwords.latest, f->epoch, leader);
    }
    c->passwords.unstored = f->passwords.adopted = true;
    /* By the ACK of NEWLEADER. */
    f->passwords.acknowledged = c->passwords.latest.version;
}

bool passwords_take_from_leader(struct consensus *c, const struct packet *packet)
{
    struct following *f = c->following;
    if (f->extension < EXTENSION_PASSWORDS)
        return false;
    if (f->stage == FOLLOWING_SYNCING) {
        f->passwords.leader_shares = true;
        return packet->type == PACKET_PASSWORDS &&
               password_policy_read(packet->data, &f->passwords.offered);
    }
    if (!f->passwords.leader_shares)
        return false;
    if (packet->type == PACKET_PASSWORDS) {
        c->passwords.unstored = true;
        return password_policy_read(packet->data, &c->passwords.latest);
    }
    if (!password_policy_read(packet->data, &c->passwords.in_force))
        return false;
    passwords_report(c, true);
    return true;
}

void passwords_acknowledge(struct consensus *c)
{
    struct following *f = c->following;
    int64_t version = c->passwords.latest.version;
    if (!f->passwords.leader_shares || f->passwords.acknowledged == version ||
        !passwords_are_stored(c))
        return;
    packet_put(&f->link->out, PACKET_PASSWORDS, version, SLICE_NULL);
    f->passwords.acknowledged = version;
}

void passwords_go_live(struct consensus *c)
{
    if (c->following->passwords.leader_shares)
        return;
    password_policy_copy(&c->passwords.in_force, &c->passwords.latest);
    passwords_report(c, false);
}

void passwords_forward_switched(struct consensus *c, struct slice ids)
{
    if (c->following->passwords.leader_shares)
        packet_put(&c->following->link->out, PACKET_SWITCHED, -1, ids);
}
