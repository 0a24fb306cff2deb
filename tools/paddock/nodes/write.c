/* Commands that create, change and delete nodes. */
#include "core/tree/path.h"
#include "tools/paddock/cli/commands.h"

#include <unistd.h>

#define FILE_OPTION                                                                                \
    {                                                                                              \
        "file", 'f', VALUE_TEXT, "FILE", "take the data from FILE; - is standard input"            \
    }
#define VERSION_OPTION                                                                             \
    {                                                                                              \
        "if-version", 'v', VALUE_VERSION, "N", "only if the data is at version N"                  \
    }

enum {
    REQUEST_OVERHEAD_BYTES = 1024,
    DELETES_IN_FLIGHT = 256,
    DELETE_PASSES = 5,
};

static int gather_data(const struct call *call, bool required, struct buffer *data)
{
    const char *operand = call->operand_count > 1 ? call->operands[1] : NULL;
    const char *file = option_text(call, "file");
    bool in_shell = call->tool->in_shell;
    if (operand != NULL && file != NULL)
        return call_misused(call, "%s: give DATA or --file, not both", call->path);
    if (operand != NULL && !in_shell && strcmp(operand, "-") == 0)
        file = operand;
    if (operand == NULL && file == NULL && required) {
        if (in_shell || isatty(STDIN_FILENO))
            return call_misused(call, "%s: give DATA, --file or a pipe", call->path);
        file = "-";
    }
    if (file != NULL && in_shell && strcmp(file, "-") == 0)
        return call_misused(call, "%s: the shell itself reads standard input", call->path);
    if (file != NULL)
        return read_input(file, data);
    buffer_append(data, slice_text(operand));
    return 0;
}

/* A server answers an oversized request by hanging up. */
static int data_write_failed(const struct call *call, size_t data_bytes, int32_t result)
{
    int status = call_write_failed(call, call->path, result);
    if (result == ZK_CONNECTION_LOSS &&
        data_bytes + REQUEST_OVERHEAD_BYTES > DEFAULT_MAX_FRAME_BYTES)
        complain("the data is %zu bytes, and a whole request may have no more than the server's "
                 "jute.maxbuffer, by default %d",
                 data_bytes, DEFAULT_MAX_FRAME_BYTES);
    return status;
}

static int choose_mode(const struct call *call, struct new_node *node)
{
    bool sequential = option_given(call, "sequential");
    bool ephemeral = option_given(call, "ephemeral");
    bool container = option_given(call, "container");
    bool expiring = option_given(call, "ttl");
    if (ephemeral + container + expiring > 1 || (container && sequential))
        return call_misused(call, "%s: no node is of all these kinds at once", call->path);
    if (ephemeral && !call->tool->in_shell)
        return call_misused(call,
                            "%s: an ephemeral node would vanish with this command; use "
                            "\"paddock register\" or the shell",
                            call->path);

    node->ttl_ms = option_number(call, "ttl", 0);
    if (container)
        node->mode = CREATE_CONTAINER;
    else if (expiring)
        node->mode = sequential ? CREATE_TTL_SEQUENTIAL : CREATE_TTL;
    else if (ephemeral)
        node->mode = sequential ? CREATE_EPHEMERAL_SEQUENTIAL : CREATE_EPHEMERAL;
    else
        node->mode = sequential ? CREATE_SEQUENTIAL : CREATE_PERSISTENT;
    return 0;
}

static int create_node(const struct call *call, const struct new_node *node)
{
    struct slice created;
    struct zk_stat stat;
    int32_t result = client_create_node(call->client, node, &created, &stat);
    if (result == ZK_NO_NODE && option_given(call, "parents")) {
        result = client_create_parents(call->client, node, CREATE_PERSISTENT);
        if (result == ZK_OK)
            result = client_create_node(call->client, node, &created, &stat);
    }
    if (result == ZK_NO_NODE && option_given(call, "parents"))
        return complain("%s: the chroot does not exist, or a parent was deleted", call->path);
    if (result == ZK_NO_NODE)
        return complain("%s: its parent does not exist; --parents creates it", call->path);
    if (result != ZK_OK)
        return data_write_failed(call, node->data.size, result);

    if (call->json)
        print_json(node_json(created, &stat));
    else
        print_line("%.*s", SLICE_ARGS(created));
    return 0;
}

static int run_create(struct call *call)
{
    struct new_node node = {.path = call->path};
    struct buffer data = {0};
    struct buffer acl = {0};
    const char *acl_text = call->operand_count > 2 ? call->operands[2] : option_text(call, "acl");
    int status = choose_mode(call, &node);
    if (status == 0 && acl_text != NULL)
        status = parse_acl(call, acl_text, &acl);
    if (status == 0)
        status = gather_data(call, false, &data);
    if (status == 0) {
        node.data = buffer_slice(&data);
        node.acl = slice_of(acl.data, acl.size);
        status = create_node(call, &node);
    }
    buffer_free(&data);
    buffer_free(&acl);
    return status;
}

static const struct option_spec create_options[] = {
    FILE_OPTION,
    {"parents", 'p', VALUE_NONE, NULL, "create missing ancestors, with the same ACL"},
    {"sequential", 's', VALUE_NONE, NULL, "add a sequence number to the name"},
    {"ephemeral", 'e', VALUE_NONE, NULL, "delete it when the session ends (in the shell)"},
    {"container", 'c', VALUE_NONE, NULL, "delete it once its last child has gone"},
    {"ttl", 't', VALUE_MILLISECONDS, "DURATION", "delete it if childless and unchanged this long"},
    {"acl", 0, VALUE_TEXT, "ACL", "default world:anyone:cdrwa"},
    {0},
};

const struct command create_command = {
    "create",
    "PATH [DATA [ACL]]",
    1,
    3,
    TAKES_NODE,
    "Create a node, and print its path",
    "create --parents /app/config 'retries=3'\ncreate /app/logo --file logo.png\n"
    "create --sequential /queue/job- payload",
    create_options,
    run_create,
};

static int run_set(struct call *call)
{
    struct buffer data = {0};
    int status = gather_data(call, true, &data);
    if (status == 0) {
        struct zk_stat stat;
        int32_t version = (int32_t)option_number(call, "if-version", ANY_VERSION);
        int32_t result = client_set(call->client, call->path, buffer_slice(&data), version, &stat);
        if (result != ZK_OK)
            status = data_write_failed(call, data.size, result);
        else if (call->json)
            print_json(node_json(slice_text(call->path), &stat));
        else if (option_given(call, "stat"))
            print_stat(&stat);
    }
    buffer_free(&data);
    return status;
}

static const struct option_spec set_options[] = {
    FILE_OPTION,
    VERSION_OPTION,
    {"stat", 's', VALUE_NONE, NULL, "print the new Stat"},
    {0},
};

const struct command set_command = {
    "set",
    "PATH [DATA]",
    1,
    2,
    TAKES_NODE,
    "Replace a node's data",
    "set /app/config 'retries=5'\nset --if-version 3 /app/config --file config.txt",
    set_options,
    run_set,
};

/* Deletes the paths from last to first. On failure `*failed` is the path at fault. */
static int32_t delete_all(struct client *client, const struct names *paths, const char **failed)
{
    uint8_t any_version[sizeof(int32_t)];
    store_i32(any_version, ANY_VERSION);
    struct client_request request = {.op = OP_DELETE,
                                     .rest = slice_of(any_version, sizeof any_version)};

    int32_t failure = client_connect(client);
    for (size_t left = paths->count; left > 0 && failure == ZK_OK;) {
        size_t count = LESSER(left, DELETES_IN_FLIGHT);
        for (size_t i = 1; i <= count; i++) {
            request.path = paths->items[left - i];
            client_submit(client, request);
        }
        for (; count > 0; count--) {
            struct reader reply;
            int32_t result = client_receive(client, &reply);
            left--;
            if (!client_was_answered(result))
                return result;
            if (failure == ZK_OK && result != ZK_OK && result != ZK_NO_NODE) {
                failure = result;
                *failed = paths->items[left];
            }
        }
    }
    return failure;
}

static bool is_system_node(const struct call *call)
{
    char *path = client_server_path(call->client, call->path);
    bool found = path_is_special(slice_text(path));
    free(path);
    return found;
}

static int run_deleteall(struct call *call)
{
    /* The server would refuse these only after all that is below them had gone. */
    if (is_system_node(call))
        return complain("%s: this node cannot be deleted; name the subtrees to delete", call->path);

    /* Another pass takes what a lost connection left, or what was created meanwhile. */
    for (int pass = 1;; pass++) {
        struct names paths = {0};
        const char *failed = call->path;
        int status = list_subtree(call, &paths);
        int32_t result = status == 0 ? delete_all(call->client, &paths, &failed) : ZK_OK;
        bool again =
            (result == ZK_NOT_EMPTY || result == ZK_CONNECTION_LOSS) && pass < DELETE_PASSES;
        if (result != ZK_OK && !again)
            status = call_write_failed(call, failed, result);
        names_free(&paths);
        if (!again)
            return status;
        if (client_sync(call->client, "/") == ZK_OK &&
            client_exists(call->client, call->path, false, NULL) == ZK_NO_NODE)
            return 0;
    }
}

static int run_delete(struct call *call)
{
    if (option_given(call, "recursive") && option_given(call, "if-version"))
        return call_misused(call, "%s: --if-version applies to one node, not to a subtree",
                            call->path);
    if (option_given(call, "recursive"))
        return run_deleteall(call);
    int32_t version = (int32_t)option_number(call, "if-version", ANY_VERSION);
    int32_t result = client_delete(call->client, call->path, version);
    if (result == ZK_NOT_EMPTY)
        return complain("%s: the node has children; --recursive deletes them too", call->path);
    return result == ZK_OK ? 0 : call_write_failed(call, call->path, result);
}

static const struct option_spec delete_options[] = {
    {"recursive", 'r', VALUE_NONE, NULL, "with everything below it"},
    VERSION_OPTION,
    {0},
};

const struct command delete_command = {
    "delete",
    "PATH",
    1,
    1,
    TAKES_NODE,
    "Delete a node or a subtree",
    "delete /app/logo\ndelete --recursive /app",
    delete_options,
    run_delete,
};

static const struct option_spec deleteall_options[] = {
    {"batch", 'b', VALUE_COUNT, "N", "accepted for zkCli's sake, and ignored"},
    {0},
};

const struct command deleteall_command = {
    "deleteall",       "PATH",        1, 1, TAKES_NODE, "As delete --recursive", NULL,
    deleteall_options, run_deleteall,
};
