#include "core/serve/internal.h"

enum {
    DESK_INDEX_SHIFT = 48
};

static struct identity_set *identity_set_of(struct buffer bytes)
{
    struct identity_set *set = must_alloc(sizeof *set);
    *set = (struct identity_set){.references = 1, .bytes = bytes};
    return set;
}

void caller_init(struct caller *caller, struct desk *desk, struct buffer *identities)
{
    *caller = (struct caller){
        .desk = desk,
        .generation = (uint64_t)desk->index << DESK_INDEX_SHIFT | ++desk->generations,
        .identities = identity_set_of(*identities),
        .statistics = caller_statistics_at_start(),
    };
    *identities = (struct buffer){0};
    list_init(&caller->watcher.watches);
    caller_identities_changed(caller);
}

void caller_free(struct caller *caller)
{
    ASSERT(caller->submitted == 0 && caller->first == NULL && caller->watcher.bytes == 0);
    list_remove(&caller->attention);
    identity_set_release(caller->identities);
    output_free(&caller->output);
}

void caller_attend(struct caller *caller)
{
    if (!list_is_linked(&caller->attention))
        list_append(&caller->desk->attention, &caller->attention);
}

void caller_touch(struct caller *caller)
{
    struct desk *desk = caller->desk;
    if (caller->touch_round == desk->touch_round || caller->stage != CALLER_IN_SESSION)
        return;
    caller->touch_round = desk->touch_round;
    struct session_touch touch = {caller->session, caller->timeout_ms};
    buffer_append(&desk->touches, slice_of(&touch, sizeof touch));
}

/* Watches and queued requests go later, in caller_settle: this may be called while they fire. */
void caller_close(struct caller *caller, enum caller_stage stage)
{
    ASSERT(stage >= CALLER_CLOSING);
    if (caller->stage == CALLER_IN_SESSION || caller->stage == CALLER_LEAVING) {
        table_remove(&caller->desk->sessions, &caller->by_session);
        caller->desk->local_sessions -= caller->local_session;
    }
    caller->stage = GREATER(caller->stage, stage);
    list_remove(&caller->starved);
    list_remove(&caller->held_up);
    caller_attend(caller);
}

void caller_settle(struct caller *caller, int64_t now_us)
{
    list_remove(&caller->attention);
    audience_leave(&caller->desk->audience, &caller->in_audience);
    if (caller->untimed_replies > 0)
        count_latency(caller, false, now_us, caller->desk->now_us, caller->untimed_replies);
    caller->untimed_replies = 0;
    if (caller_is_closing(caller)) {
        queue_abandon(caller);
        watch_remove_all(&caller->desk->watches, &caller->watcher);
    }
}

struct buffer *caller_edit_identities(struct caller *caller)
{
    /* Requests that are waiting keep the identities that they arrived with. */
    if (caller->identities->references > 1) {
        struct buffer copy = {0};
        buffer_append(&copy, caller_identities(caller));
        caller->identities->references--;
        caller->identities = identity_set_of(copy);
    }
    return &caller->identities->bytes;
}

void caller_identities_changed(struct caller *caller)
{
    caller->sufficient = caller->desk->host->is_sufficient(caller, caller_identities(caller));
}

void caller_sasl_done(struct caller *caller, int32_t error, struct slice body, bool close)
{
    caller->in_sasl = false;
    caller_attend(caller);
    if (!reply_has_room(caller))
        return;
    struct reply reply = reply_begin(caller, caller->sasl_xid, 0, error);
    buffer_append(&caller->output.own, body);
    reply_end(reply);
    caller->desk->statistics.auth_failures += error != ZK_OK;
    if (close)
        caller_close(caller, CALLER_CLOSING);
}

void caller_word_done(struct caller *caller, struct buffer *text)
{
    struct shared_bytes *shared = shared_bytes_of(text);
    output_share(&caller->output, shared);
    shared_bytes_release(shared);
    caller->desk->statistics.packets_sent++;
    caller_close(caller, CALLER_CLOSING);
}
