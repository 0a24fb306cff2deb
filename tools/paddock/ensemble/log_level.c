/* Shows and sets the members' log levels. */
#include "core/base/log.h"
#include "io/operate/status/session_order.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/ensemble/members.h"

static void ask_member(struct members *members, const struct member_stats *member,
                       const char *command, json_t *levels)
{
    bool sets = members->call->operand_count > 0;
    json_t *answer = members_ask(members, member, command, sets ? "" : NULL);
    if (answer == NULL)
        return;
    const char *level = json_text_at(answer, "level", "?");
    const char *previous = json_text_at(answer, "previous", NULL);
    json_array_append_new(levels, json_pack("{so ss ss*}", "member", member_number_json(member),
                                            "level", level, "previous", previous));
    if (!members->call->json) {
        char *name = member->id >= 0 ? must_format("member %ld", member->id)
                                     : must_strdup(member->address.text);
        print_line("%s: %s%s%s", name, level, previous != NULL ? ", was " : "", previous ?: "");
        free(name);
    }
    json_decref(answer);
}

static int run_log_level(struct call *call)
{
    enum log_level level = LOG_LEVEL_INFO;
    if (call->operand_count > 0 && !log_level_parse(call->operands[0], &level))
        return call_misused(call, "the level is debug, info, warn or error, not \"%s\"",
                            call->operands[0]);
    struct members members;
    int status = members_open(&members, call);
    if (status != 0)
        return status;
    const struct member_stats *only = NULL;
    if (option_given(call, "member"))
        only = members_find(&members, option_text(call, "member"), &status);

    char *command = call->operand_count > 0
                        ? must_format("set_log_level?level=%s", log_level_names[level])
                        : must_strdup("log_level");
    json_t *levels = json_array();
    for (size_t i = 0; status == 0 && i < members.survey.count; i++) {
        if (only == NULL || only == &members.survey.members[i])
            ask_member(&members, &members.survey.members[i], command, levels);
    }
    if (status == 0 && call->json)
        print_json(json_pack("{sO sO}", "members", levels, "unasked", members.unasked));
    json_decref(levels);
    free(command);
    return members_close(&members) ?: status;
}

static const struct option_spec log_level_options[] = {
    {"member", 0, VALUE_TEXT, "ID", "only this member"},
    {0},
};

const struct command log_level_command = {
    "log-level",
    "[LEVEL]",
    0,
    1,
    0,
    "Show the log level, or set it: debug, info, warn or error",
    "log-level\nlog-level debug --member 2",
    log_level_options,
    run_log_level,
};
