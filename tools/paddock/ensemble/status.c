/* Who leads, how the others keep up, and handing leadership over. */
#include "io/client/survey.h"
#include "io/os/clock.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/cli/text_table.h"
#include "tools/paddock/ensemble/members.h"

enum {
    TRANSFER_TIMEOUT_MS = 30000,
    TRANSFER_POLL_MS = 20,
};

enum column {
    COLUMN_ID,
    COLUMN_ADDRESS,
    COLUMN_ROLE,
    COLUMN_VERSION,
    COLUMN_ZXID,
    COLUMN_LAG,
    COLUMN_CONNECTIONS,
    COLUMN_OUTSTANDING,
    COLUMN_NODES,
    COLUMN_PASSWORDS,
    COLUMN_COUNT
};

static const char *const column_keys[COLUMN_COUNT] = {
    "id",  "address",     "role",        "version", "zxid",
    "lag", "connections", "outstanding", "nodes",   "passwords",
};

static const char *role_of(const struct member_stats *member)
{
    if (member->serving)
        return member->mode;
    return member->reachable           ? "not-serving"
           : member->address.port != 0 ? "unreachable"
                                       : "unknown";
}

static json_t *known_json(bool known, int64_t number)
{
    return known ? json_integer(number) : json_null();
}

static json_t *member_json(const struct survey *survey, const struct member_stats *member)
{
    bool serving = member->serving;
    const struct endpoint *address = &member->address;
    json_t *cells[COLUMN_COUNT] = {
        [COLUMN_ID] = known_json(member->id >= 0, member->id),
        [COLUMN_ADDRESS] =
            text_json(slice_text(address->port != 0 ? address->text : address->host)),
        [COLUMN_ROLE] = text_json(slice_text(role_of(member))),
        [COLUMN_VERSION] = serving ? text_json(slice_text(member->version)) : json_null(),
        [COLUMN_ZXID] = serving ? hex_json(member->zxid) : json_null(),
        [COLUMN_LAG] = known_json(member->lag >= 0, member->lag),
        [COLUMN_CONNECTIONS] = known_json(serving, member->connections),
        [COLUMN_OUTSTANDING] = known_json(serving, member->outstanding),
        [COLUMN_NODES] = known_json(serving, member->nodes),
        [COLUMN_PASSWORDS] =
            serving && survey->passwords != NULL ? json_string(survey->passwords) : json_null(),
    };
    json_t *row = json_object();
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        json_object_set_new(row, column_keys[column], cells[column]);
    json_object_set_new(row, "mark",
                        member->mark[0] != 0 ? text_json(slice_text(member->mark)) : json_null());
    json_object_set_new(row, "problem",
                        serving ? json_null() : text_json(slice_text(member->problem.text)));
    json_object_set_new(row, "set_aside_bytes",
                        known_json(member->reachable, member->set_aside_bytes));
    json_object_set_new(row, "draining", json_boolean(member->draining));
    return row;
}

static void print_table(const json_t *rows)
{
    struct text_table table = text_table_with(
        "ID ADDRESS ROLE VERSION ZXID >LAG >CONNECTIONS >OUTSTANDING >NODES >PASSWORDS");
    for (size_t i = 0; i < json_array_size(rows) * COLUMN_COUNT; i++) {
        const json_t *cell =
            json_object_get(json_array_get(rows, i / COLUMN_COUNT), column_keys[i % COLUMN_COUNT]);
        if (json_is_integer(cell))
            text_table_add(&table, "%lld", json_integer_value(cell));
        else
            text_table_add(&table, "%s", json_string_value(cell) ?: "-");
    }
    text_table_print(&table);
}

static int run_status(struct call *call)
{
    struct survey survey;
    struct error error;
    if (survey_take(&call->tool->client_options, &survey, &error) < 0)
        return complain("%s", error.text);

    json_t *rows = json_array();
    for (size_t i = 0; i < survey.count; i++)
        json_array_append_new(rows, member_json(&survey, &survey.members[i]));
    if (call->json)
        print_json(json_incref(rows));
    else
        print_table(rows);
    json_decref(rows);

    int status = 0;
    for (size_t i = 0; i < survey.count; i++) {
        const struct member_stats *member = &survey.members[i];
        if (!member->serving && member->mark[0] != 0)
            status = complain("%s (marked %s)", member->problem.text, member->mark);
        else if (!member->serving)
            status = complain("%s", member->problem.text);
        /* Neither is a failure: the member may serve as well as any. */
        if (member->draining)
            (void)complain("%s: it is draining, and takes no new clients", member->address.text);
        if (member->set_aside_bytes > 0)
            (void)complain("%s: it found damage, and has set %ld bytes aside in version-2",
                           member->address.text, member->set_aside_bytes);
    }
    if (survey.leader == NULL && status == 0)
        status = complain("no member leads");
    survey_free(&survey);
    return status;
}

const struct command status_command = {
    "status", "",         0, 0, 0, "Show each member's role, zxid and lag", "status\nstatus --json",
    NULL,     run_status,
};

static int ask_for_transfer(const struct call *call, int64_t id)
{
    uint8_t body[sizeof id];
    store_i64(body, id);
    struct reader reply;
    struct client_request request = {.op = OP_TRANSFER_LEADER, .rest = slice_of(body, sizeof body)};
    int32_t result = client_call(call->client, request, &reply);
    /* A change of leader closes connections, perhaps before the answer. */
    if (result == ZK_OK || result == ZK_CONNECTION_LOSS)
        return 0;
    if (result == ZK_NO_AUTH)
        return complain("/: permission denied; a transfer needs ADMIN on the root");
    if (result == ZK_UNIMPLEMENTED)
        return complain("a transfer needs Paddock as the leader and as the server that is asked");
    return complain("member %ld cannot take over: %s", id, client_explain(call->client, result));
}

static int transfer_to(const struct call *call, struct member_stats *member)
{
    if (member->observer)
        return complain("member %ld is an observer, and cannot lead", member->id);
    if (!member->serving)
        return complain("member %ld cannot take over: %s", member->id, member->problem.text);
    if (member->draining && !member_leads(member))
        return complain("member %ld is draining; \"drain --cancel\" ends that", member->id);

    int64_t until_ms = clock_now_ms() + option_number(call, "timeout", TRANSFER_TIMEOUT_MS);
    if (!member_leads(member) && ask_for_transfer(call, member->id) != 0)
        return STATUS_FAILED;
    while (!member_leads(member)) {
        if (clock_now_ms() > until_ms)
            return complain("member %ld has not taken over in time; it is now %s", member->id,
                            role_of(member));
        if (!pause_for(call, TRANSFER_POLL_MS))
            return complain("interrupted");
        survey_ask(member, call->tool->client_options.tls);
    }
    if (call->json)
        print_json(json_pack("{sI}", "leader", (json_int_t)member->id));
    else
        print_line("member %ld leads", member->id);
    return 0;
}

static int run_transfer_leader(struct call *call)
{
    int64_t id;
    if (!parse_count(call->operands[0], 10, &id))
        return call_misused(call, "\"%s\" is not a member's id", call->operands[0]);
    /* Waits out an election, so that the survey finds the members. */
    int32_t result = client_connect(call->client);
    if (result != ZK_OK)
        return complain("%s", client_explain(call->client, result));
    struct survey survey;
    struct error error;
    if (survey_take(&call->tool->client_options, &survey, &error) < 0)
        return complain("%s", error.text);

    size_t i = 0;
    while (i < survey.count && survey.members[i].id != id)
        i++;
    int status = i < survey.count ? transfer_to(call, &survey.members[i])
                                  : complain("there is no member %ld; \"status\" lists them", id);
    survey_free(&survey);
    return status;
}

static const struct option_spec transfer_options[] = {
    {"timeout", 0, VALUE_SECONDS, "DURATION", "how long to wait for it to lead; default 30s"},
    {0},
};

const struct command transfer_leader_command = {
    "transfer-leader",
    "ID",
    1,
    1,
    0,
    "Hand leadership to a member",
    "transfer-leader 2",
    transfer_options,
    run_transfer_leader,
};
