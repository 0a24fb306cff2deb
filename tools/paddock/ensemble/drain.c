/* Takes a member's clients and its leadership away, and lets it have clients again. */
#include "io/operate/status/session_order.h"
#include "io/os/clock.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/ensemble/members.h"

#include <stdio.h>

enum {
    POLL_MS = 50,
    GRACE_MS = 30000, /* beyond the time that the drain is to take */
};

static int cancel(struct members *members, const struct member_stats *member)
{
    char *command = must_format("cancel_drain?member=%ld", member->id);
    json_t *answer = members_ask(members, member, command, "");
    free(command);
    if (answer == NULL)
        return STATUS_FAILED;
    bool was_draining = json_is_true(json_object_get(answer, "was_draining"));
    json_decref(answer);
    if (members->call->json)
        print_json(json_pack("{sI sb sb}", "member", (json_int_t)member->id, "draining", false,
                             "was_draining", was_draining));
    else
        print_line("member %ld %s", member->id,
                   was_draining ? "takes clients again" : "was not draining");
    return 0;
}

static bool takes_clients(const struct member_stats *member)
{
    return member->serving && !member->draining && strcmp(member->mode, "read-only") != 0;
}

/* For the caller to free. NULL if no other member could take its clients. */
static char *drain_request(const struct members *members, const struct member_stats *member)
{
    const struct member_stats *successor = NULL;
    bool has_other = false;
    for (size_t i = 0; i < members->survey.count; i++) {
        const struct member_stats *other = &members->survey.members[i];
        if (other == member || !takes_clients(other))
            continue;
        has_other = true;
        if (!other->observer && member_is_paddock(other) &&
            (successor == NULL || other->lag < successor->lag))
            successor = other;
    }
    if (!has_other)
        return NULL;
    struct buffer command = {0};
    buffer_printf(&command, "drain?member=%ld", member->id);
    if (successor != NULL)
        buffer_printf(&command, "&successor=%ld", successor->id);
    if (option_given(members->call, "over"))
        buffer_printf(&command, "&over_ms=%ld", option_number(members->call, "over", 0));
    return (char *)command.data;
}

static int await_drain(const struct call *call, struct member_stats *member, const json_t *begun)
{
    bool hands_over = json_is_integer(json_object_get(begun, "successor"));
    int64_t until_ms = clock_now_ms() + (int64_t)json_number_at(begun, "over_ms") + GRACE_MS;
    for (;;) {
        survey_ask(member, call->tool->client_options.tls);
        bool hand_over_is_open = hands_over && (!member->serving || member_leads(member));
        if (member->reachable && !member->draining)
            return complain("member %ld is no longer draining: that was cancelled, or it has "
                            "restarted",
                            member->id);
        if (member->reachable && member->sessions_to_move == 0 && !hand_over_is_open)
            return 0;
        if (clock_now_ms() > until_ms)
            return complain("member %ld is not drained in time: %s", member->id,
                            !member->serving    ? member->problem.text
                            : hand_over_is_open ? "it still leads"
                                                : "it still has sessions");
        (void)pause_for(call, POLL_MS);
    }
}

/* After a drain these are the local ones. */
static int64_t count_sessions(struct members *members, const struct member_stats *member)
{
    json_t *answer =
        member->serving ? members_ask(members, member, "sessions?limit=1", NULL) : NULL;
    int64_t count = (int64_t)json_number_at(answer, "total");
    json_decref(answer);
    return count;
}

static int follow(struct members *members, struct member_stats *member, const json_t *begun)
{
    const struct call *call = members->call;
    json_t *successor = json_object_get(begun, "successor");
    int64_t sessions = (int64_t)json_number_at(begun, "sessions");
    if (!call->json && json_is_integer(successor))
        print_line("member %ld hands leadership to member %lld", member->id,
                   json_integer_value(successor));
    if (!call->json)
        print_line("member %ld takes no new clients, and moves %ld session%s within %.1f s",
                   member->id, sessions, sessions == 1 ? "" : "s",
                   json_number_at(begun, "over_ms") / 1000);
    (void)fflush(stdout);

    bool waits = !option_given(call, "no-wait");
    if (waits && await_drain(call, member, begun) != 0)
        return STATUS_FAILED;
    int64_t left = waits ? count_sessions(members, member) : sessions;
    if (call->json)
        print_json(json_pack("{sI sb sO? sI sI}", "member", (json_int_t)member->id, "draining",
                             true, "successor", successor, "sessions", (json_int_t)sessions,
                             "sessions_left", (json_int_t)left));
    else if (waits && left > 0)
        print_line("member %ld is drained, but for %ld local session%s, which cannot move",
                   member->id, left, left == 1 ? "" : "s");
    else if (waits)
        print_line("member %ld is drained", member->id);
    if (json_is_true(json_object_get(begun, "keeps_leading")))
        return complain(
            "member %ld still leads: a hand-over needs a quorum of Paddocks that are in "
            "step, and no reconfig under way",
            member->id);
    return 0;
}

static int drain(struct members *members, struct member_stats *member)
{
    char *command = drain_request(members, member);
    if (command == NULL)
        return complain("member %ld is not drained: no other member is seen to take clients, so "
                        "its sessions would expire",
                        member->id);
    json_t *begun = members_ask(members, member, command, "");
    int status = begun != NULL ? follow(members, member, begun) : STATUS_FAILED;
    json_decref(begun);
    free(command);
    return status;
}

static int run_drain(struct call *call)
{
    bool cancels = option_given(call, "cancel");
    if (cancels && (option_given(call, "over") || option_given(call, "no-wait")))
        return call_misused(call, "--cancel takes neither --over nor --no-wait");
    struct members members;
    int status = members_open(&members, call);
    if (status != 0)
        return status;
    struct member_stats *member = members_find(&members, call->operands[0], &status);
    if (member != NULL)
        status = cancels ? cancel(&members, member) : drain(&members, member);
    return members_close(&members) ?: status;
}

static const struct option_spec drain_options[] = {
    {"cancel", 0, VALUE_NONE, NULL, "let it take clients again"},
    {"over", 0, VALUE_SECONDS, "DURATION", "default 10ms for each session, and at most 1m"},
    {"no-wait", 0, VALUE_NONE, NULL, "return once it has begun"},
    {0},
};

const struct command drain_command = {
    "drain",
    "ID",
    1,
    1,
    NOT_IN_SHELL,
    "Move a member's clients and leadership to the others",
    "drain 2\ndrain 2 --over 5m\ndrain 2 --cancel",
    drain_options,
    run_drain,
};
