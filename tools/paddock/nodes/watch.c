/* Commands that report changes. */
#include "tools/paddock/cli/commands.h"

#include <signal.h>
#include <stdio.h>

void print_event(const struct client_event *event, bool json)
{
    static const char *const names[] = {
        [WATCH_EVENT_CREATED] = "created",
        [WATCH_EVENT_DELETED] = "deleted",
        [WATCH_EVENT_DATA_CHANGED] = "changed",
        [WATCH_EVENT_CHILDREN_CHANGED] = "children",
    };
    const char *name = event->type == CLIENT_EVENT_RESUMED ? "resumed" : names[event->type];
    if (json)
        print_json(json_pack("{ss so so?}", "event", name, "path",
                             text_json(slice_text(event->path)), "zxid",
                             event->zxid >= 0 ? hex_json(event->zxid) : NULL));
    else
        print_line("%s %s", name, event->path);
    fflush(stdout);
}

/* Gives the next event, with a new session and watch if the old session has expired. */
static int32_t next_change(const struct call *call, enum add_watch_mode mode,
                           struct client_event *event)
{
    int32_t result = client_next_event(call->client, INT64_MAX, event);
    if (result == ZK_SESSION_EXPIRED) {
        event->type = CLIENT_EVENT_RESUMED;
        do
            result = client_add_watch(call->client, call->path, mode);
        while (result == ZK_SESSION_EXPIRED || result == ZK_OPERATION_TIMEOUT ||
               result == ZK_CONNECTION_LOSS);
    }
    if (result == ZK_OK && event->type == CLIENT_EVENT_RESUMED)
        *event = (struct client_event){CLIENT_EVENT_RESUMED, -1, call->path};
    return result;
}

static int run_watch(struct call *call)
{
    bool recursive = option_given(call, "recursive");
    enum add_watch_mode mode = recursive ? ADD_WATCH_RECURSIVE : ADD_WATCH_PERSISTENT;
    if (!call->tool->in_shell)
        tool_catch_signals(call->tool, (const int[]){SIGINT, SIGTERM, SIGHUP, 0});
    int32_t result = client_add_watch(call->client, call->path, mode);
    if (result != ZK_OK)
        return call_failed(call, call->path, result);
    complain("watching %s", call->path);

    for (int64_t left = option_number(call, "count", INT64_MAX); left > 0 && !ferror(stdout);) {
        struct client_event event;
        result = next_change(call, mode, &event);
        if (result != ZK_OK)
            break;
        print_event(&event, call->json);
        left -= event.type != CLIENT_EVENT_RESUMED;
    }

    int status = 0;
    if (result == CLIENT_INTERRUPTED)
        status = STATUS_SIGNAL_BASE + tool_take_signal(call->tool, NULL);
    else if (result != ZK_OK)
        status = call_failed(call, call->path, result);
    /* Servers before 3.9 cannot remove lasting watches by kind. */
    if (call->tool->in_shell)
        client_remove_watches(call->client, call->path, WATCHER_ANY);
    return status;
}

static const struct option_spec watch_options[] = {
    {"recursive", 'r', VALUE_NONE, NULL, "every node in the subtree"},
    {"count", 'n', VALUE_COUNT, "N", "stop after N changes"},
    {0},
};

const struct command watch_command = {
    "watch",
    "PATH",
    1,
    1,
    TAKES_NODE,
    "Print changes as they happen",
    "watch --recursive /services\nwatch --count 1 /app/config",
    watch_options,
    run_watch,
};

static int run_add_watch(struct call *call)
{
    const char *mode = option_text(call, "mode");
    bool recursive = mode == NULL || strcasecmp(mode, "PERSISTENT_RECURSIVE") == 0;
    if (!recursive && strcasecmp(mode, "PERSISTENT") != 0)
        return call_misused(call, "the mode is PERSISTENT or PERSISTENT_RECURSIVE");
    int32_t result = client_add_watch(call->client, call->path,
                                      recursive ? ADD_WATCH_RECURSIVE : ADD_WATCH_PERSISTENT);
    return result == ZK_OK ? 0 : call_failed(call, call->path, result);
}

static const struct option_spec add_watch_options[] = {
    {"mode", 'm', VALUE_TEXT, "MODE", "PERSISTENT, or by default PERSISTENT_RECURSIVE"},
    {0},
};

const struct command add_watch_command = {
    "addWatch",
    "PATH",
    1,
    1,
    TAKES_NODE | SHELL_ONLY,
    "Report changes at the prompt",
    NULL,
    add_watch_options,
    run_add_watch,
};

static int run_remove_watches(struct call *call)
{
    enum watcher_type type = option_given(call, "children") ? WATCHER_CHILDREN
                             : option_given(call, "data")   ? WATCHER_DATA
                                                            : WATCHER_ANY;
    int32_t result = client_remove_watches(call->client, call->path, type);
    return result == ZK_OK ? 0 : call_failed(call, call->path, result);
}

static const struct option_spec remove_watches_options[] = {
    {"children", 'c', VALUE_NONE, NULL, "only the watch on its children"},
    {"data", 'd', VALUE_NONE, NULL, "only the watch on its data"},
    {"any", 'a', VALUE_NONE, NULL, "all of them, which is the default"},
    {"local", 'l', VALUE_NONE, NULL, "accepted for zkCli's sake, and ignored"},
    {0},
};

const struct command remove_watches_command = {
    "removewatches",
    "PATH",
    1,
    1,
    TAKES_NODE | SHELL_ONLY,
    "Stop watching a node",
    NULL,
    remove_watches_options,
    run_remove_watches,
};

static int run_print_watches(struct call *call)
{
    if (call->operand_count == 0)
        print_line("%s", call->tool->hide_events ? "off" : "on");
    else if (strcmp(call->operands[0], "on") == 0 || strcmp(call->operands[0], "off") == 0)
        call->tool->hide_events = strcmp(call->operands[0], "off") == 0;
    else
        return call_misused(call, "printwatches takes on or off");
    return 0;
}

const struct command print_watches_command = {
    "printwatches",
    "[on|off]",
    0,
    1,
    OFFLINE | SHELL_ONLY,
    "Show or hide changes at the prompt",
    .run = run_print_watches,
};
