/* sessions.c: checks expiry in both directions. No member answers a session that has expired
 * anywhere, and no session expires while its client is heard. */
#include "tests/simulator/client_path.h"

#include "core/tree/view.h"

struct sim_session {
    int64_t id;
    int64_t seen_zxid;  /* it existed then */
    int64_t expired_us; /* when a member first showed that it is gone; or INT64_MAX */
    bool may_be_closed; /* its client has asked for that */
};

static size_t session_count(const struct world *w)
{
    return w->sessions.size / sizeof(struct sim_session);
}

static struct sim_session *session_at(const struct world *w, size_t index)
{
    return (struct sim_session *)w->sessions.data + index;
}

static struct sim_session *find_session(const struct world *w, int64_t id)
{
    for (size_t i = session_count(w); i-- > 0;) {
        if (session_at(w, i)->id == id)
            return session_at(w, i);
    }
    return NULL;
}

/* A member that answers this long after a request has had word from the leader since, and so was in
 * touch with it. */
static int64_t proof_of_contact_us(const struct sim_conn *conn)
{
    return (int64_t)conn->world->settings.quorum.election_timeout_ms * MS +
           RARE_DELAY_FACTOR * (conn->shard_turn_us + MS);
}

static void check_was_silent(const struct sim_conn *conn, int64_t decided_us)
{
    const struct sim_request *first = NULL;
    for (size_t xid = 1; xid < conn->answered; xid++) {
        const struct sim_request *r = conn_request(conn, xid);
        if (r->sent_us <= decided_us - (int64_t)conn->timeout_ms * MS + MS ||
            r->sent_us >= decided_us)
            continue;
        first = first ?: r;
        REQUIRE(conn->world, r->sent_us < first->answered_us + proof_of_contact_us(conn),
                "session 0x%" PRIx64 " was expired at %" PRId64 ", though connection %zu was "
                "answered for requests sent at %" PRId64 " and %" PRId64,
                conn->session, decided_us / MS, conn->number, first->sent_us / MS, r->sent_us / MS);
    }
}

void sessions_note_applied(struct server *s, const struct txn_outcome *outcome)
{
    struct world *w = s->world;
    const struct txn_header *header = &outcome->header;
    if (header->type != OP_CREATE_SESSION && header->type != OP_CLOSE_SESSION)
        return;
    struct sim_session *session = find_session(w, header->session);
    if (session == NULL) {
        struct sim_session made = {header->session, header->zxid, INT64_MAX, false};
        buffer_append(&w->sessions, slice_of(&made, sizeof made));
        session = session_at(w, session_count(w) - 1);
    }
    /* A member whose clock has started again may reuse the id of a session that is over. */
    if (header->type == OP_CREATE_SESSION && header->zxid > session->seen_zxid)
        *session = (struct sim_session){header->session, header->zxid, INT64_MAX, false};
    bool is_expiry = header->type == OP_CLOSE_SESSION && header->cxid == 0;
    if (!is_expiry || header->zxid < session->seen_zxid || session->expired_us != INT64_MAX)
        return;
    session->expired_us = w->now_us;
    for (size_t i = 0; i < conn_count(w) && !w->mixed; i++) {
        const struct sim_conn *conn = conn_at(w, i);
        if (conn->session != session->id)
            continue;
        w->coverage->expiries_while_connected +=
            !w->calm && conn->owner != NULL && !conn->shut_down;
        check_was_silent(conn, (header->time_ms - WALL_START_MS) * MS);
    }
}

void sessions_note_tree(struct server *s)
{
    struct world *w = s->world;
    const struct tree *tree = consensus_tree(s->process.consensus);
    for (size_t i = 0; i < session_count(w); i++) {
        struct sim_session *session = session_at(w, i);
        if (session->expired_us == INT64_MAX && !session->may_be_closed &&
            session->seen_zxid <= s->process.shown_zxid &&
            !view_find_session(tree, tree_view(tree), session->id))
            session->expired_us = w->now_us;
    }
}

void sessions_note_close(const struct sim_conn *conn)
{
    struct sim_session *session = find_session(conn->world, conn->session);
    if (session != NULL)
        session->may_be_closed = true;
}

static bool is_refusal(struct slice output)
{
    struct reader frames = reader_of(output);
    struct reader frame = reader_of(reader_slice(&frames));
    return reader_server_handshake(&frame).timeout_ms <= 0;
}

void sessions_check_output(struct sim_conn *conn, struct slice output)
{
    struct world *w = conn->world;
    bool is_greeting = !conn->has_had_output;
    conn->has_had_output = true;
    /* Without the extensions there are no leases. */
    if (w->mixed || (is_greeting && is_refusal(output)))
        return;
    const struct sim_session *session = find_session(w, conn->client_conn.session);
    REQUIRE(w, session == NULL || conn->owner->turn_began_us <= session->expired_us,
            "connection %zu is sent %s, though its session 0x%" PRIx64 " expired at %" PRId64,
            conn->number, is_greeting ? "a greeting" : "a reply or an event", session->id,
            session->expired_us / MS);
}
