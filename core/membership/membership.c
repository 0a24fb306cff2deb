#include "core/membership/parse.h"

#include <inttypes.h>

struct membership *membership_copy(const struct membership *m)
{
    if (m == NULL)
        return NULL;
    size_t bytes = sizeof *m + m->count * sizeof m->members[0];
    return memcpy(must_alloc(bytes), m, bytes);
}

void membership_free(struct membership *m)
{
    free(m);
}

const struct member *membership_find(const struct membership *m, int64_t id)
{
    for (size_t i = 0; i < m->count; i++) {
        if (m->members[i].id == id)
            return &m->members[i];
    }
    return NULL;
}

const struct member *membership_find_multi_address(const struct membership *m)
{
    for (size_t i = 0; i < m->count; i++) {
        if (m->members[i].address_count > 1)
            return &m->members[i];
    }
    return NULL;
}

static bool has_quorum_addresses_of(const struct member *member, const struct member *other)
{
    for (size_t i = 0; i < other->address_count; i++) {
        bool found = false;
        for (size_t j = 0; j < member->address_count && !found; j++)
            found = member->addresses[j].quorum_port == other->addresses[i].quorum_port &&
                    strcasecmp(member->addresses[j].host, other->addresses[i].host) == 0;
        if (!found)
            return false;
    }
    return true;
}

bool member_same_quorum_addresses(const struct member *a, const struct member *b)
{
    return has_quorum_addresses_of(a, b) && has_quorum_addresses_of(b, a);
}

static bool same_addresses(const struct member *a, const struct member *b)
{
    for (size_t i = 0; i < a->address_count; i++) {
        if (!member_has_address(b, &a->addresses[i]))
            return false;
    }
    return a->address_count == b->address_count;
}

static bool member_equal(const struct member *a, const struct member *b)
{
    return a->id == b->id && a->observer == b->observer && same_addresses(a, b) &&
           strcasecmp(a->secure_host, b->secure_host) == 0 && a->secure_port == b->secure_port &&
           strcasecmp(a->client_host, b->client_host) == 0 && a->client_port == b->client_port &&
           a->grouped == b->grouped && a->group == b->group && a->weighted == b->weighted &&
           a->weight == b->weight;
}

bool membership_equal(const struct membership *a, const struct membership *b)
{
    if (a->count != b->count || a->hierarchical != b->hierarchical)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        if (!member_equal(&a->members[i], &b->members[i]))
            return false;
    }
    return true;
}

int64_t membership_weight(const struct membership *m, int64_t id)
{
    if (!m->hierarchical)
        return 1;
    const struct member *member = membership_find(m, id);
    return member != NULL ? member->weight : 0;
}

bool membership_groups_agree(const struct membership *m, voter_set voters)
{
    size_t agreeing_groups = 0;
    while (voters != 0) {
        const struct member *first = &m->members[__builtin_ctzll(voters)];
        int64_t weight = 0;
        for (voter_set left = voters & first->group_voters; left != 0; left &= left - 1)
            weight += m->members[__builtin_ctzll(left)].weight;
        agreeing_groups += weight > first->group_weight / 2;
        voters &= ~first->group_voters;
    }
    return agreeing_groups > m->weighty_groups / 2;
}

static void format_address(const char *host, int32_t port, struct buffer *out)
{
    buffer_printf(out, strchr(host, ':') != NULL ? "[%s]:%d" : "%s:%d", host, port);
}

static int compare_addresses(const void *left, const void *right)
{
    const struct member_address *a = left, *b = right;
    int order = strcmp(a->host, b->host);
    if (order == 0)
        order = a->quorum_port - b->quorum_port;
    return order != 0 ? order : a->election_port - b->election_port;
}

void member_format(const struct member *member, struct buffer *out)
{
    /* ZooKeeper writes them in the order of their hosts. */
    struct member_address sorted[MEMBER_MAX_ADDRESSES];
    memcpy(sorted, member->addresses, member->address_count * sizeof sorted[0]);
    qsort(sorted, member->address_count, sizeof sorted[0], compare_addresses);
    for (size_t i = 0; i < member->address_count; i++) {
        format_address(sorted[i].host, sorted[i].quorum_port, out);
        buffer_printf(out, ":%d%s", sorted[i].election_port,
                      i + 1 < member->address_count ? "|" : "");
    }
    buffer_printf(out, ":%s", member->observer ? "observer" : "participant");
    if (member->client_port != PORT_NONE) {
        buffer_printf(out, ";");
        format_address(member->client_host, member->client_port, out);
    }
    if (member->secure_port != PORT_NONE) {
        buffer_printf(out, "%s", member->client_port != PORT_NONE ? ";" : ";;");
        format_address(member->secure_host, member->secure_port, out);
    }
}

/* ZooKeeper's lines come in the order of a Java hash map keyed by id. */
struct id_list {
    int64_t ids[MEMBERSHIP_MAX_MEMBERS];
    size_t count;
};

static void id_list_add(struct id_list *list, int64_t id)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->ids[i] == id)
            return;
    }
    list->ids[list->count++] = id;
}

static uint32_t java_bucket(int64_t id, uint32_t buckets)
{
    uint32_t hash = (uint32_t)id ^ (uint32_t)((uint64_t)id >> 32);
    return (hash ^ (hash >> 16)) & (buckets - 1);
}

static int compare_by_bucket(const void *left, const void *right, void *buckets)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    uint32_t count = *(const uint32_t *)buckets;
    int order = (int)java_bucket(a, count) - (int)java_bucket(b, count);
    return order != 0 ? order : (a > b) - (a < b);
}

static void id_list_sort(struct id_list *list)
{
    uint32_t buckets = 16;
    while (list->count > buckets / 4 * 3)
        buckets *= 2;
    qsort_r(list->ids, list->count, sizeof list->ids[0], compare_by_bucket, &buckets);
}

static void format_hierarchy(const struct membership *m, struct buffer *out)
{
    struct id_list groups = {0}, grouped = {0}, weighted = {0};
    for (const struct member *member = m->members; member < m->members + m->count; member++) {
        if (member->grouped) {
            id_list_add(&groups, member->group);
            id_list_add(&grouped, member->id);
        }
        if (member->weighted)
            id_list_add(&weighted, member->id);
    }
    id_list_sort(&groups);
    id_list_sort(&grouped);
    id_list_sort(&weighted);

    for (size_t g = 0; g < groups.count; g++) {
        buffer_printf(out, "group.%" PRId64, groups.ids[g]);
        char separator = '=';
        for (size_t i = 0; i < grouped.count; i++) {
            if (membership_find(m, grouped.ids[i])->group != groups.ids[g])
                continue;
            buffer_printf(out, "%c%" PRId64, separator, grouped.ids[i]);
            separator = ':';
        }
        buffer_printf(out, "\n");
    }
    for (size_t i = 0; i < weighted.count; i++) {
        buffer_printf(out, "weight.%" PRId64 "=%" PRId64 "\n", weighted.ids[i],
                      membership_weight(m, weighted.ids[i]));
    }
}

void membership_format(const struct membership *m, struct buffer *out)
{
    struct id_list all = {0};
    for (size_t i = 0; i < m->count; i++)
        id_list_add(&all, m->members[i].id);
    id_list_sort(&all);
    for (size_t i = 0; i < all.count; i++) {
        buffer_printf(out, "server.%" PRId64 "=", all.ids[i]);
        member_format(membership_find(m, all.ids[i]), out);
        buffer_printf(out, "\n");
    }
    if (m->hierarchical)
        format_hierarchy(m, out);
    buffer_printf(out, "version=%" PRIx64, (uint64_t)m->version);
}
