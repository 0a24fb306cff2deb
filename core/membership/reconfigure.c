/* The membership that a reconfig request asks for. */
#include "core/membership/parse.h"
#include "core/wire/protocol.h"

#include <inttypes.h>

/* Bounds the leader's work on a request that is not yet known to be authorised. */
#define MAX_REQUEST_BYTES (MEMBERSHIP_MAX_MEMBERS * 1024)

static int32_t replace_members(struct slice new_members, bool standalone_enabled,
                               struct membership **out, struct error *why)
{
    char *lines = slice_strdup(new_members);
    for (size_t i = 0; i < new_members.size; i++) {
        if (lines[i] == ',')
            lines[i] = '\n';
    }
    struct properties set = {0};
    int32_t result = ZK_MARSHALLING_ERROR;
    if (properties_parse(&set, slice_of(lines, new_members.size), "new members", why) == 0)
        result = membership_from_properties(&set, false, out, why);
    properties_free(&set);
    free(lines);
    if (result != ZK_OK)
        return result;

    /* What no server could start with has its own code. */
    size_t voters = (*out)->voter_count;
    if (standalone_enabled ? voters < 2 && (*out)->count > voters : voters == 0) {
        error_set(why, "the new membership has too few participants");
        return ZK_MARSHALLING_ERROR;
    }
    return ZK_OK;
}

struct member_list {
    struct member members[MEMBERSHIP_MAX_MEMBERS + 1];
    size_t count;
};

static void member_list_remove(struct member_list *member_list, int64_t id)
{
    for (size_t i = 0; i < member_list->count; i++) {
        if (member_list->members[i].id == id)
            member_list->members[i] = member_list->members[--member_list->count];
    }
}

static bool listens_on(const struct member *member, const char *host, int32_t port)
{
    if (host_is_wildcard(host) || host_is_loopback(host))
        return false;
    for (size_t i = 0; i < member->address_count; i++) {
        const struct member_address *address = &member->addresses[i];
        if ((port == address->quorum_port || port == address->election_port) &&
            strcasecmp(host, address->host) == 0)
            return true;
    }
    return (port == member->client_port && strcasecmp(host, member->client_host) == 0) ||
           (port == member->secure_port && strcasecmp(host, member->secure_host) == 0);
}

static bool share_an_address(const struct member *a, const struct member *b)
{
    for (size_t i = 0; i < b->address_count; i++) {
        const struct member_address *address = &b->addresses[i];
        if (listens_on(a, address->host, address->quorum_port) ||
            listens_on(a, address->host, address->election_port))
            return true;
    }
    return listens_on(a, b->client_host, b->client_port) ||
           listens_on(a, b->secure_host, b->secure_port);
}

static int32_t parse_id(struct slice text, int64_t *id, struct error *why)
{
    if (text_to_integer(text, 10, id))
        return ZK_OK;
    error_set(why, "'%.*s' is not a server id", SLICE_ARGS(text));
    return ZK_MARSHALLING_ERROR;
}

static int32_t parse_joiner(struct slice text, struct member *joiner, struct error *why)
{
    struct slice parts[3];
    size_t count = 0;
    while (count < ARRAY_COUNT(parts) && text_next_part(&text, '=', &parts[count]))
        count += parts[count].size > 0;
    if (count != 2) {
        error_set(why, "a joining server is written server.N=host:port:port[:role];clientPort");
        return ZK_BAD_ARGUMENTS;
    }
    const uint8_t *dot = memrchr(parts[0].data, '.', parts[0].size);
    size_t id_start = dot != NULL ? (size_t)(dot - parts[0].data) + 1 : 0;
    int64_t id;
    int32_t result = parse_id(slice_from(parts[0], id_start), &id, why);
    if (result == ZK_OK)
        result = member_parse(id, parts[1], joiner, why);
    if (result == ZK_OK && joiner->client_port == PORT_NONE && joiner->secure_port == PORT_NONE) {
        error_set(why, "server.%" PRId64 " needs a client port, after a semicolon", id);
        return ZK_BAD_ARGUMENTS;
    }
    return result;
}

static int32_t member_list_join(struct member_list *member_list, struct slice text,
                                struct error *why)
{
    struct member joiner;
    int32_t result = parse_joiner(text, &joiner, why);
    if (result != ZK_OK)
        return result;
    member_list_remove(member_list, joiner.id);
    for (size_t i = 0; i < member_list->count; i++) {
        const struct member *other = &member_list->members[i];
        if (share_an_address(other, &joiner)) {
            error_set(why, "server.%" PRId64 " has an address of server.%" PRId64, joiner.id,
                      other->id);
            return ZK_BAD_ARGUMENTS;
        }
    }
    member_list->members[member_list->count++] = joiner;
    return ZK_OK;
}

static int32_t amend_members(const struct membership *current,
                             const struct membership_change *change, struct membership **out,
                             struct error *why)
{
    if (current->hierarchical) {
        error_set(why, "an ensemble with groups can only be given a whole new membership");
        return ZK_BAD_ARGUMENTS;
    }
    struct member_list *member_list = must_alloc(sizeof *member_list);
    member_list->count = current->count;
    memcpy(member_list->members, current->members, current->count * sizeof current->members[0]);

    int32_t result = ZK_OK;
    struct slice rest = change->leaving, part;
    while (result == ZK_OK && text_next_part(&rest, ',', &part)) {
        int64_t id;
        if (part.size > 0 && (result = parse_id(part, &id, why)) == ZK_OK)
            member_list_remove(member_list, id);
    }
    rest = change->joining;
    while (result == ZK_OK && member_list->count < ARRAY_COUNT(member_list->members) &&
           text_next_part(&rest, ',', &part)) {
        if (part.size > 0)
            result = member_list_join(member_list, part, why);
    }
    if (result == ZK_OK)
        result = membership_from_members(member_list->members, member_list->count, out, why);
    free(member_list);
    return result;
}

static bool may_be_one_host(const char *a, const char *b)
{
    return host_is_wildcard(a) || host_is_wildcard(b) || strcasecmp(a, b) == 0;
}

/* Such a member could not start, and no setting of its own would help. */
static bool secure_port_is_taken(const struct member *member)
{
    int32_t port = member->secure_port;
    bool taken =
        port == member->client_port && may_be_one_host(member->secure_host, member->client_host);
    for (size_t i = 0; i < member->address_count; i++) {
        const struct member_address *address = &member->addresses[i];
        taken |= (port == address->quorum_port || port == address->election_port) &&
                 may_be_one_host(member->secure_host, address->host);
    }
    return port > 0 && taken;
}

/* An ensemble that already has such lines may go on with them. */
static int32_t check_addresses(const struct membership *current, const struct membership *next,
                               struct reconfig_rules rules, struct error *why)
{
    const struct member *member = membership_find_multi_address(next);
    if (member != NULL && !rules.multi_address_enabled &&
        membership_find_multi_address(current) == NULL) {
        error_set(why,
                  "server.%" PRId64 " has several addresses, which needs "
                  "multiAddress.enabled=true on every member",
                  member->id);
        return ZK_BAD_ARGUMENTS;
    }
    for (member = next->members; member < next->members + next->count; member++) {
        if (member_has_wildcard(member) && !membership_has_wildcard(current)) {
            error_set(why,
                      "server.%" PRId64 " has a wildcard address; name the host at which the "
                      "others reach it",
                      member->id);
            return ZK_BAD_ARGUMENTS;
        }
        if (secure_port_is_taken(member)) {
            error_set(why, "server.%" PRId64 " has port %d twice", member->id, member->secure_port);
            return ZK_BAD_ARGUMENTS;
        }
    }
    /* The hosts that have replaced wildcards count too. */
    return members_check_limits(next->members, next->count, why);
}

int32_t membership_reconfigure(const struct membership *current,
                               const struct membership_change *change, struct reconfig_rules rules,
                               int64_t zxid, struct membership **out, struct error *why)
{
    if (change->from_version != -1 && change->from_version != current->version) {
        error_set(why, "the membership is at version %" PRIx64 ", not %" PRIx64,
                  (uint64_t)current->version, (uint64_t)change->from_version);
        return ZK_BAD_VERSION;
    }
    if (zxid <= current->version) {
        error_set(why, "the membership's version, %" PRIx64 ", is ahead of the zxids",
                  (uint64_t)current->version);
        return ZK_BAD_VERSION;
    }
    if (change->joining.size + change->leaving.size + change->new_members.size >
        MAX_REQUEST_BYTES) {
        error_set(why, "the request is longer than %d bytes", MAX_REQUEST_BYTES);
        return ZK_BAD_ARGUMENTS;
    }
    struct membership *next = NULL;
    int32_t result =
        slice_is_null(change->new_members)
            ? amend_members(current, change, &next, why)
            : replace_members(change->new_members, rules.standalone_enabled, &next, why);
    size_t fewest_voters = rules.standalone_enabled ? 2 : 1;
    if (result == ZK_OK && next->voter_count < fewest_voters) {
        error_set(why, "the new membership needs at least %zu participants", fewest_voters);
        result = ZK_BAD_ARGUMENTS;
    }
    if (result == ZK_OK) {
        membership_replace_wildcards(next, current);
        result = check_addresses(current, next, rules, why);
    }
    if (result != ZK_OK) {
        membership_free(next);
        return result;
    }
    next->version = zxid;
    *out = next;
    return ZK_OK;
}
