#include "core/serve/internal.h"

#include "core/tree/path.h"
#include "core/txn/write_op.h"

enum {
    AUDIENCE_PER_TURN = 16,
    AUDIENCE_PATIENCE_US = 100000,
};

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
    struct desk *desk = caller->desk;
    if (list_is_empty(&desk->audience))
        desk->audience_since_us = desk->now_us;
    if (!list_is_linked(&caller->audience))
        list_append(&desk->audience, &caller->audience);
}

static void fire(struct desk *desk, enum watch_event event, struct slice path, struct slice acl)
{
    struct firing firing = {.event = event, .path = path, .acl = acl, .zxid = desk->zxid};
    watch_fire(&desk->watches, event, path, tell, &firing);
    shared_bytes_release(firing.encoded);
}

void events_fire(struct desk *desk, const struct report *report)
{
    for (size_t i = 0; i < report->op_count; i++) {
        const struct op_outcome *op = &report->ops[i];
        bool creates = opcode_creates(op->type);
        bool deletes = op->type == OP_DELETE || op->type == OP_DELETE_CONTAINER;
        if (!creates && !deletes && op->type != OP_SET_DATA && op->type != OP_RECONFIG)
            continue;
        if (desk->index == 0)
            statistics_count_access(&desk->statistics, op->path,
                                    deletes ? 0 : (size_t)op->stat.data_bytes, true);
        if (desk->watches.watches.count == 0)
            continue;
        if (!creates && !deletes) {
            fire(desk, WATCH_EVENT_DATA_CHANGED, op->path, op->acl);
            continue;
        }
        fire(desk, creates ? WATCH_EVENT_CREATED : WATCH_EVENT_DELETED, op->path, op->acl);
        fire(desk, WATCH_EVENT_CHILDREN_CHANGED, path_as_shown(path_parent(op->path)),
             op->parent_acl);
    }
}

static size_t count_up_to(const struct list *list, size_t most)
{
    size_t count = 0;
    for (const struct list *link = list->next; link != list && count < most; link = link->next)
        count++;
    return count;
}

/* A crowd of watchers gives way to requests for a while. Those are then not stuck behind thousands
 * of sends, and a watcher that reads again later sees more of a burst of changes in one go. */
void desk_call_audience(struct desk *desk)
{
    size_t share = AUDIENCE_PER_TURN;
    if (!list_is_empty(&desk->attention) && count_up_to(&desk->audience, share + 1) > share) {
        if (desk->now_us - desk->audience_since_us < AUDIENCE_PATIENCE_US)
            return;
        share += count_up_to(&desk->attention, SIZE_MAX);
    }
    for (struct list *link; share > 0 && (link = list_take_first(&desk->audience)) != NULL; share--)
        caller_attend(CONTAINER_OF(link, struct caller, audience));
}
