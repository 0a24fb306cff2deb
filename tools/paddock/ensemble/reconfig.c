/* Shows and changes the membership. */
#include "core/membership/membership.h"
#include "core/tree/path.h"
#include "io/client/survey.h"
#include "tools/paddock/cli/commands.h"

#define STAT_OPTION                                                                                \
    {                                                                                              \
        "stat", 's', VALUE_NONE, NULL, "print the config node's Stat too"                          \
    }

static json_t *membership_json(const struct membership *membership)
{
    json_t *members = json_array();
    for (size_t i = 0; i < membership->count; i++) {
        const struct member *member = &membership->members[i];
        struct buffer line = {0};
        member_format(member, &line);
        json_array_append_new(members, json_pack("{sI ss so}", "id", (json_int_t)member->id, "role",
                                                 member->observer ? "observer" : "participant",
                                                 "address", text_json(buffer_slice(&line))));
        buffer_free(&line);
    }
    return json_pack("{so so}", "version", hex_json(membership->version), "members", members);
}

static void print_server_list(const struct membership *membership, bool tls)
{
    struct buffer list = {0};
    for (size_t i = 0; i < membership->count; i++) {
        const struct member *member = &membership->members[i];
        bool secure = tls && member->secure_port != PORT_NONE;
        if (secure || member->client_port != PORT_NONE)
            buffer_printf(
                &list, "%s%s", list.size > 0 ? "," : "",
                (secure ? member_secure_endpoint(member) : member_client_endpoint(member)).text);
    }
    print_line("%lx %.*s", membership->version, SLICE_ARGS(list));
    buffer_free(&list);
}

static int print_config(const struct call *call, struct slice text, const struct zk_stat *stat)
{
    if (call->json || option_given(call, "clients")) {
        struct error error;
        struct membership *membership = membership_parse(text, &error);
        if (membership == NULL)
            return complain(CONFIG_PATH ": %s", error.text);
        if (call->json)
            print_json(membership_json(membership));
        else
            print_server_list(membership, call->tool->client_options.tls != NULL);
        membership_free(membership);
    } else if (text.size > 0) {
        print_data(text, true);
    }
    if (!call->json && option_given(call, "stat"))
        print_stat(stat);
    return 0;
}

static int run_config(struct call *call)
{
    struct slice text;
    struct zk_stat stat;
    client_lift_chroot(call->client, true);
    int32_t result =
        client_get(call->client, CONFIG_PATH, option_given(call, "watch"), &text, &stat);
    client_lift_chroot(call->client, false);
    return result == ZK_OK ? print_config(call, text, &stat)
                           : call_failed(call, CONFIG_PATH, result);
}

static const struct option_spec config_options[] = {
    {"clients", 'c', VALUE_NONE, NULL, "only the version and the client addresses"},
    STAT_OPTION,
    {"watch", 'w', VALUE_NONE, NULL, "report the next change (in the shell)"},
    {0},
};

const struct command config_command = {
    "config", "", 0, 0, 0, "Print the membership", NULL, config_options, run_config,
};

static void add_item(struct buffer *list, const char *item)
{
    buffer_printf(list, "%s%s", list->size > 0 ? "," : "", item);
}

static void add_given(const struct call *call, const char *option, struct buffer *list)
{
    for (int i = 0; i < call->given_count; i++) {
        if (strcmp(call->given[i].spec->name, option) == 0)
            add_item(list, call->given[i].text);
    }
}

static int add_file_lines(const char *path, struct buffer *list)
{
    struct buffer file = {0};
    int status = read_input(path, &file);
    char *text = slice_strdup(past_byte_order_mark(buffer_slice(&file)));
    char *rest = text;
    for (char *line; status == 0 && (line = strsep(&rest, "\r\n")) != NULL;) {
        /* A saved config has its version, and one that a server wrote has "\:" for ":". */
        char *end = line;
        for (const char *next = line; *next != 0; next++) {
            if (strchr(" \t\\", *next) == NULL)
                *end++ = *next;
        }
        *end = 0;
        if (strchr("#!", line[0]) == NULL &&
            !slice_starts_with(slice_text(line), slice_text("version=")))
            add_item(list, line);
    }
    if (status == 0 && list->size == 0)
        status = complain("%s: it names no members", path);
    free(text);
    buffer_free(&file);
    return status;
}

static int send_reconfig(const struct call *call, const struct buffer lists[3], int64_t version)
{
    struct buffer body = {0};
    for (int i = 0; i < 3; i++)
        put_slice(&body, slice_of(lists[i].data, lists[i].size));
    put_i64(&body, version);
    struct reader reply;
    int32_t result = client_call(
        call->client, (struct client_request){.op = OP_RECONFIG, .rest = buffer_slice(&body)},
        &reply);
    buffer_free(&body);

    if (result == ZK_NO_AUTH)
        return complain(CONFIG_PATH
                        ": permission denied; by default only the super user may reconfigure");
    if (result == ZK_BAD_ARGUMENTS)
        return complain(
            CONFIG_PATH
            ": the server refused this membership; a member is "
            "server.ID=HOST:PORT:PORT[:ROLE];CLIENT_PORT with addresses of its own and no "
            "wildcard HOST, several addresses need multiAddress.enabled, and two voters must "
            "remain");
    if (result != ZK_OK)
        return call_write_failed(call, CONFIG_PATH, result);
    struct slice text = reader_slice(&reply);
    struct zk_stat stat = reader_stat(&reply);
    return print_config(call, text, &stat);
}

static int run_reconfig(struct call *call)
{
    bool incremental = option_given(call, "add") || option_given(call, "remove");
    bool whole = option_given(call, "members") || option_given(call, "file");
    if (incremental == whole)
        return call_misused(call, "give --add and --remove, or else --members or --file");
    int64_t version = ANY_VERSION;
    if (option_given(call, "if-version") &&
        !parse_count(option_text(call, "if-version"), 16, &version))
        return call_misused(call, "--if-version takes the hexadecimal version that config prints");

    struct buffer lists[3] = {{0}};
    add_given(call, "add", &lists[0]);
    add_given(call, "remove", &lists[1]);
    add_given(call, "members", &lists[2]);
    int status =
        option_given(call, "file") ? add_file_lines(option_text(call, "file"), &lists[2]) : 0;
    if (status == 0)
        status = send_reconfig(call, lists, version);
    for (size_t i = 0; i < ARRAY_COUNT(lists); i++)
        buffer_free(&lists[i]);
    return status;
}

static const struct option_spec reconfig_options[] = {
    {"add", 0, VALUE_TEXT, "LINE[,...]", "add or change these members"},
    {"remove", 0, VALUE_TEXT, "ID[,...]", "remove these members"},
    {"members", 0, VALUE_TEXT, "LINE[,...]", "make these the only members"},
    {"file", 0, VALUE_TEXT, "FILE", "the same, with one a line"},
    {"if-version", 'v', VALUE_TEXT, "HEX", "only if the membership is at this version"},
    STAT_OPTION,
    {0},
};

const struct command reconfig_command = {
    "reconfig",
    "",
    0,
    0,
    SINGLE_DASHES,
    "Add, change or remove members",
    "reconfig --add 'server.4=zk4:2888:3888;2181'\nreconfig --remove 2",
    reconfig_options,
    run_reconfig,
};
