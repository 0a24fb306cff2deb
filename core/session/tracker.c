#include "core/session/tracker.h"

#include "core/base/list.h"
#include "core/base/table.h"
#include "core/wire/protocol.h"

/* Deadlines are whole ticks, so sessions share a few buckets and a renewal is one list move. */
struct bucket {
    struct table_link by_deadline;
    struct list in_order;
    struct list sessions;
    int64_t deadline_ms;
};

struct tracked_session {
    struct table_link by_id;
    struct list in_bucket;
    struct bucket *bucket; /* NULL once closing */
    int64_t id;
    uint64_t owner;
    int32_t timeout_ms;
};

struct session_tracker {
    int32_t tick_ms;
    struct table sessions;
    struct table buckets;
    struct list buckets_in_order;
};

struct session_tracker *session_tracker_create(int32_t tick_ms)
{
    ASSERT(tick_ms > 0);
    struct session_tracker *t = must_zalloc(sizeof *t);
    t->tick_ms = tick_ms;
    list_init(&t->buckets_in_order);
    return t;
}

static void free_session(struct table_link *link)
{
    free(CONTAINER_OF(link, struct tracked_session, by_id));
}

static void free_bucket(struct table_link *link)
{
    free(CONTAINER_OF(link, struct bucket, by_deadline));
}

void session_tracker_destroy(struct session_tracker *t)
{
    if (t == NULL)
        return;
    table_drain(&t->sessions, free_session);
    table_drain(&t->buckets, free_bucket);
    free(t);
}

static struct tracked_session *find(const struct session_tracker *t, int64_t id)
{
    struct table_link *link = table_find(&t->sessions, hash_number((uint64_t)id));
    return link != NULL ? CONTAINER_OF(link, struct tracked_session, by_id) : NULL;
}

static struct bucket *bucket_for(struct session_tracker *t, int64_t deadline_ms)
{
    uint64_t hash = hash_number((uint64_t)deadline_ms);
    struct table_link *link = table_find(&t->buckets, hash);
    if (link != NULL)
        return CONTAINER_OF(link, struct bucket, by_deadline);

    struct bucket *bucket = must_alloc(sizeof *bucket);
    bucket->deadline_ms = deadline_ms;
    list_init(&bucket->sessions);
    table_insert(&t->buckets, &bucket->by_deadline, hash);
    struct list *later = &t->buckets_in_order;
    while (later->previous != &t->buckets_in_order &&
           CONTAINER_OF(later->previous, struct bucket, in_order)->deadline_ms > deadline_ms)
        later = later->previous;
    list_append(later, &bucket->in_order);
    return bucket;
}

static void unschedule(struct session_tracker *t, struct tracked_session *session)
{
    struct bucket *bucket = session->bucket;
    session->bucket = NULL;
    list_remove(&session->in_bucket);
    if (bucket != NULL && list_is_empty(&bucket->sessions)) {
        list_remove(&bucket->in_order);
        table_remove(&t->buckets, &bucket->by_deadline);
        free(bucket);
    }
}

static void renew(struct session_tracker *t, struct tracked_session *session, int32_t timeout_ms,
                  int64_t now_ms)
{
    session->timeout_ms = timeout_ms;
    int64_t deadline_ms = ((now_ms + GREATER(timeout_ms, 0)) / t->tick_ms + 1) * t->tick_ms;
    if (session->bucket != NULL && session->bucket->deadline_ms == deadline_ms)
        return;
    unschedule(t, session);
    session->bucket = bucket_for(t, deadline_ms);
    list_append(&session->bucket->sessions, &session->in_bucket);
}

void session_tracker_add(struct session_tracker *t, int64_t id, int32_t timeout_ms, uint64_t owner,
                         int64_t now_ms)
{
    struct tracked_session *session = find(t, id);
    if (session == NULL) {
        session = must_zalloc(sizeof *session);
        session->id = id;
        table_insert(&t->sessions, &session->by_id, hash_number((uint64_t)id));
    }
    session->owner = owner;
    renew(t, session, timeout_ms, now_ms);
}

bool session_tracker_touch(struct session_tracker *t, int64_t id, int32_t timeout_ms,
                           int64_t now_ms)
{
    struct tracked_session *session = find(t, id);
    if (session == NULL || session->bucket == NULL)
        return false;
    renew(t, session, timeout_ms, now_ms);
    return true;
}

uint64_t session_tracker_set_owner(struct session_tracker *t, int64_t id, uint64_t owner)
{
    struct tracked_session *session = find(t, id);
    ASSERT(session != NULL);
    uint64_t previous = session->owner;
    session->owner = owner;
    return previous;
}

int32_t session_tracker_check(struct session_tracker *t, int64_t id, uint64_t owner)
{
    struct tracked_session *session = find(t, id);
    if (session == NULL)
        return ZK_UNKNOWN_SESSION;
    if (session->bucket == NULL)
        return ZK_SESSION_EXPIRED;
    if (session->owner == SESSION_UNOWNED)
        session->owner = owner;
    return session->owner == owner ? ZK_OK : ZK_SESSION_MOVED;
}

void session_tracker_set_closing(struct session_tracker *t, int64_t id)
{
    struct tracked_session *session = find(t, id);
    if (session != NULL)
        unschedule(t, session);
}

void session_tracker_remove(struct session_tracker *t, int64_t id)
{
    struct tracked_session *session = find(t, id);
    if (session == NULL)
        return;
    unschedule(t, session);
    table_remove(&t->sessions, &session->by_id);
    free(session);
}

int64_t session_tracker_next_deadline_ms(const struct session_tracker *t)
{
    if (list_is_empty(&t->buckets_in_order))
        return INT64_MAX;
    return CONTAINER_OF(t->buckets_in_order.next, struct bucket, in_order)->deadline_ms;
}

bool session_tracker_take_expired(struct session_tracker *t, int64_t now_ms, int64_t *id)
{
    if (session_tracker_next_deadline_ms(t) > now_ms)
        return false;
    struct bucket *bucket = CONTAINER_OF(t->buckets_in_order.next, struct bucket, in_order);
    struct tracked_session *session =
        CONTAINER_OF(bucket->sessions.next, struct tracked_session, in_bucket);
    *id = session->id;
    unschedule(t, session);
    return true;
}

size_t session_tracker_count(const struct session_tracker *t)
{
    return t->sessions.count;
}

void session_tracker_each(const struct session_tracker *t,
                          void (*visit)(void *context, int64_t id, int32_t timeout_ms,
                                        int64_t deadline_ms),
                          void *context)
{
    LIST_EACH (outer, &t->buckets_in_order) {
        const struct bucket *bucket = CONTAINER_OF(outer, struct bucket, in_order);
        LIST_EACH (inner, &bucket->sessions) {
            const struct tracked_session *session =
                CONTAINER_OF(inner, struct tracked_session, in_bucket);
            visit(context, session->id, session->timeout_ms, bucket->deadline_ms);
        }
    }
}
