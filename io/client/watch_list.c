#include "io/client/watch_list.h"

#include "core/wire/client_codec.h"
#include "core/wire/protocol.h"

/* One bit each, in the order of the lists in setWatches2. */
enum kind {
    KIND_DATA = 1,
    KIND_ABSENT = 2,
    KIND_CHILDREN = 4,
    KIND_PERSISTENT = 8,
    KIND_RECURSIVE = 16,
    KIND_ANY = 31,
};

struct held_watch {
    struct list link;
    enum kind kind;
    char path[];
};

static void forget(struct list *watches, unsigned kinds, struct slice path)
{
    LIST_EACH (link, watches) {
        struct held_watch *watch = CONTAINER_OF(link, struct held_watch, link);
        if ((watch->kind & kinds) != 0 && (slice_is_null(path) || slice_is(path, watch->path))) {
            list_remove(link);
            free(watch);
        }
    }
}

static void remember(struct list *watches, enum kind kind, const char *path)
{
    struct slice text = slice_text(path);
    forget(watches, kind, text);
    struct held_watch *watch = must_zalloc(sizeof *watch + text.size + 1);
    watch->kind = kind;
    slice_copy(watch->path, text);
    list_append(watches, &watch->link);
}

void watch_list_answered(struct list *watches, int32_t op, const char *path, int32_t argument,
                         int32_t result)
{
    static const unsigned removed_by[] = {
        [WATCHER_CHILDREN] = KIND_CHILDREN,
        [WATCHER_DATA] = KIND_DATA | KIND_ABSENT,
        [WATCHER_ANY] = KIND_ANY,
        [WATCHER_PERSISTENT] = KIND_PERSISTENT,
        [WATCHER_RECURSIVE] = KIND_RECURSIVE,
    };
    if (op == OP_EXISTS && result == ZK_NO_NODE)
        remember(watches, KIND_ABSENT, path);
    if (result != ZK_OK)
        return;
    if (op == OP_EXISTS || op == OP_GET_DATA)
        remember(watches, KIND_DATA, path);
    else if (op == OP_GET_CHILDREN2)
        remember(watches, KIND_CHILDREN, path);
    else if (op == OP_ADD_WATCH)
        remember(watches, argument == ADD_WATCH_RECURSIVE ? KIND_RECURSIVE : KIND_PERSISTENT, path);
    else if (op == OP_REMOVE_WATCHES && (uint32_t)argument < ARRAY_COUNT(removed_by))
        forget(watches, removed_by[argument], slice_text(path));
}

void watch_list_fired(struct list *watches, int32_t event, struct slice path)
{
    if (event != WATCH_EVENT_CHILDREN_CHANGED)
        forget(watches, KIND_DATA | KIND_ABSENT, path);
    if (event == WATCH_EVENT_CHILDREN_CHANGED || event == WATCH_EVENT_DELETED)
        forget(watches, KIND_CHILDREN, path);
}

void watch_list_put_request(const struct list *watches, int64_t last_zxid, struct buffer *out)
{
    /* Servers before 3.6 know only the request with three lists. */
    bool lasting = false;
    LIST_EACH (link, watches)
        lasting |= CONTAINER_OF(link, struct held_watch, link)->kind >= KIND_PERSISTENT;

    size_t frame =
        put_request_header(out, XID_SET_WATCHES, lasting ? OP_SET_WATCHES2 : OP_SET_WATCHES);
    put_i64(out, last_zxid);
    for (unsigned kind = KIND_DATA; kind <= (lasting ? KIND_RECURSIVE : KIND_CHILDREN);
         kind <<= 1) {
        size_t count_at = put_placeholder(out);
        int32_t count = 0;
        LIST_EACH (link, watches) {
            const struct held_watch *watch = CONTAINER_OF(link, struct held_watch, link);
            if (watch->kind == kind) {
                put_text(out, watch->path);
                count++;
            }
        }
        store_i32(out->data + count_at, count);
    }
    put_length_at(out, frame);
}

void watch_list_clear(struct list *watches)
{
    forget(watches, KIND_ANY, SLICE_NULL);
}
