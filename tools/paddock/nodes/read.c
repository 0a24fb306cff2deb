/* Commands that read one node. */
#include "tools/paddock/cli/commands.h"

#define WATCH_OPTION                                                                               \
    {                                                                                              \
        "watch", 'w', VALUE_NONE, NULL, "report the next change (in the shell)"                    \
    }

static int run_ls(struct call *call)
{
    if (option_given(call, "recursive") || option_given(call, "long"))
        return list_by_walking(call);

    struct names children = {0};
    struct zk_stat stat;
    int32_t result =
        client_children(call->client, call->path, option_given(call, "watch"), &children, &stat);
    if (result == ZK_OK && call->json) {
        json_t *node = node_json(slice_text(call->path), &stat);
        json_object_set_new(node, "children", names_json(&children));
        print_json(node);
    } else if (result == ZK_OK) {
        for (size_t i = 0; i < children.count; i++)
            print_line("%s", children.items[i]);
        if (option_given(call, "stat"))
            print_stat(&stat);
    }
    names_free(&children);
    return result == ZK_OK ? 0 : call_failed(call, call->path, result);
}

static const struct option_spec ls_options[] = {
    {"long", 'l', VALUE_NONE, NULL, "with bytes, children and time of change"},
    {"recursive", 'R', VALUE_NONE, NULL, "every path in the subtree"},
    {"stat", 's', VALUE_NONE, NULL, "then the node's own Stat"},
    WATCH_OPTION,
    {0},
};

const struct command ls_command = {
    "ls",       "[PATH]", 0, 1, TAKES_NODE, "List a node's children", "ls /services\nls -lR /app",
    ls_options, run_ls,
};

static int run_get(struct call *call)
{
    struct slice data;
    struct zk_stat stat;
    int32_t result =
        client_get(call->client, call->path, option_given(call, "watch"), &data, &stat);
    if (result != ZK_OK)
        return call_failed(call, call->path, result);
    if (call->json) {
        json_t *node = node_json(slice_text(call->path), &stat);
        set_data_json(node, data);
        print_json(node);
        return 0;
    }
    print_data(data, call->tool->in_shell || option_given(call, "stat"));
    if (option_given(call, "stat"))
        print_stat(&stat);
    return 0;
}

static const struct option_spec get_options[] = {
    {"stat", 's', VALUE_NONE, NULL, "then the Stat"},
    WATCH_OPTION,
    {0},
};

const struct command get_command = {
    "get",
    "PATH",
    1,
    1,
    TAKES_NODE,
    "Print a node's data",
    "get /app/config\nget --json /app/config",
    get_options,
    run_get,
};

static int run_stat(struct call *call)
{
    struct zk_stat stat;
    int32_t result = client_exists(call->client, call->path, option_given(call, "watch"), &stat);
    if (result != ZK_OK)
        return call_failed(call, call->path, result);
    if (call->json)
        print_json(node_json(slice_text(call->path), &stat));
    else
        print_stat(&stat);
    return 0;
}

static const struct option_spec stat_options[] = {WATCH_OPTION, {0}};

const struct command stat_command = {
    "stat",
    "PATH",
    1,
    1,
    TAKES_NODE,
    "Print a node's versions, times and owner",
    "stat /app/config",
    stat_options,
    run_stat,
};

static int run_descendants(struct call *call)
{
    struct reader reply;
    struct client_request request = {.op = OP_GET_ALL_CHILDREN_NUMBER, .path = call->path};
    int32_t result = client_query(call->client, request, &reply);
    if (result != ZK_OK)
        return call_failed(call, call->path, result);
    print_line("%d", reader_i32(&reply));
    return 0;
}

const struct command descendants_command = {
    "getAllChildrenNumber", "PATH", 1, 1, TAKES_NODE, "Count a node's descendants",
    .run = run_descendants,
};

static int run_sync(struct call *call)
{
    int32_t result = client_sync(call->client, call->path);
    return result == ZK_OK ? 0 : call_failed(call, call->path, result);
}

const struct command sync_command = {
    "sync", "[PATH]", 0, 1, TAKES_NODE, "Wait until the server has caught up", .run = run_sync,
};
