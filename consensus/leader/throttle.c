/* throttle.c: slows the writers while a learner catches up, or it would fall behind for ever and be
 * sent one snapshot after another. Commits are held back, not requests, since that slows the
 * clients of every member and pauses no peer's socket. */
#include "consensus/leader/term.h"

enum {
    /* Shares of the backlog at which a learner is dropped. */
    START_DIVISOR = 4,
    CAUGHT_UP_DIVISOR = 64,
    /* Until a learner takes transactions, the writers use its room up no faster than this. */
    ROOM_LASTS_MS = 32 * 1000,
    /* They always get enough to fill a whole backlog in this time, so that pings and sessions go on
     * and a learner that is stuck is dropped in the end. */
    BACKLOG_LASTS_MS = 2048 * 1000,
    RECHECK_MS = 5,
};

static uint64_t total_bytes(const struct consensus *c, uint64_t position)
{
    return journal_at(&c->journal, position)->total_bytes;
}

static uint64_t allowance_bytes(const struct consensus *c, const struct learner *l,
                                uint64_t taken_bytes, uint64_t lag_bytes)
{
    uint64_t limit = c->options.backlog_bytes;
    uint64_t elapsed_ms = (uint64_t)(c->now_ms - l->ceiling_ms);
    uint64_t least = elapsed_ms * GREATER(limit / BACKLOG_LASTS_MS, 1);
    if (l->stage == LEARNER_LIVE)
        return least + (taken_bytes - l->taken_bytes) / 2;
    double share = (double)elapsed_ms / ROOM_LASTS_MS;
    /* However long an image takes, a third of the room is left for storing it. */
    if (l->progress.bytes < l->image_bytes) {
        double sent = (double)(l->progress.bytes - l->paced_sent_bytes);
        double left = 1.5 * (double)l->image_bytes - (double)l->paced_sent_bytes;
        share = LESSER(share, sent / left);
    }
    return least + (uint64_t)(share * (double)(limit - LESSER(lag_bytes, limit)));
}

static void update(struct consensus *c, struct learner *l)
{
    uint64_t applied_bytes = total_bytes(c, c->applied);
    uint64_t taken_bytes = total_bytes(c, feed_needed_position(c, l));
    uint64_t lag_bytes = applied_bytes - LESSER(taken_bytes, applied_bytes);
    uint64_t slack_bytes = c->options.backlog_bytes / CAUGHT_UP_DIVISOR;
    if (l->stage == LEARNER_LIVE && lag_bytes <= slack_bytes) {
        l->catching_up = l->throttles = false;
    } else if (l->throttles && l->stage != LEARNER_LIVE && c->now_ms - l->ceiling_ms < RECHECK_MS) {
        /* Over a shorter time, either the clock or the transfer may not have moved. */
        return;
    } else if (l->throttles) {
        uint64_t ceiling = l->ceiling_bytes + allowance_bytes(c, l, taken_bytes, lag_bytes);
        l->ceiling_bytes = LESSER(ceiling, applied_bytes + slack_bytes);
    } else if (lag_bytes > c->options.backlog_bytes / START_DIVISOR) {
        log_warn("Slowing the writers until member %" PRId64 " has caught up", l->id);
        c->counters.slowdowns++;
        l->throttles = true;
        l->ceiling_bytes = applied_bytes;
    }
    l->taken_bytes = taken_bytes;
    l->paced_sent_bytes = l->progress.bytes;
    l->ceiling_ms = c->now_ms;
}

uint64_t throttle_ceiling_bytes(struct consensus *c)
{
    uint64_t ceiling_bytes = UINT64_MAX;
    LIST_EACH (each, &c->term->learners) {
        struct learner *l = learner_of(each);
        if (l->catching_up)
            update(c, l);
        if (l->throttles)
            ceiling_bytes = LESSER(ceiling_bytes, l->ceiling_bytes);
    }
    /* A term that is closing takes no more writes, and has a tick to commit the last. */
    c->term->throttled = ceiling_bytes != UINT64_MAX && c->term->closing == TERM_OPEN;
    if (!c->term->throttled)
        return UINT64_MAX;
    if (c->applied < c->journal.last)
        wake_at(c, c->now_ms + RECHECK_MS);
    return ceiling_bytes;
}

/* Sessions and syncs wait behind all that is open. */
bool throttle_admits(const struct consensus *c)
{
    return !c->term->throttled || c->own.bytes < c->options.open_bytes / CAUGHT_UP_DIVISOR;
}
