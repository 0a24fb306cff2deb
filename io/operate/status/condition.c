#include "io/operate/status/condition.h"

#include "io/os/clock.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const mark_names[] = {[MARK_BLANK] = "blank", [MARK_DAMAGED] = "damaged"};

static const char *const mark_causes[] = {
    [MARK_BLANK] = "It has no history",
    [MARK_DAMAGED] = "It has set its damaged files aside",
};

struct condition condition_of(const struct consensus_status *status)
{
    bool marked = status->mark.kind != MARK_NONE;
    bool is_learner = status->role == PEER_FOLLOWING || status->role == PEER_OBSERVING;
    struct condition condition = {
        .mark = status->mark.kind,
        .refilling = marked && is_learner && status->phase >= ZAB_SYNCHRONIZATION,
        .secret_passwords = status->passwords->secret_form,
        .waiting = status->waiting[0] != 0,
    };
    struct buffer why = {0};
    password_policy_explain(status->passwords, clock_wall_ms(), &why);
    (void)snprintf(condition.passwords_reason, sizeof condition.passwords_reason, "%.*s",
                   SLICE_ARGS(buffer_slice(&why)));
    buffer_free(&why);

    char *reason = condition.reason;
    if (condition.waiting)
        (void)snprintf(reason, sizeof condition.reason, "%s", status->waiting);
    else if (condition.refilling)
        (void)snprintf(reason, sizeof condition.reason, "%s, and member %" PRId64 " refills it.",
                       mark_causes[condition.mark], status->leader_id);
    else if (marked)
        (void)snprintf(reason, sizeof condition.reason,
                       "%s, and does not vote until a leader has refilled it.",
                       mark_causes[condition.mark]);
    return condition;
}

void condition_put(const struct condition *condition, struct buffer *out)
{
    if (condition->mark != MARK_NONE)
        buffer_printf(out, "Mark: %s\n", mark_names[condition->mark]);
    if (condition->reason[0] != 0)
        buffer_printf(out, "Reason: %s\n", condition->reason);
}
