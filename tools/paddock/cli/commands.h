/* commands.h: every command, and the few things that commands share. */
#pragma once

#include "tools/paddock/cli/command.h"
#include "tools/paddock/cli/input.h"

extern const struct command ls_command, get_command, stat_command, tree_command, du_command;
extern const struct command create_command, set_command, delete_command, deleteall_command;
extern const struct command acl_command, get_acl_command, set_acl_command;
extern const struct command quota_command, set_quota_command, list_quota_command, del_quota_command;
extern const struct command watch_command, add_watch_command, remove_watches_command,
    print_watches_command;
extern const struct command lock_command, elect_command, register_command;
extern const struct command status_command, doctor_command, transfer_leader_command, config_command,
    reconfig_command;
extern const struct command sessions_command, top_command, evict_command, drain_command,
    log_level_command;
extern const struct command backup_command, snapshot_command, restore_command, purge_command,
    inspect_command;
extern const struct command changes_command, export_command, import_command, diff_command,
    undo_command;
extern const struct command sync_command, add_auth_command, whoami_command, ephemerals_command,
    descendants_command, connect_command, close_command;
extern const struct command history_command, redo_command, quit_command;
extern const struct command help_command, version_command, complete_command;

struct command_group {
    const char *title;
    const struct command *const *commands; /* ends with NULL */
};

/* Ends with a zeroed group. */
extern const struct command_group command_groups[];

const struct command *command_find(const char *name);
bool command_is_offered(const struct command *command, bool in_shell);
void print_overview(bool in_shell);
void print_command_help(const struct command *command, bool in_shell);

int shell_run(struct tool *tool);
/* Adds what could stand in place of the last word of `line`, and returns that word, for the caller
 * to free. Outside the shell the line also names the program and its servers. */
char *complete_line(struct tool *tool, const char *line, struct names *candidates);

void print_event(const struct client_event *event, bool json);
/* Turns scheme:id:permissions[,...] into wire form. Returns 0, or an exit status after printing the
 * error. */
int parse_acl(const struct call *call, const char *text, struct buffer *acl);
/* Letters out of cdrwa. */
bool parse_permissions(struct slice letters, int32_t *perms);
/* Wire form to text and to JSON. */
void format_acl(struct slice acl, const char *separator, struct buffer *text);
json_t *acl_json(struct slice acl);
/* Lists a subtree, parents first. Returns 0, or an exit status after printing the error. */
int list_subtree(const struct call *call, struct names *paths);
/* `ls` with --long or --recursive. */
int list_by_walking(struct call *call);
