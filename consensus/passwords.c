#include "consensus/state.h"

void passwords_init(struct consensus *c, const struct password_policy *stored)
{
    if (stored == NULL)
        return;
    password_policy_copy(&c->passwords.latest, stored);
    password_policy_copy(&c->passwords.in_force, stored);
}

void passwords_free(struct passwords *p)
{
    password_policy_free(&p->latest);
    password_policy_free(&p->in_force);
}

static bool has_unknown_member(const struct consensus *c, const struct membership *m)
{
    for (size_t i = 0; m != NULL && i < m->count; i++) {
        int64_t id = m->members[i].id;
        if (id != c->id && password_policy_software(&c->passwords.in_force, id) == SOFTWARE_UNKNOWN)
            return true;
    }
    return false;
}

static bool may_have_zookeeper(const struct consensus *c)
{
    return !c->settings->standalone &&
           (password_policy_has_software(&c->passwords.in_force, SOFTWARE_ZOOKEEPER) ||
            has_unknown_member(c, c->active) || has_unknown_member(c, c->proposed));
}

size_t passwords_max_txn_bytes(const struct consensus *c)
{
    return may_have_zookeeper(c) ? c->settings->zookeeper_limits.max_txn_bytes
                                 : c->settings->prepare.max_txn_bytes;
}

void passwords_report(struct consensus *c, bool sync_updates)
{
    const struct passwords_in_force in_force = {
        .policy = &c->passwords.in_force,
        .sync_updates = sync_updates,
        .may_have_zookeeper = may_have_zookeeper(c),
    };
    c->host.passwords_changed(c->host.context, &in_force);
}

bool passwords_are_stored(const struct consensus *c)
{
    return !c->passwords.unstored && !c->passwords.storing;
}

void passwords_store(struct consensus *c)
{
    struct passwords *p = &c->passwords;
    if (!p->unstored || p->storing)
        return;
    p->unstored = false;
    p->storing = true;
    c->host.store_passwords(c->host.context, &p->latest);
}

void consensus_passwords_stored(struct consensus *c)
{
    c->passwords.storing = false;
    wake_now(c);
}

void passwords_put_packet(struct buffer *out, enum packet_type type,
                          const struct password_policy *policy)
{
    size_t begun = packet_begin(out, type, -1);
    password_policy_put(out, policy);
    packet_end(out, begun, SLICE_NULL);
}

void passwords_put_own(const struct consensus *c, struct buffer *out)
{
    put_i32(out, (int32_t)c->settings->session.passwords);
    size_t length_at = put_placeholder(out);
    password_policy_put(out, &c->passwords.latest);
    put_length_at(out, length_at);
}

void passwords_adopt(struct consensus *c)
{
    struct following *f = &c->following;
    if (f->passwords.leader_shares) {
        password_policy_copy(&c->passwords.latest, &f->passwords.offered);
        password_policy_free(&f->passwords.offered);
    } else {
        struct known_member leader = {
            .id = c->election.vote.leader,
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
    struct following *f = &c->following;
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
    struct following *f = &c->following;
    int64_t version = c->passwords.latest.version;
    if (!f->passwords.leader_shares || f->passwords.acknowledged == version ||
        !passwords_are_stored(c))
        return;
    packet_put(&f->link->out, PACKET_PASSWORDS, version, SLICE_NULL);
    f->passwords.acknowledged = version;
}

void passwords_go_live(struct consensus *c)
{
    if (c->following.passwords.leader_shares)
        return;
    password_policy_copy(&c->passwords.in_force, &c->passwords.latest);
    passwords_report(c, false);
}

void consensus_sessions_switched(struct consensus *c, const int64_t *sessions, size_t count)
{
    if (!consensus_is_broadcasting(c))
        return;
    struct buffer ids = {0};
    put_i32(&ids, c->passwords.in_force.tag);
    for (size_t i = 0; i < count; i++)
        put_i64(&ids, sessions[i]);
    if (c->role == PEER_LEADING)
        leader_passwords_note_switched(c, buffer_slice(&ids));
    else if (c->following.passwords.leader_shares)
        packet_put(&c->following.link->out, PACKET_SWITCHED, -1, buffer_slice(&ids));
    buffer_free(&ids);
}
