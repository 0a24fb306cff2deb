/* Puts a subtree back as it was. */
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/files/snapshot_file.h"
#include "tools/paddock/history/plan.h"
#include "tools/paddock/history/progress.h"
#include "tools/paddock/history/source.h"

static int plan_undo(const struct call *call, struct source_request then, struct source_request now,
                     struct plan *plan, struct moment moments[2], struct error *error)
{
    struct subtree wanted, present = {0};
    int result = source_read_path(call, call->path, then, &wanted, error);
    now.may_be_absent = wanted.count > 0;
    if (result == 0)
        result = source_read_path(call, call->path, now, &present, error);
    if (result == 0 && (result = lacks_parent(call, call->path, &present, error)) > 0)
        result = error_set(error, "%s; undo that instead, or create it", error->text);
    if (result == 0) {
        const struct plan_options options = {.top = call->path,
                                             .deletes = true,
                                             .replaces_kinds = true,
                                             .skips_sequences = option_given(call, "no-sequences"),
                                             .shares_history = true};
        plan_make(&wanted, &present, &options, plan);
        moments[0] = wanted.at;
        moments[1] = present.at;
    }
    subtree_free(&wanted);
    subtree_free(&present);
    return result < 0 ? -1 : plan_check(call, plan, error);
}

static void report_undo(const struct call *call, const struct plan *plan, struct moment to,
                        struct moment planned_at)
{
    bool applied = option_given(call, "apply");
    plan_print_steps(call, plan, applied);
    plan_print_summary(call, plan, applied,
                       json_pack("{so so so}", "path", text_json(slice_text(call->path)), "to",
                                 hex_json(to.zxid), "planned_at", hex_json(planned_at.zxid)));
    if (!call->json && !applied && plan_write_count(plan) > 0)
        print_line("That goes back to %s. To do it, use --to 0x%lx --planned-at 0x%lx%s --apply",
                   format_moment(to).text, to.zxid, planned_at.zxid,
                   option_given(call, "no-sequences") ? " --no-sequences" : "");
}

static int run_undo(struct call *call)
{
    struct source_request then = {.later_sequences = true, .may_be_absent = true};
    struct source_request now = {.needs_operator = true};
    if (option_moment(call, "to", &then.at) != 0 || option_moment(call, "planned-at", &now.at) != 0)
        return STATUS_USAGE;
    if (!moment_is_given(then.at))
        return call_misused(call, "say how far back to go, with --to");
    progress_begin(call);
    struct plan plan = {0};
    struct moment moments[2] = {NO_MOMENT, NO_MOMENT};
    struct error error;
    bool applies = option_given(call, "apply");
    int status = 0;
    if (plan_undo(call, then, now, &plan, moments, &error) < 0 ||
        (applies && plan_probe(call, &plan, &error) < 0)) {
        status = progress_fail(&error);
    } else {
        char *advice = must_format("to finish, plan again with --to 0x%lx", moments[0].zxid);
        status = applies ? plan_apply(call, &plan, advice) : 0;
        free(advice);
        if (status == 0)
            report_undo(call, &plan, moments[0], moments[1]);
    }
    plan_free(&plan);
    return status;
}

static const struct option_spec undo_options[] = {
    {"to", 0, VALUE_TEXT, "TIME|ZXID", "go back to how it was then"},
    {"apply", 0, VALUE_NONE, NULL, "do it; otherwise it only lists what would change"},
    {"planned-at", 0, VALUE_TEXT, "ZXID", "use the plan that was made at this zxid"},
    NO_SEQUENCES_OPTION,
    QUIET_OPTION,
    {0},
};

const struct command undo_command = {
    "undo",
    "PATH",
    1,
    1,
    TAKES_NODE | NOT_IN_SHELL,
    "Put a subtree back as it was",
    "undo /app --to 10m\nundo /app --to 0x1000004d2 --apply",
    undo_options,
    run_undo,
};
