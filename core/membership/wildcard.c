/* Server lines whose host is 0.0.0.0 or [::]. A member's own file often has one, while the files of
 * the others name it. */
#include "core/membership/parse.h"

bool member_has_wildcard(const struct member *member)
{
    for (size_t i = 0; i < member->address_count; i++) {
        if (host_is_wildcard(member->addresses[i].host))
            return true;
    }
    return false;
}

bool membership_has_wildcard(const struct membership *m)
{
    for (size_t i = 0; i < m->count; i++) {
        if (member_has_wildcard(&m->members[i]))
            return true;
    }
    return false;
}

static bool share_a_host(const struct member *a, const struct member *b)
{
    for (size_t i = 0; i < a->address_count; i++) {
        for (size_t j = 0; j < b->address_count; j++) {
            if (strcasecmp(a->addresses[i].host, b->addresses[j].host) == 0)
                return true;
        }
    }
    return false;
}

bool membership_names_other_hosts(const struct membership *a, const struct membership *b)
{
    bool differs = false;
    for (const struct member *member = a->members; member < a->members + a->count; member++) {
        const struct member *other = membership_find(b, member->id);
        if (other == NULL || member_has_wildcard(member) || member_has_wildcard(other))
            continue;
        if (share_a_host(member, other))
            return false;
        differs = true;
    }
    return differs;
}

static bool same_ports(const struct member_address *a, const struct member_address *b)
{
    return a->quorum_port == b->quorum_port && a->election_port == b->election_port;
}

/* The wildcard stands for the known hosts that have its ports, or for all if it has moved. */
static void add_known_hosts(struct member *member, const struct member_address *wildcard,
                            const struct member *known)
{
    bool has_moved = true;
    for (size_t i = 0; i < known->address_count; i++)
        has_moved &= !same_ports(&known->addresses[i], wildcard);
    for (size_t i = 0; i < known->address_count; i++) {
        struct member_address address = known->addresses[i];
        if (!has_moved && !same_ports(&address, wildcard))
            continue;
        address.quorum_port = wildcard->quorum_port;
        address.election_port = wildcard->election_port;
        member_add_address(member, &address);
    }
}

bool membership_replace_wildcards(struct membership *m, const struct membership *known)
{
    bool changed = false;
    for (struct member *member = m->members; member < m->members + m->count; member++) {
        const struct member *named =
            member_has_wildcard(member) ? membership_find(known, member->id) : NULL;
        if (named == NULL || member_has_wildcard(named))
            continue;
        const struct member before = *member;
        member->address_count = 0;
        for (size_t i = 0; i < before.address_count; i++) {
            if (host_is_wildcard(before.addresses[i].host))
                add_known_hosts(member, &before.addresses[i], named);
            else
                member_add_address(member, &before.addresses[i]);
        }
        changed = true;
    }
    return changed;
}
