#include "io/client/survey.h"

#include "core/membership/membership.h"
#include "io/client/operator.h"
#include "io/client/requests.h"
#include "io/os/clock.h"

#include <stdio.h>

enum {
    ANSWER_TIMEOUT_MS = 3000
};

static int64_t number_field(struct slice answer, const char *label)
{
    struct slice field = answer_field(answer, label);
    return slice_is_null(field) ? 0 : strtoll((const char *)field.data, NULL, 0);
}

void survey_ask(struct member_stats *member, struct tls_context *tls)
{
    struct buffer text = {0};
    member->reachable = endpoint_ask(&member->address, tls, "srvr", ANSWER_TIMEOUT_MS, &text,
                                     &member->problem) == 0;
    struct slice answer = buffer_slice(&text);
    struct slice mode = answer_field(answer, "Mode: ");
    member->serving = mode.size > 0;
    struct slice reason = answer_field(answer, "Reason: ");
    member->gave_reason = reason.size > 0;
    if (member->gave_reason)
        error_set(&member->problem, "%s: %.*s", member->address.text, SLICE_ARGS(reason));
    else if (member->reachable && !member->serving)
        error_set(&member->problem,
                  "%s: it runs but does not serve; it has no quorum or is syncing",
                  member->address.text);

    snprintf(member->mode, sizeof member->mode, "%.*s", SLICE_ARGS(mode));
    struct slice mark = answer_field(answer, "Mark: ");
    snprintf(member->mark, sizeof member->mark, "%.*s", SLICE_ARGS(mark));
    member->set_aside_bytes = number_field(answer, "Bytes set aside: ");
    member->draining = answer_field(answer, "Draining: ").size > 0;
    member->sessions_to_move = number_field(answer, "Draining: ");
    struct slice version = answer_field(answer, "Zookeeper version: ");
    snprintf(member->version, sizeof member->version, "%.*s", SLICE_ARGS(version));
    *strchrnul(member->version, ',') = 0;
    member->zxid = number_field(answer, "Zxid: ");
    member->connections = number_field(answer, "Connections: ");
    member->outstanding = number_field(answer, "Outstanding: ");
    member->nodes = number_field(answer, "Node count: ");
    buffer_free(&text);
}

json_t *survey_command(const struct client_options *options, const struct member_stats *member,
                       const char *command, const char *post, struct error *error)
{
    if (!member->reachable) {
        /* The caller says where it is. */
        struct slice problem = slice_text(member->problem.text);
        struct slice address = slice_text(member->address.text);
        if (slice_starts_with(problem, address))
            problem = slice_from(problem, address.size + strlen(": "));
        error_set(error, "%.*s", SLICE_ARGS(problem));
        return NULL;
    }
    if (member->serving && !member_is_paddock(member)) {
        error_set(error, "it is a ZooKeeper, which has no such command");
        return NULL;
    }
    return operator_command(options, &member->address, command, post, error);
}

static struct member_stats *add_member(struct survey *survey, int64_t id, struct endpoint address)
{
    survey->members = must_realloc(survey->members, (survey->count + 1) * sizeof *survey->members);
    struct member_stats *member = &survey->members[survey->count++];
    *member = (struct member_stats){.id = id, .address = address, .lag = -1};
    return member;
}

/* A session's id begins with the low byte of its server's id, and its password shows the form in
 * force. */
static struct membership *identify_by_session(const struct client_options *options,
                                              struct survey *survey, struct member_stats *member)
{
    struct client_options direct = *options;
    direct.servers = member->address.text;
    struct error error;
    struct client *client = client_create(&direct, &error);
    if (client == NULL)
        return NULL;
    client_set_deadline(client, clock_now_ms() + ANSWER_TIMEOUT_MS);

    struct slice text;
    struct membership *membership = NULL;
    if (client_connect(client) == ZK_OK)
        survey->passwords = client_state(client)->secret_password ? "secret" : "zookeeper";
    if (client_state(client)->session != 0 && strcmp(member->mode, "standalone") != 0 &&
        client_get(client, "/zookeeper/config", false, &text, NULL) == ZK_OK)
        membership = membership_parse(text, &error);
    for (size_t i = 0; membership != NULL && i < membership->count; i++) {
        if ((uint8_t)membership->members[i].id == (uint64_t)client_state(client)->session >> 56)
            member->id = membership->members[i].id;
    }
    client_destroy(client);
    return membership;
}

static struct membership *identify_by_command(const struct client_options *options,
                                              struct member_stats *member)
{
    struct error error;
    json_t *answer = survey_command(options, member, "membership", NULL, &error);
    const char *text = json_string_value(json_object_get(answer, "membership"));
    struct membership *membership =
        text != NULL ? membership_parse(slice_text(text), &error) : NULL;
    if (membership != NULL)
        member->id = json_integer_value(json_object_get(answer, "member"));
    json_decref(answer);
    return membership;
}

/* Keeps the newest membership. A member that is draining or does not serve gives no session, and
 * one that requires authentication may give a useless one. */
static void identify(const struct client_options *options, struct survey *survey,
                     struct member_stats *member, struct membership **newest)
{
    struct membership *membership =
        member->draining || !member->serving ? NULL : identify_by_session(options, survey, member);
    if (membership == NULL && strcmp(member->mode, "standalone") != 0)
        membership = identify_by_command(options, member);
    if (membership != NULL && (*newest == NULL || membership->version > (*newest)->version)) {
        membership_free(*newest);
        *newest = membership;
    } else {
        membership_free(membership);
    }
}

static struct member_stats *find_member(struct survey *survey, int64_t id, const char *address)
{
    for (size_t i = 0; i < survey->count; i++) {
        struct member_stats *member = &survey->members[i];
        if (address != NULL ? strcmp(member->address.text, address) == 0 : member->id == id)
            return member;
    }
    return NULL;
}

static struct endpoint endpoint_in_line(const struct member *member, bool secure, size_t index,
                                        int32_t fallback_port)
{
    const char *host = secure ? member->secure_host : member->client_host;
    int32_t port = secure ? member->secure_port : member->client_port;
    return endpoint_of(host_is_wildcard(host) ? member->addresses[index].host : host,
                       port != PORT_NONE ? port : fallback_port);
}

struct endpoint member_client_endpoint(const struct member *member)
{
    return endpoint_in_line(member, false, 0, PORT_NONE);
}

struct endpoint member_secure_endpoint(const struct member *member)
{
    return endpoint_in_line(member, true, 0, PORT_NONE);
}

void survey_ask_listed(struct member_stats *stats, const struct member *member, int32_t port,
                       struct tls_context *tls)
{
    stats->address = endpoint_in_line(member, tls != NULL, 0, port);
    survey_ask(stats, tls);
    for (size_t i = 1; i < member->address_count && !stats->reachable; i++) {
        struct member_stats other = *stats;
        other.address = endpoint_in_line(member, tls != NULL, i, port);
        if (strcmp(other.address.text, stats->address.text) != 0)
            survey_ask(&other, tls);
        if (other.reachable)
            *stats = other;
    }
}

static struct member_stats *place_member(struct survey *survey, const struct member *listed,
                                         struct tls_context *tls)
{
    struct member_stats *member = find_member(survey, listed->id, NULL);
    if (member != NULL)
        return member;

    int32_t port = survey->members[0].address.port;
    for (size_t i = 0; i < listed->address_count && member == NULL; i++)
        member = find_member(survey, -1, endpoint_in_line(listed, tls != NULL, i, port).text);
    if (member == NULL) {
        member = add_member(survey, listed->id, (struct endpoint){0});
        survey_ask_listed(member, listed, port, tls);
    } else if (member->id < 0) {
        member->id = listed->id;
        if (!member->reachable && listed->address_count > 1)
            survey_ask_listed(member, listed, port, tls);
    } else {
        member = add_member(survey, listed->id, endpoint_of(member_host(listed), 0));
        error_set(&member->problem, "the client port of member %ld is unknown; list it as a server",
                  listed->id);
    }
    return member;
}

static int compare_members(const void *a, const void *b)
{
    uint64_t first = (uint64_t)((const struct member_stats *)a)->id;
    uint64_t second = (uint64_t)((const struct member_stats *)b)->id;
    return (first > second) - (first < second);
}

static void measure_lag(struct survey *survey, struct tls_context *tls)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct member_stats *member = &survey->members[i];
        bool leads = strcmp(member->mode, "leader") == 0 || strcmp(member->mode, "standalone") == 0;
        if (leads && (survey->leader == NULL || member->zxid > survey->leader->zxid))
            survey->leader = member;
    }
    for (size_t i = 0; survey->leader != NULL && i < survey->count; i++) {
        struct member_stats *member = &survey->members[i];
        int64_t newest = survey->leader->zxid;
        /* It may only seem behind because it was asked before the leader. */
        if (member->serving && member->zxid < newest)
            survey_ask(member, tls);
        if (member->serving)
            member->lag = LESSER(GREATER(newest - member->zxid, 0), (int64_t)zxid_counter(newest));
    }
}

int survey_take(const struct client_options *options, struct survey *out, struct error *error)
{
    struct client *listing = client_create(options, error);
    if (listing == NULL)
        return -1;
    *out = (struct survey){0};
    struct membership *membership = NULL;
    for (size_t i = 0; i < client_state(listing)->server_count; i++) {
        struct member_stats *member = add_member(out, -1, client_state(listing)->servers[i]);
        survey_ask(member, options->tls);
        if (member->reachable)
            identify(options, out, member, &membership);
        /* One member may be listed under two names. */
        if (member->id >= 0 && find_member(out, member->id, NULL) != member)
            out->count--;
    }
    client_destroy(listing);

    for (size_t i = 0; membership != NULL && i < membership->count; i++) {
        const struct member *listed = &membership->members[i];
        place_member(out, listed, options->tls)->observer = listed->observer;
    }
    membership_free(membership);
    if (out->count > 1)
        qsort(out->members, out->count, sizeof *out->members, compare_members);
    measure_lag(out, options->tls);
    return 0;
}

void survey_free(struct survey *survey)
{
    free(survey->members);
    *survey = (struct survey){0};
}
