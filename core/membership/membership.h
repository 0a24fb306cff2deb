/* membership.h: who belongs to an ensemble, and which of them form a quorum. Reads and writes the
 * text of /zookeeper/config. Host names stay text: nothing here looks one up.
 *
 * Thread: any. A value may be changed only before it is shared.
 * Memory: one allocation with no pointers in it; release it with membership_free. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

enum {
    MEMBERSHIP_MAX_VOTERS = 64,
    MEMBERSHIP_MAX_MEMBERS = 255,
    MEMBER_MAX_ADDRESSES = 8,
    HOST_NAME_BYTES = 256, /* with its NUL */
    PORT_NONE = -1,
};

/* Bit i stands for members[i]. Observers have no bit. */
typedef uint64_t voter_set;

/* Where the other members reach one. */
struct member_address {
    char host[HOST_NAME_BYTES]; /* no brackets; IPv6 is spelled out, as in 0:0:0:0:0:0:0:1 */
    int32_t quorum_port;
    int32_t election_port;
};

struct member {
    int64_t id;
    bool observer;
    size_t address_count;                                  /* at least 1 */
    struct member_address addresses[MEMBER_MAX_ADDRESSES]; /* as written, less any repeats */
    char client_host[HOST_NAME_BYTES]; /* 0.0.0.0 when the line gives only a port */
    int32_t client_port;               /* PORT_NONE when the line gives none */
    char secure_host[HOST_NAME_BYTES]; /* likewise for the secure client port */
    int32_t secure_port;

    /* For hierarchical quorums. */
    bool grouped;
    bool weighted;
    int64_t group;
    int64_t weight;
    voter_set group_voters;
    int64_t group_weight;
};

struct membership {
    int64_t version;
    bool hierarchical;
    size_t weighty_groups; /* those whose weight is above 0 */
    size_t voter_count;
    size_t count;
    __extension__ struct member members[]; /* voters by id, then observers by id */
};

/* Takes `server.N`, `group.G`, `weight.N` and `version` lines, in any order; the empty text has no
 * members. Returns NULL and says why for anything else. */
struct membership *membership_parse(struct slice text, struct error *error);
/* Version 0, with `id` as its only voter, on no ports: a standalone server. */
struct membership *membership_of_one(int64_t id);
/* Both accept NULL. */
struct membership *membership_copy(const struct membership *m);
void membership_free(struct membership *m);

/* Appends the text of the config node and of the quorum protocol, which ends `version=<hex>`. */
void membership_format(const struct membership *m, struct buffer *out);
/* Appends what follows `server.N=`. */
void member_format(const struct member *member, struct buffer *out);

/* Whether a listener on this host is on all addresses. NULL is the wildcard too. */
bool host_is_wildcard(const char *host);

/* A server line with a wildcard host says where its member listens, and not how to reach it. */
bool member_has_wildcard(const struct member *member);
bool membership_has_wildcard(const struct membership *m);
/* Whether both name a host for some of the same ids, and never the same one. */
bool membership_names_other_hosts(const struct membership *a, const struct membership *b);
/* Replaces each wildcard with the hosts that `known` has for that member. Ports stay. Returns
 * whether it changed anything. */
bool membership_replace_wildcards(struct membership *m, const struct membership *known);

/* The first member that has more than one address, or NULL. */
const struct member *membership_find_multi_address(const struct membership *m);
/* Whether both have the same hosts and quorum ports, in any order. */
bool member_same_quorum_addresses(const struct member *a, const struct member *b);
/* The one host that stands for a member, as in its Kerberos principal: ZooKeeper takes the last. */
static inline const char *member_host(const struct member *member)
{
    return member->addresses[member->address_count - 1].host;
}

/* The same members, addresses, roles, groups and weights. Versions are not compared. */
bool membership_equal(const struct membership *a, const struct membership *b);
/* NULL for a non-member. */
const struct member *membership_find(const struct membership *m, int64_t id);

/* The set that holds just `id`; empty for an observer or a non-member. */
static inline voter_set membership_voter_bit(const struct membership *m, int64_t id)
{
    for (size_t i = 0; i < m->voter_count; i++) {
        if (m->members[i].id == id)
            return (voter_set)1 << i;
    }
    return 0;
}

static inline bool membership_is_voter(const struct membership *m, int64_t id)
{
    return membership_voter_bit(m, id) != 0;
}

/* The weight that elections go by: 1 for everyone under majority quorums. */
int64_t membership_weight(const struct membership *m, int64_t id);

bool membership_groups_agree(const struct membership *m, voter_set voters);

/* `voters` must be made of this membership's bits. */
static inline bool membership_is_quorum(const struct membership *m, voter_set voters)
{
    if (UNLIKELY(m->hierarchical))
        return membership_groups_agree(m, voters);
    return (size_t)__builtin_popcountll(voters) > m->voter_count / 2;
}

/* The fields of a reconfig request. Null and empty differ: null `new_members` means incremental. */
struct membership_change {
    struct slice joining;
    struct slice leaving;
    struct slice new_members;
    int64_t from_version; /* -1 for any */
};

struct reconfig_rules {
    bool standalone_enabled;
    bool multi_address_enabled;
};

/* Works out the membership that a request asks for, with `zxid` as its version. Returns ZK_OK, or
 * the zk_error for the client with the reason in `why`. The caller checks before it that reconfig
 * is enabled and that none is in progress, and after it that a quorum of *out is in sync. */
int32_t membership_reconfigure(const struct membership *current,
                               const struct membership_change *change, struct reconfig_rules rules,
                               int64_t zxid, struct membership **out, struct error *why);
