/* Compares two subtrees. */
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/files/snapshot_file.h"
#include "tools/paddock/history/lines.h"
#include "tools/paddock/history/progress.h"
#include "tools/paddock/history/source.h"
#include "tools/paddock/history/stream.h"

static const struct {
    enum difference bit;
    const char *name;
} fields[] = {{DIFFERS_IN_DATA, "data"}, {DIFFERS_IN_ACL, "acl"}, {DIFFERS_IN_KIND, "kind"}};

struct comparison {
    const struct call *call;
    bool with_ephemerals;
    unsigned ignored;
    int64_t compared;
    bool found_any;
};

static void print_difference_json(const struct subtree_node *first,
                                  const struct subtree_node *second, unsigned differences)
{
    json_t *names = differences != 0 ? json_array() : NULL;
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
        if ((differences & fields[i].bit) != 0)
            json_array_append_new(names, json_string(fields[i].name));
    }
    const char *change = first == NULL ? "added" : second == NULL ? "removed" : "changed";
    print_json(json_pack("{ss so so* so* so*}", "change", change, "path",
                         text_json((second ?: first)->path), "fields", names, "first",
                         first != NULL ? subtree_node_json(first) : NULL, "second",
                         second != NULL ? subtree_node_json(second) : NULL));
}

static void print_difference(const struct subtree_node *first, const struct subtree_node *second,
                             unsigned differences)
{
    struct buffer line = {0};
    buffer_printf(&line, "%c %.*s",
                  first == NULL    ? '+'
                  : second == NULL ? '-'
                                   : '~',
                  SLICE_ARGS((second ?: first)->path));
    for (size_t i = 0, shown = 0; i < ARRAY_COUNT(fields); i++) {
        if ((differences & fields[i].bit) != 0)
            buffer_printf(&line, "%s%s", shown++ > 0 ? ", " : "  (", fields[i].name);
    }
    print_line("%s%s", (const char *)line.data, differences != 0 ? ")" : "");
    buffer_free(&line);
}

static const struct subtree_node *counted(const struct comparison *c,
                                          const struct subtree_entry *entry)
{
    return entry != NULL && (c->with_ephemerals || entry->node.kind != KIND_EPHEMERAL)
               ? &entry->node
               : NULL;
}

static void compare_pair(void *context, const struct subtree_entry *a,
                         const struct subtree_entry *b)
{
    struct comparison *c = context;
    progress_show_output(++c->compared, 0, "nodes");
    const struct subtree_node *first = counted(c, a), *second = counted(c, b);
    unsigned differences =
        first != NULL && second != NULL ? node_differences(first, second) & ~c->ignored : 0;
    if ((first == NULL) == (second == NULL) && differences == 0)
        return;
    c->found_any = true;
    (c->call->json ? print_difference_json : print_difference)(first, second, differences);
}

static bool differ(const struct call *call, const struct subtree *first,
                   const struct subtree *second)
{
    struct comparison c = {.call = call,
                           .with_ephemerals = option_given(call, "ephemerals"),
                           .ignored = option_given(call, "no-acls") ? DIFFERS_IN_ACL : 0};
    struct subtree_cursor a = subtree_cursor_at(first, first->top);
    struct subtree_cursor b = subtree_cursor_at(second, second->top);
    subtree_join(&a, &b, compare_pair, &c);
    subtree_cursor_free(&a);
    subtree_cursor_free(&b);
    progress_end();
    return c.found_any;
}

static int run_diff(struct call *call)
{
    struct source_request then = {0}, now = {.at = NO_MOMENT};
    if (check_file_options(call) != 0 || option_moment(call, "at", &then.at) != 0)
        return STATUS_USAGE;
    bool has_second = call->operand_count == 2;
    if (has_second && strcmp(call->operands[0], "-") == 0 && strcmp(call->operands[1], "-") == 0)
        return call_misused(call, "only one of the two can be standard input");
    progress_begin(call);
    /* A subtree that has been made or deleted since is a difference. A mistyped name is not. */
    then.may_be_absent = moment_is_given(then.at);
    struct subtree first, second = {0};
    struct error error;
    int result = source_read_operand(call, call->operands[0], then, &first, &error);
    now.may_be_absent = !has_second && first.count > 0;
    if (result == 0)
        result = has_second ? source_read_operand(call, call->operands[1], now, &second, &error)
                            : source_read_path(call, first.top, now, &second, &error);
    if (result < 0)
        progress_fail(&error);
    int status = result < 0 ? STATUS_TROUBLE : differ(call, &first, &second);
    subtree_free(&first);
    subtree_free(&second);
    return status;
}

static const struct option_spec diff_options[] = {
    {"at", 0, VALUE_TEXT, "TIME|ZXID", "take the first as it was then"},
    {"ephemerals", 0, VALUE_NONE, NULL, "compare ephemeral nodes too"},
    {"no-acls", 0, VALUE_NONE, NULL, "do not compare ACLs"},
    WALK_OPTION,
    QUIET_OPTION,
    {0},
};

const struct command diff_command = {
    "diff",
    "SOURCE [SOURCE]",
    1,
    2,
    COMPLETES_NODES,
    "Compare two subtrees, live or exported",
    "diff app.jsonl\ndiff /app --at 1h\ndiff old-zk:2181/app /app",
    diff_options,
    run_diff,
};
