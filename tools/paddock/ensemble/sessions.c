/* Lists the ensemble's sessions, and ends them. */
#include "core/tree/path.h"
#include "io/os/address.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/ensemble/members.h"
#include "tools/paddock/ensemble/session_table.h"

#include <event2/http.h>

#define SESSION_IS "a session's id, such as 0x100000a2f3c0000"

static void add_parameter(struct buffer *command, const char *name, const char *value)
{
    if (value == NULL)
        return;
    char *encoded = evhttp_uriencode(value, -1, false);
    ASSERT(encoded != NULL);
    buffer_printf(command, "&%s=%s", name, encoded);
    free(encoded);
}

/* A connection says more than the tree, and of two the newer is the one that counts. */
static bool supersedes(const json_t *row, const json_t *known)
{
    return known == NULL ||
           (json_is_string(json_object_get(row, "address")) &&
            (!json_is_string(json_object_get(known, "address")) ||
             json_number_at(row, "connected_ms") < json_number_at(known, "connected_ms")));
}

static void take_rows(json_t *by_id, const json_t *answer)
{
    const json_t *rows = json_object_get(answer, "sessions");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const char *id = json_text_at(row, "session", "");
        if (supersedes(row, json_object_get(by_id, id)))
            json_object_set(by_id, id, row);
    }
}

/* The rows of `only`, or of every member if that is NULL. The first to answer also lists the
 * sessions that it has no connection for; it is the first so that they are not the newest. */
static json_t *gather(struct members *members, const struct member_stats *only, const char *filter)
{
    json_t *by_id = json_object();
    bool wants_all = only == NULL;
    for (size_t i = 0; i < members->survey.count; i++) {
        const struct member_stats *member = &members->survey.members[i];
        if (only != NULL && member != only)
            continue;
        char *command = must_format("sessions?all=%s%s", wants_all ? "true" : "false", filter);
        json_t *answer = members_ask(members, member, command, NULL);
        wants_all &= answer == NULL;
        take_rows(by_id, answer);
        json_decref(answer);
        free(command);
    }
    json_t *rows = json_array();
    for (void *each = json_object_iter(by_id); each != NULL;
         each = json_object_iter_next(by_id, each))
        json_array_append(rows, json_object_iter_value(each));
    json_decref(by_id);
    return rows;
}

/* One member looks the node up, so that the others are all asked about the same session. */
static int add_owner(struct members *members, const char *path, struct buffer *filter)
{
    const struct call *call = members->call;
    char *whole = client_server_path(call->client, path);
    struct buffer command = {0};
    buffer_printf(&command, "sessions?all=true");
    add_parameter(&command, "owner", whole);
    free(whole);

    struct error error, cause = {""};
    json_t *answer = NULL;
    for (size_t i = 0; i < members->survey.count && answer == NULL; i++) {
        const struct member_stats *member = &members->survey.members[i];
        answer = survey_command(&call->tool->client_options, member, (const char *)command.data,
                                NULL, &error);
        /* A member that lags may lack the node, so the others are still asked. */
        if (answer == NULL && (i == 0 || strcmp(error.text, NO_SUCH_NODE_TEXT) == 0 ||
                               strcmp(error.text, NOT_EPHEMERAL_TEXT) == 0))
            cause = error;
    }
    buffer_free(&command);
    const char *owner =
        json_text_at(json_array_get(json_object_get(answer, "sessions"), 0), "session", NULL);
    add_parameter(filter, "session", owner);
    int status = owner != NULL
                     ? 0
                     : complain("%s: %s", path, answer != NULL ? NO_SUCH_NODE_TEXT : cause.text);
    json_decref(answer);
    return status;
}

static int check_filters(const struct call *call)
{
    const char *owner = option_text(call, "owner"), *session = option_text(call, "session");
    const char *address = option_text(call, "address");
    int64_t id;
    union address parsed;
    if (owner != NULL && session != NULL)
        return call_misused(call, "--owner and --session each name a session; give one of them");
    if (owner != NULL && !path_is_valid(slice_text(owner)))
        return call_misused(call, "--owner takes a node's path, not \"%s\"", owner);
    if (session != NULL && !session_id_parse(session, &id))
        return call_misused(call, "--session takes " SESSION_IS ", not \"%s\"", session);
    if (address != NULL && !address_parse(address, 0, &parsed))
        return call_misused(call, "--address takes an IP address, not \"%s\"", address);
    return 0;
}

static void show(const struct members *members, json_t *rows, enum session_order order)
{
    const struct call *call = members->call;
    size_t total = json_array_size(rows);
    sessions_json_rank(rows, order, (size_t)option_number(call, "limit", INT64_MAX));
    if (call->json) {
        print_json(json_pack("{sI sO sO}", "total", (json_int_t)total, "sessions", rows, "unasked",
                             members->unasked));
        return;
    }
    if (total > 0 || json_array_size(members->unasked) == 0)
        print_sessions(rows);
    if (json_array_size(rows) < total)
        print_line("and %zu more", total - json_array_size(rows));
}

static int run_sessions(struct call *call)
{
    enum session_order order;
    struct members members;
    int status = take_sort_option(call, &order) ?: check_filters(call) ?: members_open(&members, call);
    if (status != 0)
        return status;

    struct buffer filter = {0};
    buffer_printf(&filter, "&sort=id");
    add_parameter(&filter, "address", option_text(call, "address"));
    add_parameter(&filter, "identity", option_text(call, "identity"));
    add_parameter(&filter, "session", option_text(call, "session"));
    const struct member_stats *only = NULL;
    if (option_given(call, "member"))
        only = members_find(&members, option_text(call, "member"), &status);
    if (status == 0 && option_given(call, "owner"))
        status = add_owner(&members, option_text(call, "owner"), &filter);
    if (status == 0) {
        json_t *rows = gather(&members, only, (const char *)filter.data);
        show(&members, rows, order);
        json_decref(rows);
    }
    buffer_free(&filter);
    return members_close(&members) ?: status;
}

static const struct option_spec sessions_options[] = {
    SORT_OPTION,
    {"limit", 'n', VALUE_COUNT, "N", "show only the first N"},
    {"member", 0, VALUE_TEXT, "ID", "only those connected to this member"},
    {"address", 0, VALUE_TEXT, "IP", "only those from this address"},
    {"identity", 0, VALUE_TEXT, "TEXT", "only those with TEXT in an identity"},
    {"session", 0, VALUE_TEXT, "SESSION", "only this one"},
    {"owner", 0, VALUE_TEXT, "PATH", "only the holder of this ephemeral node"},
    {0},
};

const struct command sessions_command = {
    "sessions",
    "",
    0,
    0,
    0,
    "List the sessions, with their rates and watches",
    "sessions --sort watches -n 5\nsessions --owner /locks/nightly/lock-0000000007\n"
    "sessions --address 10.0.0.7 --json",
    sessions_options,
    run_sessions,
};

/* The member that has its connection, whose log can then say where the client was, or any. */
static size_t find_holder(struct members *members, int64_t session, json_t **row)
{
    char *command = must_format("sessions?all=true&session=0x%lx", session);
    size_t holder = 0;
    for (size_t i = 0; i < members->survey.count; i++) {
        struct error ignored; /* the eviction meets it again, if no other member will do */
        json_t *answer = survey_command(&members->call->tool->client_options,
                                        &members->survey.members[i], command, NULL, &ignored);
        json_t *found = json_array_get(json_object_get(answer, "sessions"), 0);
        if (found != NULL && supersedes(found, *row)) {
            json_decref(*row);
            *row = json_incref(found);
            holder = i;
        }
        json_decref(answer);
    }
    free(command);
    return holder;
}

static void report_eviction(const struct call *call, int64_t session, const json_t *row)
{
    const char *address = json_text_at(row, "address", NULL);
    if (call->json)
        print_json(json_pack("{so sO? ss? sO?}", "session", hex_json(session), "member",
                             json_object_get(row, "member"), "address", address, "ephemerals",
                             json_object_get(row, "ephemerals")));
    else
        print_line("evicted 0x%lx%s%s", session, address != NULL ? " from " : "", address ?: "");
}

/* Any member can end any session, but for a local one, which only its own knows. */
static int evict(struct members *members, int64_t session)
{
    json_t *row = NULL, *answer = NULL;
    size_t count = members->survey.count, holder = find_holder(members, session, &row);
    char *command = must_format("evict?session=0x%lx", session);
    bool is_unknown = false;
    json_array_clear(members->unasked);
    for (size_t i = 0; i < count && answer == NULL; i++) {
        const struct member_stats *member = &members->survey.members[(holder + i) % count];
        struct error error;
        answer = survey_command(&members->call->tool->client_options, member, command, "", &error);
        if (answer == NULL && strcmp(error.text, NO_SUCH_SESSION_TEXT) == 0)
            is_unknown = true;
        else if (answer == NULL)
            members_note_unasked(members, member, error.text);
    }
    int status = 0;
    if (answer != NULL) {
        json_array_clear(members->unasked);
        report_eviction(members->call, session, row);
    } else {
        status = complain("0x%lx: %s", session,
                          is_unknown ? NO_SUCH_SESSION_TEXT : "no member has confirmed its end");
    }
    free(command);
    json_decref(answer);
    json_decref(row);
    return status;
}

static int run_evict(struct call *call)
{
    int64_t session;
    for (int i = 0; i < call->operand_count; i++) {
        if (!session_id_parse(call->operands[i], &session))
            return call_misused(call, "\"%s\" is not " SESSION_IS, call->operands[i]);
    }
    struct members members;
    int status = members_open(&members, call);
    if (status != 0)
        return status;
    for (int i = 0; i < call->operand_count; i++) {
        if (!pause_for(call, 0)) {
            status = complain("interrupted before %s", call->operands[i]);
            break;
        }
        ASSERT(session_id_parse(call->operands[i], &session));
        status = evict(&members, session) ?: status;
    }
    return members_close(&members) ?: status;
}

const struct command evict_command = {
    "evict",
    "SESSION...",
    1,
    INT32_MAX,
    0,
    "End sessions at once, and free their ephemerals",
    "evict 0x100000a2f3c0000",
    NULL,
    run_evict,
};
