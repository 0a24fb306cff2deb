/* The list of commands, and the help that is made from it. */
#include "tools/paddock/cli/commands.h"

#include <stdio.h>

#define COMMANDS(...) ((const struct command *const[]){__VA_ARGS__, NULL})

enum {
    HELP_COLUMN = 36
};

const struct command_group command_groups[] = {
    {"Nodes", COMMANDS(&ls_command, &tree_command, &get_command, &stat_command, &create_command,
                       &set_command, &delete_command, &watch_command, &acl_command, &quota_command,
                       &du_command)},
    {"Subtrees and their history",
     COMMANDS(&changes_command, &undo_command, &export_command, &import_command, &diff_command)},
    {"Running a program", COMMANDS(&lock_command, &elect_command, &register_command)},
    {"The ensemble", COMMANDS(&status_command, &doctor_command, &transfer_leader_command,
                              &config_command, &reconfig_command)},
    {"Clients, for operators",
     COMMANDS(&sessions_command, &top_command, &evict_command, &drain_command, &log_level_command)},
    {"Files", COMMANDS(&backup_command, &snapshot_command, &restore_command, &purge_command,
                       &inspect_command)},
    {"zkCli's other verbs",
     COMMANDS(&deleteall_command, &get_acl_command, &set_acl_command, &set_quota_command,
              &list_quota_command, &del_quota_command, &sync_command, &whoami_command,
              &descendants_command, &ephemerals_command, &add_auth_command, &add_watch_command,
              &remove_watches_command, &print_watches_command, &connect_command, &close_command,
              &history_command, &redo_command, &quit_command)},
    {"This program", COMMANDS(&help_command, &version_command, &complete_command)},
    {0},
};

const struct command *command_find(const char *name)
{
    if (strcmp(name, "exit") == 0)
        return &quit_command;
    for (const struct command_group *group = command_groups; group->title != NULL; group++) {
        for (const struct command *const *each = group->commands; *each != NULL; each++) {
            if (strcmp((*each)->name, name) == 0)
                return *each;
        }
    }
    return NULL;
}

bool command_is_offered(const struct command *command, bool in_shell)
{
    return (command->traits & (in_shell ? NOT_IN_SHELL : SHELL_ONLY)) == 0;
}

static void print_beside(int used_columns, const char *help)
{
    if (used_columns >= HELP_COLUMN) {
        putchar('\n');
        used_columns = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - used_columns, "", help);
}

static void print_options(const struct option_spec *spec)
{
    for (; spec != NULL && spec->name != NULL; spec++) {
        int used = spec->letter != 0 ? printf("  -%c, ", spec->letter) : printf("      ");
        used += printf("--%s", spec->name);
        if (spec->value_name != NULL)
            used += printf(" %s", spec->value_name);
        print_beside(used, spec->help);
    }
}

static void print_examples(const char *lines, bool in_shell)
{
    puts("\nExamples:");
    while (*lines != 0) {
        int size = (int)strcspn(lines, "\n");
        printf("  %s%.*s\n", in_shell ? "" : "paddock ", size, lines);
        lines += size + (lines[size] != 0);
    }
}

void print_overview(bool in_shell)
{
    if (in_shell)
        puts("Tab completes commands and paths. \"help COMMAND\" describes one.");
    else
        puts("Usage: paddock [OPTION...] [COMMAND [ARGUMENT...]]\n\n"
             "Works with Paddock and ZooKeeper servers. With no command it starts a shell.\n"
             "\"paddock help COMMAND\" describes one command.");

    for (const struct command_group *group = command_groups; group->title != NULL; group++) {
        bool titled = false;
        for (const struct command *const *each = group->commands; *each != NULL; each++) {
            if (!command_is_offered(*each, in_shell) || ((*each)->traits & UNLISTED) != 0)
                continue;
            if (!titled)
                printf("\n%s:\n", group->title);
            titled = true;
            print_beside(printf("  %s %s", (*each)->name, (*each)->operands), (*each)->summary);
        }
    }
    if (in_shell)
        return;
    puts("\nOptions, before or after the command:");
    print_options(connection_options);
    print_options(output_options);
    print_examples("--server zk1,zk2,zk3 status\n"
                   "create --parents /app/config 'retries=3'\n"
                   "get /app/config\n"
                   "lock /locks/nightly -- ./report --all\n"
                   "backup nightly.snapshot",
                   false);
}

void print_command_help(const struct command *command, bool in_shell)
{
    printf("Usage: %s%s [OPTION...] %s\n\n%s.\n\nOptions:\n", in_shell ? "" : "paddock ",
           command->name, command->operands, command->summary);
    print_options(command->options);
    print_options(output_options);
    if (command->examples != NULL)
        print_examples(command->examples, in_shell);
}

static int run_help(struct call *call)
{
    if (call->operand_count == 0) {
        print_overview(call->tool->in_shell);
        return 0;
    }
    const struct command *command = command_find(call->operands[0]);
    if (command == NULL) {
        call->command = NULL;
        return call_misused(call, "unknown command \"%s\"", call->operands[0]);
    }
    print_command_help(command, call->tool->in_shell);
    return 0;
}

const struct command help_command = {
    "help", "[COMMAND]", 0, 1, OFFLINE, "Describe the commands, or one", .run = run_help,
};

static int run_version(struct call *call)
{
    if (call->json)
        print_json(json_pack("{ss}", "version", PADDOCK_VERSION));
    else
        puts("paddock " PADDOCK_VERSION);
    return 0;
}

const struct command version_command = {
    "version", "", 0, 0, OFFLINE, "Print this program's version", .run = run_version,
};
