/* watches.c: works out from the history which events a connection is due, and checks that it gets
 * those and no others, in order, and ahead of any reply that is as late. */
#include "tests/simulator/client_path.h"

enum {
    ZXID_OF_MISSED_EVENT = -1
};

struct due_event {
    int64_t zxid;
    struct path_event event;
};

/* Returns whether the event is for this set, and spends the watches that fire once. */
static bool fire(struct watch_set *set, struct path_event event)
{
    unsigned bit = 1U << event.path;
    unsigned fired = set->paths[WATCHED_PERSISTENTLY] & bit;
    if (event.type != WATCH_EVENT_CHILDREN_CHANGED) {
        fired |= (set->paths[WATCHED_DATA] | set->paths[WATCHED_ABSENT]) & bit;
        fired |= set->paths[WATCHED_RECURSIVELY] & (bit | 1U << known_parent(event.path));
        set->paths[WATCHED_DATA] &= ~bit;
        set->paths[WATCHED_ABSENT] &= ~bit;
    }
    if (event.type == WATCH_EVENT_CHILDREN_CHANGED || event.type == WATCH_EVENT_DELETED) {
        fired |= set->paths[WATCHED_CHILDREN] & bit;
        set->paths[WATCHED_CHILDREN] &= ~bit;
    }
    return fired != 0;
}

static bool is_empty(const struct watch_set *set)
{
    return memcmp(set, &(struct watch_set){{0}}, sizeof *set) == 0;
}

static void find_due(struct sim_conn *conn, int64_t zxid)
{
    struct world *w = conn->world;
    zxid = record_last_txn(w, zxid);
    REQUIRE(w, zxid >= conn->watched_zxid, "connection %zu is shown 0x%" PRIx64 " after 0x%" PRIx64,
            conn->number, zxid, conn->watched_zxid);
    struct buffer passed = {0};
    for (int64_t at = zxid; at > conn->watched_zxid && !is_empty(&conn->watches);
         at = record_last_txn(w, at - 1))
        put_i64(&passed, at);
    for (; passed.size > 0; passed.size -= sizeof zxid) {
        int64_t at = load_i64(passed.data + passed.size - sizeof zxid);
        const struct txn_effects *effects = record_effects(w, at);
        REQUIRE(w, effects->has_events,
                "connection %zu has watched through 0x%" PRIx64 ", which no member reported",
                conn->number, at);
        for (size_t i = 0; i < effects->event_count; i++) {
            struct due_event due = {at, effects->events[i]};
            if (fire(&conn->watches, due.event))
                buffer_append(&conn->due, slice_of(&due, sizeof due));
        }
    }
    buffer_free(&passed);
    conn->watched_zxid = zxid;
}

__attribute__((noreturn)) static void fail_for_lost(const struct sim_conn *conn, int64_t zxid)
{
    const struct due_event *due = (const struct due_event *)conn->due.data;
    world_fail(conn->world,
               "connection %zu is shown 0x%" PRIx64 " without the watch event of type %d on %s "
               "from 0x%" PRIx64,
               conn->number, zxid, due->event.type, known_paths[due->event.path], due->zxid);
}

void watches_check_event(struct sim_conn *conn, int64_t zxid, struct watcher_event event)
{
    struct world *w = conn->world;
    struct path_event got = {(uint8_t)event.type, (uint8_t)known_path_of(event.path)};
    w->coverage->watch_events++;
    if (zxid == ZXID_OF_MISSED_EVENT && conn->awaits_set_watches) {
        buffer_append(&conn->missed, slice_of(&got, sizeof got));
        return;
    }
    find_due(conn, zxid);
    REQUIRE(w, conn->due.size > 0,
            "connection %zu gets an event of type %d on %.*s at 0x%" PRIx64 " that is not due",
            conn->number, event.type, (int)event.path.size, event.path.data, zxid);
    const struct due_event *due = (const struct due_event *)conn->due.data;
    if (due->zxid != zxid || due->event.type != got.type || due->event.path != got.path)
        fail_for_lost(conn, zxid);
    buffer_consume(&conn->due, sizeof *due);
}

void watches_check_none_due(struct sim_conn *conn, int64_t zxid)
{
    find_due(conn, zxid);
    if (conn->due.size > 0)
        fail_for_lost(conn, zxid);
}

/* 0 if the watch has missed nothing. */
static uint8_t missed_type(enum watched how, const struct node_state *node, int64_t since_zxid)
{
    if (how == WATCHED_ABSENT)
        return node->exists ? WATCH_EVENT_CREATED : 0;
    if (how != WATCHED_DATA && how != WATCHED_CHILDREN)
        return 0;
    if (!node->exists)
        return WATCH_EVENT_DELETED;
    if (how == WATCHED_DATA)
        return node->mzxid > since_zxid ? WATCH_EVENT_DATA_CHANGED : 0;
    return node->pzxid > since_zxid ? WATCH_EVENT_CHILDREN_CHANGED : 0;
}

void watches_check_restored(struct sim_conn *conn, int64_t since_zxid, int64_t zxid)
{
    struct world *w = conn->world;
    const struct txn_effects *effects = record_effects(w, zxid);
    struct buffer expected = {0};
    for (enum watched how = 0; how < WATCHED_WAYS; how++) {
        for (enum known_path path = 0; path < KNOWN_PATHS; path++) {
            if (!(conn->resent.paths[how] >> path & 1))
                continue;
            struct path_event event = {missed_type(how, &effects->nodes[path], since_zxid),
                                       (uint8_t)path};
            if (event.type != 0)
                buffer_append(&expected, slice_of(&event, sizeof event));
            else
                conn->watches.paths[how] |= 1U << path;
        }
    }
    REQUIRE(w, slice_equal(buffer_slice(&expected), buffer_slice(&conn->missed)),
            "setWatches on connection %zu does not give the events from 0x%" PRIx64
            " to 0x%" PRIx64,
            conn->number, since_zxid, zxid);
    w->coverage->missed_events += (int64_t)(expected.size / sizeof(struct path_event));
    buffer_free(&expected);
    conn->awaits_set_watches = false;
}
