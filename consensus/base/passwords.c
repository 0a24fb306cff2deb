#include "consensus/base/state.h"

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
            has_unknown_member(c, c->quorum_config.active) ||
            has_unknown_member(c, c->quorum_config.proposed));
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
