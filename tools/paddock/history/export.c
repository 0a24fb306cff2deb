/* Writes a subtree as JSON Lines. */
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/files/snapshot_file.h"
#include "tools/paddock/history/lines.h"
#include "tools/paddock/history/progress.h"
#include "tools/paddock/history/source.h"
#include "tools/paddock/history/stream.h"

#include <stdio.h>

static void print_subtree(const struct call *call, const struct subtree *subtree)
{
    bool with_acls = !option_given(call, "no-acls");
    struct subtree_cursor cursor = subtree_cursor_at(subtree, subtree->top);
    int64_t done = 0;
    for (const struct subtree_entry *entry;
         !ferror(stdout) && (entry = subtree_next(&cursor)) != NULL;) {
        struct subtree_node node = entry->node;
        node.acl = with_acls ? node.acl : SLICE_NULL;
        json_t *line = subtree_node_json(&node);
        /* The count lets a reader tell a whole file from one that was cut short. */
        if (done == 0)
            json_object_set_new(line, "nodes", json_integer(subtree->count));
        if (done == 0 && subtree->at.zxid >= 0)
            json_object_set_new(line, "zxid", hex_json(subtree->at.zxid));
        progress_show_output(++done, subtree->count, "nodes");
        print_json(line);
    }
    subtree_cursor_free(&cursor);
    progress_end();
}

static int run_export(struct call *call)
{
    struct source_request request = {0};
    if (check_file_options(call) != 0 || option_moment(call, "at", &request.at) != 0)
        return STATUS_USAGE;
    progress_begin(call);
    struct subtree subtree;
    struct error error;
    int result = source_read_path(call, call->path, request, &subtree, &error);
    if (result == 0)
        print_subtree(call, &subtree);
    subtree_free(&subtree);
    return result == 0 ? 0 : progress_fail(&error);
}

static const struct option_spec export_options[] = {
    {"at", 0, VALUE_TEXT, "TIME|ZXID", "as it was then; default now"},
    FOLDER_OPTIONS,
    {"backup", 0, VALUE_TEXT, "FILE", "read this backup, or any snapshot"},
    FUZZY_OPTION,
    WALK_OPTION,
    {"no-acls", 0, VALUE_NONE, NULL, "leave the ACLs out"},
    QUIET_OPTION,
    {0},
};

const struct command export_command = {
    "export",
    "PATH",
    1,
    1,
    TAKES_NODE,
    "Write a subtree as JSON Lines",
    "export /app > app.jsonl\nexport /app --at 2026-01-05T09:30:00Z\n"
    "export /app --backup nightly.snapshot",
    export_options,
    run_export,
};
