/* Creates a subtree from a copy. */
#include "core/acl/access.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/files/snapshot_file.h"
#include "tools/paddock/history/plan.h"
#include "tools/paddock/history/progress.h"
#include "tools/paddock/history/source.h"
#include "tools/paddock/history/stream.h"

/* Whoever may write to a parent can replace its child, so a protected one gets no open parents. */
static bool top_is_open(const struct subtree *subtree)
{
    struct subtree_cursor cursor = subtree_cursor_at(subtree, subtree->top);
    struct slice acl = subtree_next(&cursor)->node.acl;
    bool is_open = slice_is_null(acl) || slice_equal(acl, acl_open());
    subtree_cursor_free(&cursor);
    return is_open;
}

static int create_parents(const struct call *call, const char *top, struct error *error)
{
    char *whole = client_server_path(call->client, top);
    client_lift_chroot(call->client, true);
    int32_t result =
        client_create_parents(call->client, &(struct new_node){.path = whole}, CREATE_PERSISTENT);
    client_lift_chroot(call->client, false);
    free(whole);
    if (result != ZK_OK)
        return error_set(error, "%s: cannot create its parents: %s", top,
                         client_explain(call->client, result));
    return 0;
}

static int check_import(const struct call *call, const struct plan *plan, struct error *error)
{
    if (plan->first_conflict != NULL && !option_given(call, "overwrite") &&
        !option_given(call, "dry-run"))
        return error_set(error,
                         "%s is there with other data or another ACL; --dry-run lists all such "
                         "nodes, and --overwrite replaces what they have",
                         plan->first_conflict);
    return plan_check(call, plan, error);
}

static int import_subtree(const struct call *call, const struct subtree *wanted, const char *top)
{
    const struct plan_options options = {.top = top,
                                         .deletes = option_given(call, "delete"),
                                         .replaces_kinds = option_given(call, "overwrite"),
                                         .skips_sequences = option_given(call, "no-sequences")};
    const struct source_request request = {.at = NO_MOMENT,
                                           .may_be_absent = true,
                                           .is_target = true,
                                           .only = options.deletes ? NULL : wanted};
    struct subtree present;
    struct error error;
    int lacking = source_read_path(call, top, request, &present, &error);
    if (lacking == 0)
        lacking = lacks_parent(call, top, &present, &error);
    if (lacking > 0 && !top_is_open(wanted))
        lacking =
            error_set(&error, "%s; create it first, with the ACL that it should have", error.text);
    struct plan plan = {0};
    if (lacking >= 0)
        plan_make(wanted, &present, &options, &plan);
    subtree_free(&present);

    bool applies = !option_given(call, "dry-run");
    int status = 0;
    if (lacking < 0 || check_import(call, &plan, &error) < 0 ||
        (applies && plan_probe(call, &plan, &error) < 0) ||
        (applies && lacking > 0 && create_parents(call, top, &error) < 0))
        status = progress_fail(&error);
    else if (applies)
        status = plan_apply(call, &plan, "to finish, run it again with --overwrite");
    if (status == 0) {
        plan_print_steps(call, &plan, applies);
        plan_print_summary(call, &plan, applies,
                           json_pack("{so}", "path", text_json(slice_text(top))));
    }
    plan_free(&plan);
    return status;
}

static int run_import(struct call *call)
{
    struct source_request request = {0};
    struct error error;
    char *top = call->operand_count == 2 ? call->operands[1] : NULL;
    if (top != NULL && source_take_path(top, &error) < 0)
        return call_misused(call, "%s", error.text);
    if (check_file_options(call) != 0 || option_moment(call, "at", &request.at) != 0)
        return STATUS_USAGE;
    progress_begin(call);
    struct subtree wanted;
    int status = source_read_operand(call, call->operands[0], request, &wanted, &error) < 0
                     ? progress_fail(&error)
                     : import_subtree(call, &wanted, top ?: wanted.top);
    subtree_free(&wanted);
    return status;
}

static const struct option_spec import_options[] = {
    {"overwrite", 0, VALUE_NONE, NULL, "replace the data and ACLs of nodes that are there"},
    {"delete", 0, VALUE_NONE, NULL, "delete the nodes that SOURCE does not have"},
    {"dry-run", 0, VALUE_NONE, NULL, "only list what would change"},
    {"at", 0, VALUE_TEXT, "TIME|ZXID", "take a live SOURCE as it was then"},
    NO_SEQUENCES_OPTION,
    WALK_OPTION,
    QUIET_OPTION,
    {0},
};

const struct command import_command = {
    "import",
    "SOURCE [PATH]",
    1,
    2,
    COMPLETES_NODES | NOT_IN_SHELL,
    "Create a subtree from an export or a live one",
    "import app.jsonl\nimport /app /app-copy\nimport old-zk:2181/app",
    import_options,
    run_import,
};
