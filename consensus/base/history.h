/* history.h: sends a learner the committed history that it lacks, from the journal, the log or the
 * tree. A leader does that for its learners, and a follower for the observers that it serves. */
#pragma once

#include "consensus/base/state.h"

struct recipient {
    struct link *link;
    int64_t epoch;     /* that it is joining */
    int64_t last_zxid; /* as its ACKEPOCH said */
    bool paddock;
};

enum log_lookup {
    LOG_UNTRIED,
    LOG_READING,
    LOG_TRIED,
};

/* What the kernel has taken for a learner, and when that last grew. */
struct send_progress {
    uint64_t bytes;
    int64_t at_ms;
};

bool history_log_may_help(const struct consensus *c, const struct recipient *to,
                          enum log_lookup lookup);
/* Does nothing while another read is running. The answer extends the journal. */
void history_read_log(struct consensus *c, const struct recipient *to, enum log_lookup *lookup);
bool history_needs_image(const struct consensus *c, const struct recipient *to);

/* Sends DIFF, TRUNC or SNAP, and returns the position that the learner then stands at. A SNAP is of
 * the tree, which must have reached `committed`. */
uint64_t history_begin(struct consensus *c, const struct recipient *to, uint64_t committed);
/* Advances `*sent` while the link has room. True once it is at `through`. */
bool history_send_difference(struct consensus *c, const struct recipient *to, uint64_t *sent,
                             uint64_t through);
void history_send_new_leader(struct consensus *c, const struct recipient *to,
                             const struct membership *membership);
/* One committed transaction, to an observer. A reconfig names who is to lead after it. */
void history_inform(const struct consensus *c, struct link *link, uint64_t position,
                    int64_t leader_id);

/* When to give up a sync whose last step was at `step_ms`. */
int64_t history_deadline_ms(struct consensus *c, struct link *link, struct send_progress *progress,
                            int64_t step_ms, bool sent_new_leader);
/* Whether a learner that still needs this position costs too much memory. */
bool history_is_too_far_behind(const struct consensus *c, uint64_t position);
