/* transition.h: a role's request to end. A role never ends itself or begins another: it fills one
 * of these in, does nothing more, and returns it to member.c. The first request stands. */
#pragma once

#include "consensus/wire/notification.h"
#include "core/base/error.h"

enum transition_kind {
    TRANSITION_NONE,
    TRANSITION_LOOK,
    TRANSITION_SETTLE,    /* lead or follow, as the vote says */
    TRANSITION_HAND_OVER, /* likewise with no election, for a successor that the leader named */
    TRANSITION_STOP,
};

struct transition {
    enum transition_kind kind;
    struct vote vote;      /* for a hand-over, only its leader */
    int64_t lacking_epoch; /* if not 0, the leader of this epoch lacks some of our history */
    bool leader_is_silent; /* so the election need not wait for its vote */
    struct error why;      /* to look; or to stop, if that is for a failure */
};

static inline bool transition_is_due(const struct transition *t)
{
    return t->kind != TRANSITION_NONE;
}

/* NULL if there is nothing to perform. */
static inline const struct transition *transition_if_due(const struct transition *t)
{
    return transition_is_due(t) ? t : NULL;
}

PRINTF_LIKE(2) void transition_look(struct transition *t, const char *why, ...);
void transition_settle(struct transition *t, struct vote vote);
void transition_hand_over(struct transition *t, int64_t leader_id);
/* `failure` may be NULL. */
void transition_stop(struct transition *t, const char *failure);
