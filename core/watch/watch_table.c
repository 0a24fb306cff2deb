#include "core/watch/watch_table.h"

#include "core/wire/limits.h"

/* The watches of one path that have just these kinds, so that an event looks only at those that it
 * fires. An empty group may be given other kinds. */
struct watch_group {
    struct list watches;
    struct watch_group *next;
    unsigned kinds;
};

struct watched_path {
    struct table_link by_path;
    struct watch_group first_group;
    size_t watch_count;
    size_t size;
    uint8_t bytes[];
};

struct watch {
    struct table_link by_pair;
    struct list of_group;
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

static int32_t change_in(enum watch_kind kind, unsigned before, unsigned after)
{
    return ((after & kind) != 0) - ((before & kind) != 0);
}

static void recount_watcher(struct watcher_counts *counts, unsigned before, unsigned after)
{
    counts->data += change_in(WATCH_DATA, before, after);
    counts->children += change_in(WATCH_CHILDREN, before, after);
    counts->persistent += change_in(WATCH_PERSISTENT, before, after);
    counts->recursive += change_in(WATCH_RECURSIVE, before, after);
}

static struct watch_group *find_or_add_group(struct watched_path *watched, unsigned kinds)
{
    struct watch_group *vacant = NULL, *group = &watched->first_group;
    do {
        if (group->kinds == kinds)
            return group;
        if (list_is_empty(&group->watches))
            vacant = group;
    } while ((group = group->next) != NULL);
    if (vacant == NULL) {
        vacant = must_alloc(sizeof *vacant);
        list_init(&vacant->watches);
        vacant->next = watched->first_group.next;
        watched->first_group.next = vacant;
    }
    vacant->kinds = kinds;
    return vacant;
}

/* With no kind left the watch is freed, but not its path. */
static void set_kinds(struct watch_table *t, struct watch *watch, unsigned kinds)
{
    if (kinds == watch->kinds)
        return;
    recount_watcher(&watch->watcher->counts, watch->kinds, kinds);
    count_kinds(&t->counts, watch->kinds, -1);
    watch->kinds = kinds;
    count_kinds(&t->counts, kinds, 1);
    if (t->counts.recursive == 0)
        t->longest_recursive_bytes = 0;
    else if (kinds & WATCH_RECURSIVE)
        t->longest_recursive_bytes = GREATER(t->longest_recursive_bytes, watch->path->size);
    list_remove(&watch->of_group);
    if (kinds != 0) {
        list_append(&find_or_add_group(watch->path, kinds)->watches, &watch->of_group);
        return;
    }
    watch->path->watch_count--;
    watch->watcher->bytes -= cost_bytes(watch->path->size);
    list_remove(&watch->of_watcher);
    table_remove(&t->watches, &watch->by_pair);
    free(watch);
}

static void drop_if_unwatched(struct watch_table *t, struct watched_path *watched)
{
    if (watched->watch_count > 0)
        return;
    for (struct watch_group *group = watched->first_group.next, *next; group != NULL;
         group = next) {
        next = group->next;
        free(group);
    }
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
    list_init(&watched->first_group.watches);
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
        watch->path->watch_count++;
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

static void fire_group(struct watch_table *t, struct watch_group *group, unsigned kinds,
                       void (*tell)(void *context, struct watcher *watcher), void *context)
{
    unsigned kinds_left = group->kinds & ~(kinds & (WATCH_DATA | WATCH_CHILDREN));
    LIST_EACH (link, &group->watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, of_group);
        t->visited_watches++;
        if (watch->watcher->last_firing != t->firings) {
            watch->watcher->last_firing = t->firings;
            tell(context, watch->watcher);
        }
        set_kinds(t, watch, kinds_left);
    }
}

static void fire_at(struct watch_table *t, struct prefix_hasher *hasher, struct slice path,
                    unsigned kinds, void (*tell)(void *context, struct watcher *watcher),
                    void *context)
{
    struct watched_path *watched = find_path(t, path, hash_prefix(hasher, path));
    if (watched == NULL)
        return;
    for (struct watch_group *group = &watched->first_group; group != NULL; group = group->next) {
        if (group->kinds & kinds)
            fire_group(t, group, kinds, tell, context);
    }
    drop_if_unwatched(t, watched);
}

void watch_fire(struct watch_table *t, enum watch_event event, struct slice path,
                void (*tell)(void *context, struct watcher *watcher), void *context)
{
    unsigned kinds = event == WATCH_EVENT_CHILDREN_CHANGED ? WATCH_CHILD_TABLE
                     : event == WATCH_EVENT_DELETED        ? WATCH_ANY
                                                           : WATCH_DATA_TABLE;
    if (!(kinds & WATCH_DATA && t->counts.data > 0) &&
        !(kinds & WATCH_CHILDREN && t->counts.children > 0))
        return;
    t->firings++;
    struct prefix_hasher hasher = {0};
    size_t longest = kinds & WATCH_RECURSIVE ? t->longest_recursive_bytes : 0;
    /* The root, and then each ancestor below it. */
    for (size_t end = 1; end < path.size && end <= longest; end++) {
        if (end == 1 || path.data[end] == '/')
            fire_at(t, &hasher, slice_of(path.data, end), WATCH_RECURSIVE, tell, context);
    }
    fire_at(t, &hasher, path, kinds, tell, context);
    t->hashed_bytes += hasher.hashed_bytes;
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
