/* paddock: the command line for Paddock and ZooKeeper servers. */
#include "tools/paddock/cli/commands.h"

#include <stdio.h>

static int run(struct tool *tool, int count, char **words)
{
    struct call call;
    struct error error;
    if (call_parse(tool, count, words, &call, &error) < 0)
        return call_misused(&call, "%s", error.text);
    tool->json = call.json = option_given(&call, "json");
    if (option_given(&call, "version"))
        return version_command.run(&call);
    if (call.command == NULL && option_given(&call, "help"))
        return help_command.run(&call);

    bool offline = option_given(&call, "help") ||
                   (call.command != NULL && (call.command->traits & OFFLINE) != 0);
    if (!offline && tool_configure(tool, &call, &error) < 0)
        return call_misused(&call, "%s", error.text);
    return call.command != NULL ? call_run(&call) : shell_run(tool);
}

int main(int count, char **words)
{
    setvbuf(stderr, NULL, _IOLBF, 0);
    struct tool tool = {.signal_fd = -1};
    int status = run(&tool, count, words);
    if (fflush(stdout) != 0 || ferror(stdout))
        status = complain("cannot write the output: %m");
    tool_close(&tool);
    return status;
}
