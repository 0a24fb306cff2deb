/* Commands about the session itself. */
#include "core/acl/access.h"
#include "tools/paddock/cli/commands.h"

static int run_add_auth(struct call *call)
{
    const char *credential = call->operand_count > 1 ? call->operands[1] : "";
    int32_t result = client_connect(call->client);
    if (result == ZK_OK)
        result = client_add_auth(call->client, call->operands[0], slice_text(credential));
    return result == ZK_OK ? 0 : call_failed(call, "addauth", result);
}

const struct command add_auth_command = {
    "addauth",
    "SCHEME [CREDENTIAL]",
    1,
    2,
    SHELL_ONLY,
    "Prove an identity",
    "addauth digest alice:secret",
    NULL,
    run_add_auth,
};

static int run_whoami(struct call *call)
{
    struct reader reply;
    int32_t result = client_query(call->client, (struct client_request){.op = OP_WHO_AM_I}, &reply);
    if (result != ZK_OK)
        return call_failed(call, "whoami", result);
    for (int32_t left = reader_i32(&reply); left > 0 && !reply.failed; left--) {
        struct identity who = reader_identity(&reply);
        if (call->json)
            print_json(
                json_pack("{so so}", "scheme", text_json(who.scheme), "id", text_json(who.id)));
        else
            print_line("%.*s:%.*s", SLICE_ARGS(who.scheme), SLICE_ARGS(who.id));
    }
    return 0;
}

const struct command whoami_command = {
    "whoami", "", 0, 0, 0, "List the identities that the server sees", .run = run_whoami,
};

static int run_ephemerals(struct call *call)
{
    struct reader reply;
    struct client_request request = {.op = OP_GET_EPHEMERALS, .path = call->path};
    int32_t result = client_query(call->client, request, &reply);
    if (result != ZK_OK)
        return call_failed(call, call->path, result);
    struct names paths = {0};
    names_read(&paths, &reply);
    for (size_t i = 0; i < paths.count; i++) {
        struct slice path = client_own_path(call->client, slice_text(paths.items[i]));
        if (call->json)
            print_json(node_json(path, NULL));
        else
            print_line("%.*s", SLICE_ARGS(path));
    }
    names_free(&paths);
    return 0;
}

const struct command ephemerals_command = {
    "getEphemerals",
    "[PREFIX]",
    0,
    1,
    TAKES_NODE | SHELL_ONLY,
    "List this session's ephemeral nodes",
    .run = run_ephemerals,
};

static int run_connect(struct call *call)
{
    struct tool *tool = call->tool;
    struct error error;
    if (tool_use_servers(tool, call->operand_count > 0 ? call->operands[0] : tool->servers,
                         &error) < 0)
        return call_misused(call, "%s", error.text);
    int32_t result = client_connect(tool->client);
    return result == ZK_OK ? 0 : complain("%s", client_explain(tool->client, result));
}

const struct command connect_command = {
    "connect",          "[HOST:PORT[,...]]", 0, 1, OFFLINE | SHELL_ONLY, "Start a new session",
    .run = run_connect,
};

static int run_close(struct call *call)
{
    client_destroy(call->tool->client);
    call->tool->client = NULL;
    return 0;
}

const struct command close_command = {
    "close", "", 0, 0, OFFLINE | SHELL_ONLY, "End the session", .run = run_close,
};
