#include "core/serve/internal.h"

#include "core/tree/path.h"
#include "core/txn/write_op.h"

struct firing {
    enum watch_event event;
    struct slice path;
    struct slice acl;
    int64_t zxid;
    struct shared_bytes *encoded; /* made for the first watcher, and shared with the rest */
};

static void tell(void *context, struct watcher *watcher)
{
    struct firing *firing = context;
    struct caller *caller = CONTAINER_OF(watcher, struct caller, watcher);
    if (!reply_has_room(caller) || !access_granted(&caller->desk->settings->access, firing->acl,
                                                   PERM_READ, caller_identities(caller)))
        return;
    if (firing->encoded == NULL) {
        struct buffer bytes = {0};
        put_event(&bytes, firing->event, firing->path, firing->zxid);
        firing->encoded = shared_bytes_of(&bytes);
    }
    output_share(&caller->output, firing->encoded);
    count_event(caller);
    if (output_unsent_bytes(&caller->output) >= AUDIENCE_MOST_HELD_BYTES)
        caller_attend(caller);
    else
        audience_join(&caller->desk->audience, &caller->in_audience, caller->desk->now_us);
}

static void fire(struct desk *desk, enum watch_event event, struct slice path, struct slice acl)
{
    struct firing firing = {.event = event, .path = path, .acl = acl, .zxid = desk->zxid};
    watch_fire(&desk->watches, event, path, tell, &firing);
    audience_note_event(&desk->audience, path, firing.encoded != NULL);
    shared_bytes_release(firing.encoded);
}

void events_fire(struct desk *desk, const struct applied_report *report)
{
    for (size_t i = 0; i < report->op_count; i++) {
        const struct op_outcome *op = &report->ops[i];
        enum watch_event event = opcode_info_of(op->type)->event;
        if (event == 0)
            continue;
        if (desk->index == 0)
            statistics_count_access(&desk->statistics, op->path,
                                    event == WATCH_EVENT_DELETED ? 0 : (size_t)op->stat.data_bytes,
                                    true);
        if (desk->watches.watches.count == 0 && desk->audience.size == 0)
            continue;
        fire(desk, event, op->path, op->acl);
        if (opcode_changes_parent(op->type))
            fire(desk, WATCH_EVENT_CHILDREN_CHANGED, path_as_shown(path_parent(op->path)),
                 op->parent_acl);
    }
}

void desk_call_audience(struct desk *desk)
{
    struct audience *audience = &desk->audience;
    if (audience->size == 0)
        return;
    size_t requesters = 0;
    LIST_EACH (link, &desk->attention)
        requesters++;
    for (size_t left = audience_share(audience, desk->now_us, requesters); left > 0; left--) {
        struct list *first = audience->callers.next;
        audience_leave(audience, first);
        caller_attend(CONTAINER_OF(first, struct caller, in_audience));
    }
}
