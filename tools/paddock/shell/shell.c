/* Runs commands one after another in one session. */
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/shell/prompt.h"

#include <stdio.h>

enum {
    LINES_IN_HISTORY_LISTING = 20
};

static struct names past_lines;
static bool quitting;

static int run_words(struct tool *tool, const char *line, struct names *words)
{
    struct call call;
    struct error error;
    bool parsed = call_parse(tool, (int)words->count, words->items, &call, &error) == 0;
    /* By its text, so that a mistyped line keeps its password to itself too. */
    if (strcasestr(line, add_auth_command.name) == NULL && call.command != &redo_command) {
        names_add(&past_lines, slice_text(line));
        prompt_remember(line);
    }
    if (!parsed)
        return call_misused(&call, "%s", error.text);
    return call.command != NULL ? call_run(&call) : help_command.run(&call);
}

static int run_line(struct tool *tool, const char *line)
{
    line += strspn(line, " \t\r");
    if (line[0] == 0 || line[0] == '#')
        return 0;
    struct names words = {0};
    names_add(&words, slice_text("paddock"));
    int status = split_words(line, &words) == 0 ? run_words(tool, line, &words)
                                                : complain("a quote is not closed");
    names_free(&words);
    return status;
}

int shell_run(struct tool *tool)
{
    int32_t result = client_connect(tool->client);
    if (result != ZK_OK)
        return complain("%s", client_explain(tool->client, result));
    tool->in_shell = true;
    prompt_open(tool);
    if (prompt_is_interactive())
        puts("Type help for the commands; Tab completes; Ctrl-D leaves.");

    bool any_failed = false;
    for (const char *line; !quitting && (line = prompt_read_line()) != NULL;) {
        any_failed |= run_line(tool, line) != 0;
        while (tool_take_signal(tool, NULL) != 0)
            continue;
        prompt_report_events();
    }
    int status = any_failed && !prompt_is_interactive() ? STATUS_FAILED : 0;
    prompt_close();
    names_free(&past_lines);
    return status;
}

static int run_history(struct call *call)
{
    (void)call;
    for (size_t i = past_lines.count - LESSER(past_lines.count, LINES_IN_HISTORY_LISTING);
         i < past_lines.count; i++)
        print_line("%zu - %s", i, past_lines.items[i]);
    return 0;
}

const struct command history_command = {
    "history", "", 0, 0, OFFLINE | SHELL_ONLY, "List the latest commands", .run = run_history,
};

static int run_redo(struct call *call)
{
    int64_t number;
    if (!parse_count(call->operands[0], 10, &number) || (size_t)number >= past_lines.count)
        return call_misused(call, "redo takes a number that history lists");
    return run_line(call->tool, past_lines.items[number]);
}

const struct command redo_command = {
    "redo", "N", 1, 1, OFFLINE | SHELL_ONLY, "Run one of them again", .run = run_redo,
};

static int run_quit(struct call *call)
{
    (void)call;
    quitting = true;
    return 0;
}

const struct command quit_command = {
    "quit", "", 0, 0, OFFLINE | SHELL_ONLY, "Leave the shell", .run = run_quit,
};
