/* watch_table.h: who watches which path, and in what ways. A zeroed table is empty and ready.
 *
 * Thread: the reactor that owns it and all its watchers. */
#pragma once

#include "core/base/list.h"
#include "core/base/table.h"
#include "core/wire/protocol.h"

enum watch_kind {
    WATCH_DATA = 1, /* these two fire once */
    WATCH_CHILDREN = 2,
    WATCH_PERSISTENT = 4,
    WATCH_RECURSIVE = 8,

    /* ZooKeeper keeps two tables, and its figures count by them. */
    WATCH_DATA_TABLE = WATCH_DATA | WATCH_PERSISTENT | WATCH_RECURSIVE,
    WATCH_CHILD_TABLE = WATCH_CHILDREN | WATCH_PERSISTENT,
    WATCH_ANY = WATCH_DATA_TABLE | WATCH_CHILD_TABLE,
};

/* One watcher's watches. A path that it watches in two ways counts in both. */
struct watcher_counts {
    int32_t data;
    int32_t children;
    int32_t persistent;
    int32_t recursive;
};

/* Zero it and list_init its list. */
struct watcher {
    struct list watches;
    size_t bytes;
    uint64_t last_firing;
    struct watcher_counts counts;
};

struct watch_counts {
    int64_t data;
    int64_t children;
    int64_t recursive;
};

struct watch_table {
    struct table paths;
    struct table watches;
    struct watch_counts counts;
    size_t longest_recursive_bytes; /* no recursive watch has a longer path */
    uint64_t firings;
    /* The work of all firings. */
    uint64_t visited_watches;
    uint64_t hashed_bytes;
};

/* False if the watcher would pass LIMIT_WATCH_BYTES. */
bool watch_add(struct watch_table *t, struct watcher *watcher, struct slice path,
               enum watch_kind kind);
/* These two return whether the watcher had any of these kinds on the path. */
bool watch_exists(const struct watch_table *t, struct watcher *watcher, struct slice path,
                  unsigned kinds);
bool watch_remove(struct watch_table *t, struct watcher *watcher, struct slice path,
                  unsigned kinds);
void watch_remove_all(struct watch_table *t, struct watcher *watcher);
/* Every watcher must have been removed. */
void watch_table_free(struct watch_table *t);

/* Calls `tell` once for each watcher that the event concerns, and spends their one-shot watches.
 * `tell` must not change the table. */
void watch_fire(struct watch_table *t, enum watch_event event, struct slice path,
                void (*tell)(void *context, struct watcher *watcher), void *context);

typedef void watch_visitor(void *context, struct watcher *watcher, struct slice path,
                           unsigned kinds);
/* Visits about `most` watches from `*cursor`, which starts at 0. Returns whether there are more.
 * If the table changes between calls, some may be missed or seen twice. */
bool watch_table_visit(const struct watch_table *t, size_t *cursor, size_t most,
                       watch_visitor *visit, void *context);
