#include "core/serve/internal.h"

static void set_limits(struct desk *desk, bool may_have_zookeeper)
{
    const struct settings *s = desk->settings;
    desk->max_frame_bytes =
        may_have_zookeeper ? s->zookeeper_limits.max_frame_bytes : s->client.max_frame_bytes;
    desk->max_txn_bytes =
        may_have_zookeeper ? s->zookeeper_limits.max_txn_bytes : s->prepare.max_txn_bytes;
}

void desk_init(struct desk *desk, const struct settings *settings, const struct desk_host *host,
               unsigned index, unsigned desk_count)
{
    int32_t limit = settings->client.outstanding_limit;
    memset(desk, 0, sizeof *desk);
    desk->settings = settings;
    desk->host = host;
    desk->index = (uint16_t)index;
    desk->touch_round = 1;
    desk->fair_share = limit > 0 ? (size_t)limit / desk_count : 0;
    set_limits(desk, false);
    list_init(&desk->attention);
    audience_init(&desk->audience);
    list_init(&desk->starved);
    list_init(&desk->held_up);
    list_init(&desk->children.by_use);
}

void desk_free(struct desk *desk)
{
    ASSERT(desk->tree == NULL && desk->sessions.count == 0 && desk->submitted == 0);
    table_free(&desk->sessions);
    buffer_free(&desk->touches);
    watch_table_free(&desk->watches);
}

void desk_begin_turn(struct desk *desk, int64_t now_us)
{
    desk->now_us = now_us;
    if (desk->reader != NULL)
        tree_reader_enter(desk->reader);
}

void desk_end_turn(struct desk *desk)
{
    if (desk->reader != NULL)
        tree_reader_leave(desk->reader);
}

struct caller *desk_find_session(const struct desk *desk, int64_t session)
{
    struct table_link *link = table_find(&desk->sessions, hash_number((uint64_t)session));
    return link != NULL ? CONTAINER_OF(link, struct caller, by_session) : NULL;
}

static void close_every_session(struct desk *desk)
{
    /* From the top, since a shrinking table merges its buckets downwards. */
    for (size_t i = desk->sessions.bucket_count; i-- > 0;) {
        while (i < desk->sessions.bucket_count && desk->sessions.buckets[i] != NULL)
            caller_close(CONTAINER_OF(desk->sessions.buckets[i], struct caller, by_session),
                         CALLER_CLOSING);
    }
    ASSERT(desk->sessions.count == 0);
}

static void move_view(struct desk *desk, const struct tree_position *position)
{
    desk->view = position->view;
    desk->zxid = position->zxid;
    desk->node_count = position->node_count;
}

static void change_service(struct desk *desk, const struct serve_report *report)
{
    if (report->mode != desk->mode || report->tree != desk->tree)
        close_every_session(desk);
    if (report->tree != desk->tree) {
        desk_end_turn(desk);
        if (desk->reader != NULL)
            tree_reader_close(desk->reader);
        desk->reader = report->tree != NULL ? tree_reader_open(report->tree) : NULL;
        child_cache_empty(&desk->children);
        desk_begin_turn(desk, desk->now_us);
    }
    desk->mode = report->mode;
    desk->tree = report->tree;
    move_view(desk, &report->position);
}

static void take_transaction(struct desk *desk, const struct applied_report *report,
                             struct request *own)
{
    move_view(desk, &report->position);
    /* First, so that a session that has expired does not hear of its own nodes going. */
    if (report->type == OP_CLOSE_SESSION) {
        struct caller *caller = desk_find_session(desk, report->session);
        if (caller != NULL && (own == NULL || own->caller != caller))
            caller_close(caller, CALLER_CLOSING);
    }
    events_fire(desk, report);
    desk->audience.written_us = desk->now_us;
}

static void close_superseded(struct desk *desk, const struct session_taken_report *report)
{
    struct caller *caller = desk_find_session(desk, report->session);
    if (caller != NULL && caller->generation != report->generation)
        caller_close(caller, CALLER_CLOSING);
}

static void note_moved(struct desk *desk, const struct session_moved_report *report)
{
    struct caller *caller = desk_find_session(desk, report->session);
    if (caller != NULL)
        caller->moved = true;
}

void desk_report(struct desk *desk, const struct report *report)
{
    struct request *own = report->desk == desk->index ? report->own : NULL;
    if (report->kind == REPORT_APPLIED)
        take_transaction(desk, &report->applied, own);
    else if (report->kind == REPORT_SERVE)
        change_service(desk, &report->serve);
    else if (report->kind == REPORT_SESSION_TAKEN)
        close_superseded(desk, &report->taken);
    else if (report->kind == REPORT_SESSION_MOVED)
        note_moved(desk, &report->moved);
    else if (report->kind == REPORT_LIMITS)
        set_limits(desk, report->limits.may_have_zookeeper);
    if (own != NULL)
        queue_complete(own, report);
}

struct buffer desk_take_touches(struct desk *desk)
{
    struct buffer touches = desk->touches;
    desk->touches = (struct buffer){0};
    desk->touch_round++;
    return touches;
}

void desk_touch_held_up(struct desk *desk)
{
    LIST_EACH (link, &desk->held_up)
        caller_touch(CONTAINER_OF(link, struct caller, held_up));
}
