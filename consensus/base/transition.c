#include "consensus/base/transition.h"

#include <stdarg.h>
#include <stdio.h>

static bool request(struct transition *t, enum transition_kind kind)
{
    if (transition_is_due(t))
        return false;
    *t = (struct transition){.kind = kind};
    return true;
}

void transition_look(struct transition *t, const char *why, ...)
{
    if (!request(t, TRANSITION_LOOK))
        return;
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(t->why.text, sizeof t->why.text, why, arguments);
    va_end(arguments);
}

void transition_settle(struct transition *t, struct vote vote)
{
    if (request(t, TRANSITION_SETTLE))
        t->vote = vote;
}

void transition_hand_over(struct transition *t, int64_t leader_id)
{
    if (request(t, TRANSITION_HAND_OVER))
        t->vote.leader = leader_id;
}

void transition_stop(struct transition *t, const char *failure)
{
    if (request(t, TRANSITION_STOP) && failure != NULL)
        error_set(&t->why, "%s", failure);
}
