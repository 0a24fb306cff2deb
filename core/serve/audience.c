#include "core/serve/audience.h"

#include "core/base/hash.h"

void audience_init(struct audience *audience)
{
    *audience = (struct audience){0};
    list_init(&audience->callers);
}

void audience_join(struct audience *audience, struct list *caller, int64_t now_us)
{
    if (list_is_linked(caller))
        return;
    if (audience->size == 0) {
        audience_init(audience);
        audience->since_us = now_us;
    }
    list_append(&audience->callers, caller);
    audience->size++;
    audience->largest_size = GREATER(audience->largest_size, audience->size);
}

void audience_leave(struct audience *audience, struct list *caller)
{
    audience->size -= list_is_linked(caller);
    list_remove(caller);
}

void audience_note_event(struct audience *audience, struct slice path, bool had_watchers)
{
    if (audience->size == 0 || audience->is_outdated)
        return;
    uint64_t hash = hash_bytes(path);
    uint64_t *subject = &audience->subjects[hash % AUDIENCE_SUBJECTS];
    audience->is_outdated = *subject == hash;
    if (had_watchers)
        *subject = hash;
}

static int64_t patience_end_us(const struct audience *audience)
{
    int64_t patience_us = (int64_t)audience->largest_size * AUDIENCE_PATIENCE_PER_CALLER_US;
    return audience->since_us + LESSER(patience_us, AUDIENCE_MOST_PATIENCE_US);
}

int64_t audience_due_us(const struct audience *audience)
{
    if (audience->size == 0)
        return INT64_MAX;
    if (audience->size <= AUDIENCE_PER_TURN || !audience->is_outdated)
        return audience->since_us;
    return LESSER(audience->written_us + AUDIENCE_PAUSE_US, patience_end_us(audience));
}

size_t audience_share(const struct audience *audience, int64_t now_us, size_t requesters)
{
    if (audience->size <= AUDIENCE_PER_TURN)
        return audience->size;
    int64_t late_us = now_us - patience_end_us(audience);
    /* The share grows with the delay, so that long turns cannot stretch it without end. */
    if (late_us >= 0)
        return LESSER(AUDIENCE_PER_TURN + requesters +
                          (size_t)late_us / AUDIENCE_PATIENCE_PER_CALLER_US,
                      audience->size);
    return requesters == 0 && now_us >= audience_due_us(audience) ? AUDIENCE_PER_TURN : 0;
}
