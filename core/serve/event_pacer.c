#include "core/serve/event_pacer.h"

#include "core/base/hash.h"

void event_pacer_init(struct event_pacer *pacer)
{
    *pacer = (struct event_pacer){0};
    list_init(&pacer->clients);
}

void event_pacer_join(struct event_pacer *pacer, struct list *client, int64_t now_us)
{
    if (list_is_linked(client))
        return;
    if (pacer->size == 0) {
        event_pacer_init(pacer);
        pacer->since_us = now_us;
    }
    list_append(&pacer->clients, client);
    pacer->size++;
    pacer->largest_size = GREATER(pacer->largest_size, pacer->size);
}

void event_pacer_leave(struct event_pacer *pacer, struct list *client)
{
    pacer->size -= list_is_linked(client);
    list_remove(client);
}

void event_pacer_note_event(struct event_pacer *pacer, struct slice path, bool had_watchers)
{
    if (pacer->size == 0 || pacer->is_outdated)
        return;
    uint64_t hash = hash_bytes(path);
    uint64_t *slot = &pacer->path_hashes[hash % PACER_PATH_HASHES];
    pacer->is_outdated = *slot == hash;
    if (had_watchers)
        *slot = hash;
}

static int64_t patience_end_us(const struct event_pacer *pacer)
{
    int64_t patience_us = (int64_t)pacer->largest_size * PACER_DELAY_PER_CONN_US;
    return pacer->since_us + LESSER(patience_us, PACER_MOST_DELAY_US);
}

int64_t event_pacer_due_us(const struct event_pacer *pacer)
{
    if (pacer->size == 0)
        return INT64_MAX;
    if (pacer->size <= PACER_PER_TURN || !pacer->is_outdated)
        return pacer->since_us;
    return LESSER(pacer->written_us + PACER_PAUSE_US, patience_end_us(pacer));
}

size_t event_pacer_share(const struct event_pacer *pacer, int64_t now_us, size_t requesters)
{
    if (pacer->size <= PACER_PER_TURN)
        return pacer->size;
    int64_t late_us = now_us - patience_end_us(pacer);
    /* The share grows with the delay, so that long turns cannot stretch it without end. */
    if (late_us >= 0)
        return LESSER(PACER_PER_TURN + requesters + (size_t)late_us / PACER_DELAY_PER_CONN_US,
                      pacer->size);
    return requesters == 0 && now_us >= event_pacer_due_us(pacer) ? PACER_PER_TURN : 0;
}
