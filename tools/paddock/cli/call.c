/* Checks a parsed call against its command, runs it, and words its failures. */
#include "core/tree/path.h"
#include "tools/paddock/cli/commands.h"

static int take_path(struct call *call)
{
    if (call->operand_count == 0) {
        call->path = "/";
        return 0;
    }
    char *path = call->operands[0];
    if (path[0] != '/')
        return call_misused(call, "%s: a node's path starts with /", path);

    /* Completion leaves a slash behind. Before a sequence number it is meant. */
    size_t last = strlen(path) - 1;
    if (last > 0 && path[last] == '/' && !option_given(call, "sequential"))
        path[last] = 0;
    call->path = path;

    /* The sequence number that the server adds makes any ending valid. */
    char *whole = must_format("%s%s", path, option_given(call, "sequential") ? "0" : "");
    bool valid = path_is_valid(slice_text(whole));
    free(whole);
    if (!valid)
        return call_misused(call,
                            "%s: a path has no empty, \".\" or \"..\" parts, and no control "
                            "characters, emoji or malformed UTF-8",
                            path);
    return 0;
}

static int check_call(struct call *call)
{
    const struct command *command = call->command;
    bool in_shell = call->tool->in_shell;
    if (!command_is_offered(command, in_shell))
        return call_misused(call, "%s works only %s the shell", command->name,
                            in_shell ? "outside" : "inside");
    if (!in_shell && option_given(call, "watch"))
        return call_misused(call, "--watch works only inside the shell; use \"paddock watch\"");

    bool lacks_program = (command->traits & TAKES_PROGRAM) != 0 &&
                         (call->program == NULL || call->program[0] == NULL);
    if (lacks_program || call->operand_count < command->fewest_operands ||
        call->operand_count > command->most_operands)
        return call_misused(call, "%s takes %s", command->name,
                            command->operands[0] != 0 ? command->operands : "no operands");
    if ((command->traits & OFFLINE) == 0 && call->client == NULL)
        return complain("there is no session; use \"connect\"");
    return (command->traits & TAKES_NODE) != 0 ? take_path(call) : 0;
}

int call_run(struct call *call)
{
    call->client = call->tool->client;
    call->json = call->tool->json || option_given(call, "json");
    if (option_given(call, "help")) {
        print_command_help(call->command, call->tool->in_shell);
        return 0;
    }
    int status = check_call(call);
    return status != 0 ? status : call->command->run(call);
}

int call_failed(const struct call *call, const char *path, int32_t result)
{
    return complain("%s: %s", path, client_explain(call->client, result));
}

int call_write_failed(const struct call *call, const char *path, int32_t result)
{
    if (result != ZK_CONNECTION_LOSS && result != CLIENT_INTERRUPTED)
        return call_failed(call, path, result);
    return complain("%s: %s; the change may or may not have been made", path,
                    client_explain(call->client, result));
}
