#include "core/watch/watch_table.h"

#include "core/tree/path.h"
#include "core/wire/limits.h"

struct watched_path {
    struct table_link by_path;
    struct list watches;
    /* So that an event passes by the watchers of another kind without looking at each. */
    struct watch_counts counts;
    size_t size;
    uint8_t bytes[];
};

struct watch {
    struct table_link by_pair;
    struct list of_path;
    struct list of_watcher;
    struct watched_path *path;
    struct watcher *watcher;
    unsigned kinds;
};

static size_t cost_bytes(size_t path_bytes)
{
    return sizeof(struct watch) + sizeof(struct watched_path) + path_bytes;
}

static struct watched_path *find_path(const struct watch_table *t, struct slice path, uint64_t hash)
{
    for (struct table_link *link = table_find(&t->paths, hash); link != NULL;
         link = table_find_next(link)) {
        struct watched_path *watched = CONTAINER_OF(link, struct watched_path, by_path);
        if (slice_equal(slice_of(watched->bytes, watched->size), path))
            return watched;
    }
    return NULL;
}

static uint64_t pair_hash(uint64_t path_hash, const struct watcher *watcher)
{
    return path_hash ^ hash_number((uintptr_t)watcher);
}

static struct watch *find_watch(const struct watch_table *t, const struct watcher *watcher,
                                struct slice path, uint64_t path_hash)
{
    for (struct table_link *link = table_find(&t->watches, pair_hash(path_hash, watcher));
         link != NULL; link = table_find_next(link)) {
        struct watch *watch = CONTAINER_OF(link, struct watch, by_pair);
        if (watch->watcher == watcher &&
            slice_equal(slice_of(watch->path->bytes, watch->path->size), path))
            return watch;
    }
    return NULL;
}

static void count_kinds(struct watch_counts *counts, unsigned kinds, int64_t sign)
{
    counts->data += kinds & WATCH_DATA_TABLE ? sign : 0;
    counts->children += kinds & WATCH_CHILD_TABLE ? sign : 0;
    counts->recursive += kinds & WATCH_RECURSIVE ? sign : 0;
}

/* With no kind left the watch is freed, but not its path. */
static void set_kinds(struct watch_table *t, struct watch *watch, unsigned kinds)
{
    count_kinds(&t->counts, watch->kinds, -1);
    count_kinds(&watch->path->counts, watch->kinds, -1);
    watch->kinds = kinds;
    count_kinds(&t->counts, kinds, 1);
    count_kinds(&watch->path->counts, kinds, 1);
    if (kinds != 0)
        return;
    watch->watcher->bytes -= cost_bytes(watch->path->size);
    list_remove(&watch->of_path);
    list_remove(&watch->of_watcher);
    table_remove(&t->watches, &watch->by_pair);
    free(watch);
}

static void drop_if_unwatched(struct watch_table *t, struct watched_path *watched)
{
    if (!list_is_empty(&watched->watches))
        return;
    table_remove(&t->paths, &watched->by_path);
    free(watched);
}

static struct watched_path *find_or_add_path(struct watch_table *t, struct slice path,
                                             uint64_t hash)
{
    struct watched_path *watched = find_path(t, path, hash);
    if (watched != NULL)
        return watched;
    watched = must_alloc(sizeof *watched + path.size);
    *watched = (struct watched_path){.size = path.size};
    list_init(&watched->watches);
    slice_copy(watched->bytes, path);
    table_insert(&t->paths, &watched->by_path, hash);
    return watched;
}

bool watch_add(struct watch_table *t, struct watcher *watcher, struct slice path,
               enum watch_kind kind)
{
    uint64_t hash = hash_bytes(path);
    struct watch *watch = find_watch(t, watcher, path, hash);
    if (watch == NULL) {
        if (watcher->bytes + cost_bytes(path.size) > LIMIT_WATCH_BYTES)
            return false;
        watcher->bytes += cost_bytes(path.size);
        watch = must_alloc(sizeof *watch);
        *watch = (struct watch){.path = find_or_add_path(t, path, hash), .watcher = watcher};
        list_append(&watch->path->watches, &watch->of_path);
        list_append(&watcher->watches, &watch->of_watcher);
        table_insert(&t->watches, &watch->by_pair, pair_hash(hash, watcher));
    }
    set_kinds(t, watch, watch->kinds | kind);
    return true;
}

bool watch_exists(const struct watch_table *t, struct watcher *watcher, struct slice path,
                  unsigned kinds)
{
    const struct watch *watch = find_watch(t, watcher, path, hash_bytes(path));
    return watch != NULL && (watch->kinds & kinds) != 0;
}

static void remove_kinds(struct watch_table *t, struct watch *watch, unsigned kinds)
{
    struct watched_path *watched = watch->path;
    set_kinds(t, watch, watch->kinds & ~kinds);
    drop_if_unwatched(t, watched);
}

bool watch_remove(struct watch_table *t, struct watcher *watcher, struct slice path, unsigned kinds)
{
    struct watch *watch = find_watch(t, watcher, path, hash_bytes(path));
    if (watch == NULL || (watch->kinds & kinds) == 0)
        return false;
    remove_kinds(t, watch, kinds);
    return true;
}

void watch_remove_all(struct watch_table *t, struct watcher *watcher)
{
    LIST_EACH (link, &watcher->watches)
        remove_kinds(t, CONTAINER_OF(link, struct watch, of_watcher), WATCH_ANY);
}

void watch_table_free(struct watch_table *t)
{
    ASSERT(t->watches.count == 0 && t->paths.count == 0);
    table_free(&t->paths);
    table_free(&t->watches);
}

static bool may_match(const struct watch_counts *counts, unsigned kinds)
{
    if (kinds == WATCH_RECURSIVE)
        return counts->recursive > 0;
    return (kinds & WATCH_DATA && counts->data > 0) ||
           (kinds & WATCH_CHILDREN && counts->children > 0);
}

static void fire_at(struct watch_table *t, struct slice path, unsigned kinds,
                    void (*tell)(void *context, struct watcher *watcher), void *context)
{
    struct watched_path *watched = find_path(t, path, hash_bytes(path));
    if (watched == NULL || !may_match(&watched->counts, kinds))
        return;
    LIST_EACH (link, &watched->watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, of_path);
        if ((watch->kinds & kinds) == 0)
            continue;
        if (watch->watcher->last_firing != t->firings) {
            watch->watcher->last_firing = t->firings;
            tell(context, watch->watcher);
        }
        set_kinds(t, watch, watch->kinds & ~(kinds & (WATCH_DATA | WATCH_CHILDREN)));
    }
    drop_if_unwatched(t, watched);
}

void watch_fire(struct watch_table *t, enum watch_event event, struct slice path,
                void (*tell)(void *context, struct watcher *watcher), void *context)
{
    unsigned kinds = event == WATCH_EVENT_CHILDREN_CHANGED ? WATCH_CHILD_TABLE
                     : event == WATCH_EVENT_DELETED        ? WATCH_ANY
                                                           : WATCH_DATA_TABLE;
    if (!may_match(&t->counts, kinds))
        return;
    t->firings++;
    fire_at(t, path, kinds, tell, context);
    while (kinds & WATCH_RECURSIVE && t->counts.recursive > 0 && path.size > 1) {
        path = path_as_shown(path_parent(path));
        fire_at(t, path, WATCH_RECURSIVE, tell, context);
    }
}

bool watch_table_visit(const struct watch_table *t, size_t *cursor, size_t most,
                       watch_visitor *visit, void *context)
{
    size_t end = LESSER(*cursor + most, t->watches.bucket_count);
    for (; *cursor < end; ++*cursor) {
        for (struct table_link *link = t->watches.buckets[*cursor]; link; link = link->next) {
            struct watch *watch = CONTAINER_OF(link, struct watch, by_pair);
            visit(context, watch->watcher, slice_of(watch->path->bytes, watch->path->size),
                  watch->kinds);
        }
    }
    return *cursor < t->watches.bucket_count;
}
