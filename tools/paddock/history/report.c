/* Shows a plan. */
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/history/plan.h"
#include "tools/paddock/history/progress.h"

static const char *const action_names[STEP_ACTIONS] = {
    [STEP_CREATE] = "create", [STEP_SET_DATA] = "setData", [STEP_SET_ACL] = "setACL",
    [STEP_DELETE] = "delete", [STEP_ADVANCE] = "advance",  [STEP_KEEP] = "keep",
};

static const char *const keep_reasons[] = {
    [KEEP_EPHEMERAL] = "an ephemeral node is in the place of the one that is wanted",
    [KEEP_ABOVE_EPHEMERAL] = "there are ephemeral nodes below it",
    [KEEP_KIND] = "its kind differs, and only deleting it would change that",
};

static void print_step_json(const struct step *step)
{
    const struct subtree_node *node = &step->node;
    json_t *line =
        json_pack("{ss so}", "action", action_names[step->action], "path", text_json(node->path));
    if (step->action == STEP_CREATE)
        json_object_set_new(line, "kind", json_string(kind_name(node->kind)));
    if (step->action == STEP_CREATE || step->action == STEP_SET_DATA)
        set_data_json(line, node->data);
    if (step->action == STEP_CREATE || step->action == STEP_SET_ACL)
        json_object_set_new(line, "acl", acl_json(node->acl));
    if (step->action == STEP_ADVANCE)
        json_object_set_new(line, "by", json_integer(step->number));
    if (step->action == STEP_KEEP)
        json_object_set_new(line, "reason", json_string(keep_reasons[step->number]));
    print_json(line);
}

static void print_step(const struct step *step)
{
    struct buffer line = {0};
    buffer_printf(&line, "%-7s %.*s", action_names[step->action], SLICE_ARGS(step->node.path));
    if (step->action == STEP_SET_ACL) {
        buffer_printf(&line, "  ");
        format_acl(step->node.acl, ",", &line);
    } else if (step->action == STEP_SET_DATA) {
        buffer_printf(&line, "  [%zu B]", step->node.data.size);
    } else if (step->action == STEP_ADVANCE) {
        buffer_printf(&line, "  (its sequence number, by %d)", step->number);
    } else if (step->action == STEP_KEEP) {
        buffer_printf(&line, "  (%s)", keep_reasons[step->number]);
    }
    print_line("%.*s", SLICE_ARGS(buffer_slice(&line)));
    buffer_free(&line);
}

void plan_print_steps(const struct call *call, const struct plan *plan, bool only_kept)
{
    if (only_kept && plan->counts[STEP_KEEP] == 0)
        return;
    struct spool_cursor cursor = {.spool = &plan->steps};
    int64_t done = 0;
    for (struct step step; plan_next(&cursor, &step);) {
        if ((step.flags & STEP_DROPS_CALLER) != 0 || (only_kept && step.action != STEP_KEEP))
            continue;
        progress_show_output(++done, 0, "steps");
        (call->json ? print_step_json : print_step)(&step);
    }
    spool_cursor_free(&cursor);
}

void plan_print_summary(const struct call *call, const struct plan *plan, bool applied,
                        json_t *facts)
{
    progress_end();
    const int64_t *counts = plan->counts;
    if (call->json) {
        json_object_set_new(facts, "applied", json_boolean(applied));
        for (size_t action = 0; action < STEP_ACTIONS; action++)
            json_object_set_new(facts, action_names[action], json_integer(counts[action]));
        json_object_set_new(facts, "skipped_ephemerals", json_integer(plan->skipped_ephemerals));
        print_json(facts);
        return;
    }
    json_decref(facts);
    struct buffer line = {0};
    buffer_printf(&line, "%s:", applied ? "Applied" : "Planned");
    for (size_t action = 0, shown = 0; action < STEP_KEEP; action++) {
        if (counts[action] > 0)
            buffer_printf(&line, "%s %ld %s", shown++ > 0 ? "," : "", counts[action],
                          action_names[action]);
    }
    print_line("%s.", plan_write_count(plan) > 0 ? (const char *)line.data : "Nothing to change");
    if (plan->skipped_ephemerals > 0)
        print_line("Left out %ld ephemeral node%s.", plan->skipped_ephemerals,
                   plural(plan->skipped_ephemerals));
    buffer_free(&line);
}
