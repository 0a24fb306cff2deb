#include "core/membership/parse.h"

#include "core/wire/protocol.h"

#include <inttypes.h>

/* No sum of weights can overflow. */
#define MAX_WEIGHT (INT64_MAX / (MEMBERSHIP_MAX_MEMBERS + 1))

/* A vote carries two memberships, and ZooKeeper reads at most 512 KiB of one. */
#define MAX_HOST_BYTES (160 << 10)

bool is_membership_key(const struct property *p)
{
    return property_starts_with(p, "server.") || property_starts_with(p, "group.") ||
           property_starts_with(p, "weight.");
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    if (a->observer != b->observer)
        return a->observer ? 1 : -1;
    return (a->id > b->id) - (a->id < b->id);
}

static size_t host_bytes(const struct member *member)
{
    size_t bytes = strlen(member->client_host) + strlen(member->secure_host);
    for (size_t i = 0; i < member->address_count; i++)
        bytes += strlen(member->addresses[i].host);
    return bytes;
}

int32_t members_check_limits(const struct member *members, size_t count, struct error *error)
{
    size_t voters = 0, bytes = 0;
    for (size_t i = 0; i < count; i++) {
        voters += !members[i].observer;
        bytes += host_bytes(&members[i]);
    }
    if (voters > MEMBERSHIP_MAX_VOTERS || count > MEMBERSHIP_MAX_MEMBERS) {
        error_set(error, "an ensemble has at most %d participants, and %d members in all",
                  MEMBERSHIP_MAX_VOTERS, MEMBERSHIP_MAX_MEMBERS);
        return ZK_BAD_ARGUMENTS;
    }
    if (bytes > MAX_HOST_BYTES) {
        error_set(error, "the host names of an ensemble take at most %d KiB", MAX_HOST_BYTES >> 10);
        return ZK_BAD_ARGUMENTS;
    }
    return ZK_OK;
}

int32_t membership_from_members(const struct member *members, size_t count, struct membership **out,
                                struct error *error)
{
    int32_t result = members_check_limits(members, count, error);
    if (result != ZK_OK)
        return result;
    struct membership *m = must_zalloc(sizeof *m + count * sizeof *members);
    for (size_t i = 0; i < count; i++)
        m->voter_count += !members[i].observer;
    m->count = count;
    slice_copy(m->members, slice_of(members, count * sizeof *members));
    qsort(m->members, count, sizeof *members, compare_members);
    *out = m;
    return ZK_OK;
}

struct membership *membership_of_one(int64_t id)
{
    struct member only = {.id = id,
                          .address_count = 1,
                          .addresses = {{"localhost", PORT_NONE, PORT_NONE}},
                          .client_port = PORT_NONE,
                          .secure_port = PORT_NONE};
    struct membership *m = NULL;
    struct error unused;
    membership_from_members(&only, 1, &m, &unused);
    return m;
}

static int32_t parse_number(const struct property *p, struct slice text, int64_t *number,
                            struct error *error)
{
    if (text_to_integer(text, 10, number))
        return ZK_OK;
    property_error(p, error, "'%.*s' is not a whole number", SLICE_ARGS(text));
    return ZK_MARSHALLING_ERROR;
}

static int32_t parse_key_number(const struct property *p, int64_t *number, struct error *error)
{
    return parse_number(p, slice_text(strchr(p->key, '.') + 1), number, error);
}

static int32_t parse_server(const struct property *p, struct member *members, size_t *count,
                            struct error *error)
{
    int64_t id;
    int32_t result = parse_key_number(p, &id, error);
    if (result != ZK_OK)
        return result;
    for (size_t i = 0; i < *count; i++) {
        if (members[i].id == id) {
            property_error(p, error, "another line has the id %" PRId64 " too", id);
            return ZK_BAD_ARGUMENTS;
        }
    }
    result = member_parse(id, slice_text(p->value), &members[(*count)++], error);
    if (result != ZK_OK)
        property_error(p, error, "%s", error->text);
    return result;
}

static int32_t parse_servers(const struct properties *set, struct membership **out,
                             struct error *error)
{
    /* One too many is enough for a refusal, and any peer may send a long text. */
    const size_t most = LESSER(set->count, (size_t)MEMBERSHIP_MAX_MEMBERS) + 1;
    struct member *members = must_alloc(most * sizeof *members);
    size_t count = 0;
    int32_t result = ZK_OK;
    for (size_t i = 0; i < set->count && count < most && result == ZK_OK; i++) {
        if (!set->items[i].overridden && property_starts_with(&set->items[i], "server."))
            result = parse_server(&set->items[i], members, &count, error);
    }
    if (result == ZK_OK) {
        result = membership_from_members(members, count, out, error);
        if (result != ZK_OK)
            error_set(error, "%s: %s", set->items[0].origin, error->text);
    }
    free(members);
    return result;
}

static struct member *find_mutable(struct membership *m, int64_t id)
{
    return (struct member *)membership_find(m, id);
}

static int32_t parse_group(const struct property *p, struct membership *m, struct error *error)
{
    int64_t group, id;
    int32_t result = parse_key_number(p, &group, error);
    struct slice rest = slice_text(p->value), part;
    if (result == ZK_OK && rest.size == 0)
        return parse_number(p, rest, &id, error);
    while (result == ZK_OK && text_next_part(&rest, ':', &part)) {
        if ((result = parse_number(p, part, &id, error)) != ZK_OK)
            break;
        struct member *member = find_mutable(m, id);
        if (member == NULL) {
            property_error(p, error, "there is no line server.%" PRId64, id);
            return ZK_MARSHALLING_ERROR;
        }
        if (member->grouped) {
            property_error(p, error, "server.%" PRId64 " is already in a group", id);
            return ZK_BAD_ARGUMENTS;
        }
        member->grouped = true;
        member->group = group;
    }
    return result;
}

static int32_t parse_weight(const struct property *p, struct membership *m, struct error *error)
{
    int64_t id, weight;
    if (parse_key_number(p, &id, error) != ZK_OK ||
        parse_number(p, slice_text(p->value), &weight, error) != ZK_OK)
        return ZK_MARSHALLING_ERROR;
    if (weight < 0 || weight > MAX_WEIGHT) {
        property_error(p, error, "a weight lies between 0 and %" PRId64, MAX_WEIGHT);
        return ZK_BAD_ARGUMENTS;
    }
    /* The weight of a member that has left counts for nothing. */
    struct member *member = find_mutable(m, id);
    if (member != NULL) {
        member->weighted = true;
        member->weight = weight;
    }
    return ZK_OK;
}

static void total_groups(struct membership *m)
{
    for (size_t i = 0; i < m->count; i++) {
        struct member *member = &m->members[i];
        bool first_of_group = member->grouped;
        for (size_t j = 0; member->grouped && j < m->count; j++) {
            if (!m->members[j].grouped || m->members[j].group != member->group)
                continue;
            first_of_group &= j >= i;
            member->group_weight += m->members[j].weight;
            if (j < m->voter_count)
                member->group_voters |= (voter_set)1 << j;
        }
        m->weighty_groups += first_of_group && member->group_weight > 0;
    }
}

static int32_t finish_hierarchy(struct membership *m, const char *origin, struct error *error)
{
    for (struct member *member = m->members; member < m->members + m->count; member++) {
        if (!member->observer && !member->grouped) {
            error_set(error,
                      "%s: server.%" PRId64 " is in no group; with groups or weights, every "
                      "participant needs one",
                      origin, member->id);
            return ZK_BAD_ARGUMENTS;
        }
        if (member->observer && member->grouped && !member->weighted) {
            error_set(error, "%s: server.%" PRId64 " is an observer; take it out of its group",
                      origin, member->id);
            return ZK_MARSHALLING_ERROR;
        }
        if (!member->observer && !member->weighted) {
            member->weighted = true;
            member->weight = 1;
        }
    }
    total_groups(m);
    return ZK_OK;
}

static int32_t parse_other_key(const struct property *p, bool among_others, struct membership *m,
                               struct error *error)
{
    if (is_membership_key(p)) {
        m->hierarchical = true;
        return property_starts_with(p, "group.") ? parse_group(p, m, error)
                                                 : parse_weight(p, m, error);
    }
    if (strcmp(p->key, "version") == 0) {
        if (text_to_integer(slice_text(p->value), 16, &m->version) && m->version >= 0)
            return ZK_OK;
        property_error(p, error, "'%s' is not a hexadecimal number", p->value);
        return ZK_MARSHALLING_ERROR;
    }
    if (among_others)
        return ZK_OK;
    property_error(p, error, "only server.N, group.N and weight.N belong here");
    return ZK_BAD_ARGUMENTS;
}

int32_t membership_from_properties(const struct properties *set, bool among_others,
                                   struct membership **out, struct error *error)
{
    struct membership *m = NULL;
    int32_t result = parse_servers(set, &m, error);
    for (size_t i = 0; i < set->count && result == ZK_OK; i++) {
        if (!set->items[i].overridden && !property_starts_with(&set->items[i], "server."))
            result = parse_other_key(&set->items[i], among_others, m, error);
    }
    if (result == ZK_OK && m->hierarchical)
        result = finish_hierarchy(m, set->items[0].origin, error);
    if (result == ZK_OK)
        *out = m;
    else
        membership_free(m);
    return result;
}

struct membership *membership_parse(struct slice text, struct error *error)
{
    struct properties set = {0};
    struct membership *m = NULL;
    if (properties_parse(&set, text, "membership", error) == 0)
        membership_from_properties(&set, false, &m, error);
    properties_free(&set);
    return m;
}
