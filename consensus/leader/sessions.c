/* sessions.c: the writes that a leader makes by itself: it closes sessions that have gone quiet,
 * and deletes containers and TTL nodes that are due. */
#include "consensus/leader/term.h"

#include "core/tree/view.h"

enum {
    /* So that ten thousand sessions ending together leave room for everyone else's writes. */
    HOUSEKEEPING_TXNS = 256,
    MINUTE_MS = 60 * 1000,
};

void sessions_begin(struct consensus *c)
{
    struct term *t = c->term;
    t->sessions = session_tracker_create(c->settings->tick_ms);
    t->reap_ms = c->now_ms + c->settings->containers.check_interval_ms;
    uint64_t view = tree_view(c->tree);
    for (const struct node *session = view_first_session(c->tree, view); session != NULL;
         session = view_next_sibling(session, view)) {
        /* One that owns nodes but was never opened has a negative timeout, and goes at once. */
        int32_t timeout_ms = GREATER(session_timeout_ms(session, view), 0);
        session_tracker_add(t->sessions, session_id(session), timeout_ms, SESSION_UNOWNED,
                            c->now_ms);
    }
    expiry_begin(c);
}

void sessions_touch(struct consensus *c, struct session_touch touch)
{
    if (touch.timeout_ms >= 0)
        session_tracker_touch(c->term->sessions, touch.session, touch.timeout_ms, c->now_ms);
}

bool sessions_resume(struct consensus *c, struct session_touch touch, int64_t member_id)
{
    struct term *t = c->term;
    if (!session_tracker_touch(t->sessions, touch.session, GREATER(touch.timeout_ms, 0), c->now_ms))
        return false;
    uint64_t last_owner =
        session_tracker_set_owner(t->sessions, touch.session, owner_of(member_id));
    /* An unowned session may be ours from an earlier term. */
    bool may_be_ours = last_owner == owner_of(c->id) || last_owner == SESSION_UNOWNED;
    if (may_be_ours && member_id != c->id)
        c->host.session_moved(c->host.context, touch.session);
    if (t->logs_resumes)
        broadcast_propose_resume(c, touch.session, member_id);
    else
        t->has_unlogged_resume = true;
    return true;
}

int32_t sessions_check(struct consensus *c, const struct write_request *request, uint64_t owner)
{
    struct session_tracker *sessions = c->term->sessions;
    switch (request->opcode) {
    case OP_CREATE_SESSION: {
        struct reader r = reader_of(request->body);
        int32_t timeout_ms = reader_i32(&r);
        if (!r.failed)
            session_tracker_add(sessions, request->session, GREATER(timeout_ms, 0), owner,
                                c->now_ms);
        return ZK_OK;
    }
    case OP_CLOSE_SESSION:
        session_tracker_set_closing(sessions, request->session);
        return ZK_OK;
    case OP_DELETE_CONTAINER:
        return ZK_OK;
    default:
        return session_tracker_check(sessions, request->session, owner);
    }
}

void sessions_applied(struct consensus *c, struct slice bytes)
{
    struct session_tracker *sessions = c->term->sessions;
    struct txn txn;
    ASSERT(txn_decode_header(bytes, &txn.header));
    int64_t id = txn.header.session;
    if (txn.header.type == OP_CLOSE_SESSION) {
        session_tracker_remove(sessions, id);
    } else if (session_tracker_check(sessions, id, SESSION_UNOWNED) == ZK_UNKNOWN_SESSION) {
        /* It was created again behind its own close, and must still be able to expire. */
        ASSERT(txn_decode(bytes, &txn));
        session_tracker_add(sessions, id, GREATER(txn.op.timeout_ms, 0), SESSION_UNOWNED,
                            c->now_ms);
    }
}

static bool expire_one(struct consensus *c)
{
    struct write_request request = {.opcode = OP_CLOSE_SESSION, .body = slice_text("")};
    if (!expiry_take(c, &request.session))
        return false;
    if (log_limit_admits(&c->term->expiry_lines, c->now_ms, LOG_LEVEL_INFO, "expiring sessions"))
        log_info("Expiring session 0x%" PRIx64, request.session);
    c->counters.sessions_expired++;
    broadcast_propose(c, &request, owner_of(c->id), false);
    return true;
}

static void note_reapable(void *paths, struct slice path)
{
    put_slice(paths, path);
}

static bool reap_one(struct consensus *c)
{
    const struct container_settings *s = &c->settings->containers;
    struct term *t = c->term;
    if (fifo_size(&t->reapable_paths) == 0) {
        if (c->now_ms < t->reap_ms)
            return false;
        t->reap_ms = c->now_ms + GREATER(s->check_interval_ms, 1);
        int64_t most = (int64_t)s->max_per_minute * s->check_interval_ms / MINUTE_MS;
        preparer_find_reapable(t->preparer, c->wall_ms, s->max_never_used_ms,
                               (size_t)GREATER(most, 1), note_reapable, &t->reapable_paths.bytes);
        return fifo_size(&t->reapable_paths) > 0;
    }
    struct slice paths = fifo_front(&t->reapable_paths);
    struct write_request request = {
        .opcode = OP_DELETE_CONTAINER,
        .body = slice_of(paths.data, sizeof(int32_t) + (size_t)load_i32(paths.data)),
    };
    broadcast_propose(c, &request, owner_of(c->id), false);
    fifo_take(&t->reapable_paths, request.body.size);
    return true;
}

/* The next batch waits for the last to commit, and that commit brings the turn for it. */
void sessions_advance(struct consensus *c)
{
    struct term *t = c->term;
    if (c->applied < t->housekeeping_position)
        return;
    int count = 0;
    while (count < HOUSEKEEPING_TXNS && broadcast_has_room(c) && (expire_one(c) || reap_one(c)))
        count++;
    if (count > 0)
        t->housekeeping_position = c->journal.last;
    else if (broadcast_has_room(c))
        wake_at(c, t->reap_ms);
}
