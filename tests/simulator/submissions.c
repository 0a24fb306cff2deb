/* submissions.c: joins the production gateway to consensus, and checks what passes between them,
 * also where no client lives to hear of it. */
#include "tests/simulator/client_path.h"

static struct buffer *queue_of(struct process *p, const struct submission *submission)
{
    return submission->kind == SUBMIT_TRANSFER_LEADER ? &p->transfers : &p->submitted;
}

static struct submission *take_oldest(struct buffer *queue)
{
    if (queue->size == 0)
        return NULL;
    struct submission *oldest = *(struct submission **)queue->data;
    buffer_consume(queue, sizeof(struct submission *));
    return oldest;
}

void submissions_admit(struct server *s)
{
    struct process *p = &s->process;
    for (struct submission *next;
         consensus_has_room(p->consensus) && (next = gateway_next(p->gateway)) != NULL;) {
        buffer_append(queue_of(p, next), slice_of(&next, sizeof next));
        consensus_submit(p->consensus, next);
    }
    const struct session_touch *touches;
    size_t count = gateway_take_touches(p->gateway, &touches);
    if (count > 0)
        consensus_touch(p->consensus, touches, count);
    const int64_t *switched;
    count = gateway_take_switched(p->gateway, &switched);
    if (count > 0)
        consensus_sessions_switched(p->consensus, switched, count);
}

void submissions_abandon(struct server *s)
{
    struct process *p = &s->process;
    struct buffer *queues[] = {&p->submitted, &p->transfers};
    for (size_t i = 0; i < ARRAY_COUNT(queues); i++) {
        for (struct submission *own; (own = take_oldest(queues[i])) != NULL;)
            gateway_answer(p->gateway, own, ZK_CONNECTION_LOSS);
        buffer_free(queues[i]);
    }
    ASSERT(gateway_next(p->gateway) == NULL);
    p->serving = SERVING_NOTHING;
}

static bool takes_writes(const struct server *s)
{
    return s->process.serving != SERVING_NOTHING && s->process.serving != SERVING_READ_ONLY;
}

static void on_serve(void *context, enum serving_mode mode, struct tree *tree)
{
    struct server *s = context;
    s->process.serving = mode;
    s->world->coverage->read_only_spells += mode == SERVING_READ_ONLY;
    gateway_serve(s->process.gateway, mode, tree);
    if (takes_writes(s)) {
        struct consensus_status status;
        consensus_status(s->process.consensus, &status);
        s->world->coverage->syncs_by_masters +=
            mode == SERVING_OBSERVER && status.master_id != status.leader_id;
        record_shown(s, NULL);
        effects_record(s, NULL);
        sessions_note_tree(s);
    }
}

/* Returns the connection that asked, and sets the xid. A resume may be put off by a hold. */
static struct sim_conn *take_answered(struct server *s, struct submission *own, bool is_lost,
                                      size_t *xid)
{
    struct buffer *queue = queue_of(&s->process, own);
    struct submission **all = (struct submission **)queue->data;
    size_t count = queue->size / sizeof *all, at = 0;
    while (at < count && all[at] != own &&
           (is_lost || own->kind == SUBMIT_RESUME || all[at]->kind == SUBMIT_RESUME))
        at++;
    REQUIRE(s->world, at < count && all[at] == own, "an answer came out of order");
    memmove(all + at, all + at + 1, (count - at - 1) * sizeof *all);
    queue->size -= sizeof *all;
    const struct request *request = CONTAINER_OF(own, struct request, submission);
    *xid = (size_t)request->xid;
    return CONTAINER_OF(request->client, struct sim_conn, client_conn);
}

static void check_fenced(const struct sim_conn *conn)
{
    REQUIRE(conn->world, conn->last_effect_zxid <= conn->superseded_zxid,
            "a write from the superseded connection %zu took effect as 0x%" PRIx64
            ", though its session was served on a newer one at 0x%" PRIx64,
            conn->number, conn->last_effect_zxid, conn->superseded_zxid);
}

static void note_effect(struct sim_conn *conn, int64_t zxid)
{
    conn->last_effect_zxid = GREATER(conn->last_effect_zxid, zxid);
    check_fenced(conn);
}

/* A client writes only on a connection that was greeted before it opened the next. */
static void supersede_earlier(const struct sim_conn *newer, int64_t zxid)
{
    for (size_t i = 0; i < newer->number; i++) {
        struct sim_conn *conn = conn_at(newer->world, i);
        if (conn->client != newer->client || conn->session != newer->session)
            continue;
        conn->superseded_zxid = LESSER(conn->superseded_zxid, zxid);
        check_fenced(conn);
    }
}

static bool writes_token(int32_t type)
{
    return type == OP_CREATE || type == OP_CREATE_CONTAINER || type == OP_SET_DATA;
}

static void check_once(const struct sim_conn *conn, size_t xid, int64_t earlier_zxid, int64_t zxid)
{
    REQUIRE(conn->world, earlier_zxid == 0 || earlier_zxid == zxid,
            "xid %zu of connection %zu is in the history twice, as 0x%" PRIx64 " and 0x%" PRIx64,
            xid, conn->number, earlier_zxid, zxid);
}

/* The member that took the write may be gone, but the data says who sent it. */
static void check_token(struct world *w, int64_t token, int64_t zxid)
{
    struct sim_conn *conn = conn_at(w, (size_t)token >> TOKEN_XID_BITS);
    size_t xid = (size_t)token & ((1U << TOKEN_XID_BITS) - 1);
    struct sim_request *r = conn_request(conn, xid);
    check_once(conn, xid, r->effect_zxid, zxid);
    check_once(conn, xid, r->applied_zxid, zxid);
    if (r->effect_zxid != 0)
        return;
    r->effect_zxid = zxid;
    for (size_t other = 1; other < conn_request_count(conn); other++) {
        int64_t other_zxid =
            conn_request(conn, other)->effect_zxid ?: conn_request(conn, other)->applied_zxid;
        REQUIRE(w, other_zxid == 0 || (other < xid) == (other_zxid < zxid),
                "xids %zu and %zu of connection %zu take effect out of order", other, xid,
                conn->number);
    }
    note_effect(conn, zxid);
}

static void check_own_write(struct server *s, const struct txn_outcome *outcome,
                            struct submission *own)
{
    struct world *w = s->world;
    const struct txn_header *header = &outcome->header;
    size_t xid;
    struct sim_conn *conn = take_answered(s, own, false, &xid);
    struct sim_request *r = conn_request(conn, xid);
    int64_t token = conn_token(conn, xid);
    bool is_own = own->kind == SUBMIT_WRITE && header->session == own->request.session &&
                  (header->type == r->opcode || header->type == OP_ERROR) &&
                  header->zxid > r->newest_zxid && r->applied_zxid == 0;
    for (size_t i = 0; i < outcome->op_count; i++)
        is_own &= !writes_token(outcome->ops[i].type) || token_at(s, outcome->ops[i].path) == token;
    REQUIRE(w, is_own, "0x%" PRIx64 " answers a request that it did not come from", header->zxid);
    check_once(conn, xid, r->effect_zxid, header->zxid);
    r->applied_zxid = header->zxid;
    r->applied_error = outcome->error;
    w->coverage->writes_answered++;
    if (outcome->error != ZK_OK)
        return;
    /* As in ZooKeeper, a leader closes a session for whichever member asks. */
    if (r->opcode != OP_CREATE_SESSION && r->opcode != OP_CLOSE_SESSION)
        note_effect(conn, header->zxid);
    if (r->kept)
        buffer_append(&w->kept_tokens, slice_of(&token, sizeof token));
}

static void on_applied(void *context, const struct txn_outcome *outcome, struct submission *own)
{
    struct server *s = context;
    REQUIRE(s->world, takes_writes(s), "a transaction is reported while nothing is served");
    record_shown(s, &outcome->header);
    effects_record(s, outcome);
    if (own != NULL)
        check_own_write(s, outcome, own);
    sessions_note_applied(s, outcome);
    for (size_t i = 0; i < outcome->op_count; i++) {
        if (writes_token(outcome->ops[i].type))
            check_token(s->world, token_at(s, outcome->ops[i].path), outcome->header.zxid);
    }
    gateway_applied(s->process.gateway, outcome, own);
}

static void on_answer(void *context, struct submission *own, int32_t error)
{
    struct server *s = context;
    struct world *w = s->world;
    size_t xid;
    struct sim_conn *conn = take_answered(s, own, error == ZK_CONNECTION_LOSS, &xid);
    if (error != ZK_CONNECTION_LOSS && own->kind != SUBMIT_TRANSFER_LEADER) {
        int64_t newest_zxid = conn_request(conn, xid)->newest_zxid;
        REQUIRE(w, own->kind != SUBMIT_WRITE, "a write was answered without a transaction");
        REQUIRE(w, record_precedes(w, newest_zxid, s->process.shown_zxid),
                "a sync was answered at 0x%" PRIx64 ", though 0x%" PRIx64
                " was seen before it began",
                s->process.shown_zxid, newest_zxid);
        w->coverage->syncs_answered += own->kind == SUBMIT_SYNC;
    }
    if (error == ZK_OK && own->kind == SUBMIT_RESUME) {
        w->coverage->sessions_resumed++;
        supersede_earlier(conn, s->process.shown_zxid);
    }
    gateway_answer(s->process.gateway, own, error);
}

static void on_session_moved(void *context, int64_t session)
{
    struct server *s = context;
    s->world->coverage->sessions_moved++;
    gateway_session_moved(s->process.gateway, session);
}

static void on_lease(void *context, int64_t until_ms)
{
    gateway_lease(((struct server *)context)->process.gateway, until_ms);
}

static bool on_is_superseded(void *context, const struct submission *own)
{
    return gateway_is_superseded(((struct server *)context)->process.gateway, own);
}

void submissions_fill_host(struct consensus_host *host)
{
    host->serve = on_serve;
    host->lease = on_lease;
    host->is_superseded = on_is_superseded;
    host->applied = on_applied;
    host->answer = on_answer;
    host->session_moved = on_session_moved;
}

void submissions_check_kept(const struct server *s)
{
    const struct world *w = s->world;
    const int64_t *tokens = (const int64_t *)w->kept_tokens.data;
    for (size_t i = 0; i < w->kept_tokens.size / sizeof *tokens; i++) {
        char path[PATH_BYTES];
        name_kept(path, tokens[i]);
        REQUIRE(w, token_at(s, slice_text(path)) == tokens[i],
                "member %" PRId64 " has lost the acknowledged node %s", s->id, path);
    }
}
