/* clients.c: sessions that write, sync and move between servers, and check each answer. They are
 * rude on purpose: they restart their xids, and move on with requests still in flight. */
#include "tests/simulator/world.h"

#include "core/tree/view.h"
#include "core/wire/writer.h"

#include <stdio.h>

enum {
    PATH_BYTES = 32,
    THINK_US = 500 * MS,
};

struct request {
    struct submission submission;
    struct list in_process;
    struct client *client; /* NULL for a probe */
    uint64_t connection;
    struct buffer body;
    int64_t token;       /* the data that it writes */
    bool kept;           /* it creates a node that nothing deletes */
    int64_t newest_zxid; /* that anyone had seen when it was sent */
};

static void free_request(struct request *r)
{
    list_remove(&r->in_process);
    buffer_free(&r->body);
    free(r);
}

static struct request *new_request(struct world *w, struct client *client,
                                   enum submission_kind kind, int32_t opcode)
{
    struct request *r = must_zalloc(sizeof *r);
    r->submission.kind = kind;
    r->submission.request.opcode = opcode;
    r->token = ++w->last_token;
    r->newest_zxid = record_newest_zxid(w);
    r->client = client;
    if (client != NULL) {
        r->connection = client->connection;
        r->submission.timeout_ms = client->timeout_ms;
        r->submission.request.session = client->session;
        r->submission.request.cxid = client->cxid++;
    }
    return r;
}

static void submit(struct server *s, struct request *r)
{
    static const uint8_t no_identities[4] = {0};
    r->submission.request.body = buffer_slice(&r->body);
    r->submission.request.identities = slice_of(no_identities, sizeof no_identities);
    if (r->submission.kind != SUBMIT_TRANSFER_LEADER)
        list_append(&s->process.requests, &r->in_process);
    else
        list_append(&s->process.transfers, &r->in_process);
    consensus_submit(s->process.consensus, &r->submission);
}

static void name_kept(char *path, int64_t token)
{
    snprintf(path, PATH_BYTES, "/kept%" PRId64, token);
}

static void put_token(struct request *r)
{
    put_slice(&r->body, slice_of(&r->token, sizeof r->token));
}

static struct request *new_create(struct world *w, struct client *client, const char *path,
                                  enum create_mode mode)
{
    struct request *r = new_request(w, client, SUBMIT_WRITE,
                                    mode == CREATE_CONTAINER ? OP_CREATE_CONTAINER : OP_CREATE);
    char kept_path[PATH_BYTES];
    name_kept(kept_path, r->token);
    r->kept = path == NULL;
    put_text(&r->body, r->kept ? kept_path : path);
    put_token(r);
    buffer_append(&r->body, acl_open());
    put_i32(&r->body, mode);
    return r;
}

static struct request *draw_request(struct world *w, struct client *client)
{
    static const char *const paths[] = {"/a", "/b", "/a/x", "/b/y"};
    static const enum create_mode modes[] = {CREATE_PERSISTENT, CREATE_EPHEMERAL, CREATE_CONTAINER};
    const char *path = paths[random_below(w, ARRAY_COUNT(paths))];
    uint64_t choice = random_below(w, 100);
    /* One client only reads, so that its syncs do not wait behind writes of its own. */
    if (choice < 10 || client == &w->clients[0])
        return new_request(w, client, SUBMIT_SYNC, OP_SYNC);
    if (choice < 30)
        return new_create(w, client, NULL, CREATE_PERSISTENT);
    if (choice < 50)
        return new_create(w, client, path, modes[random_below(w, ARRAY_COUNT(modes))]);
    if (choice < 51)
        return new_request(w, client, SUBMIT_WRITE, OP_CLOSE_SESSION);

    bool deletes = choice < 65;
    struct request *r = new_request(w, client, SUBMIT_WRITE, deletes ? OP_DELETE : OP_SET_DATA);
    put_text(&r->body, choice < 85 ? path : "/");
    if (!deletes)
        put_token(r);
    put_i32(&r->body, ANY_VERSION);
    return r;
}

static bool takes_writes(const struct server *s)
{
    return server_is_up(s) && s->process.serving != SERVING_NOTHING &&
           s->process.serving != SERVING_READ_ONLY;
}

static struct request *new_session(struct server *s, struct client *client, int32_t timeout_ms)
{
    struct request *r = new_request(s->world, client, SUBMIT_WRITE, OP_CREATE_SESSION);
    r->submission.request.session = s->id << 56 | r->token;
    put_i32(&r->body, timeout_ms);
    return r;
}

static void connect_client(struct server *s, struct client *client)
{
    struct world *w = s->world;
    client->server = s;
    client->connection++;
    client->connected = false;
    client->cxid = 0;
    if (client->session != 0) {
        submit(s, new_request(w, client, SUBMIT_RESUME, 0));
        return;
    }
    client->timeout_ms = TICK_MS * (2 + (int32_t)random_below(w, 5));
    struct request *r = new_session(s, client, client->timeout_ms);
    client->session = r->submission.request.session;
    submit(s, r);
}

static void act(struct world *w, struct client *client)
{
    bool moves = client->server == NULL || random_percent(w, 5);
    struct server *s = moves ? random_server(w) : client->server;
    if (!takes_writes(s) || !server_enter(s, NULL, NULL, 0))
        return;
    struct consensus *c = s->process.consensus;
    if (moves && consensus_has_room(c)) {
        connect_client(s, client);
    } else if (!moves && client->connected) {
        consensus_touch(c, &(struct session_touch){client->session, client->timeout_ms}, 1);
        for (uint64_t count = 1 + random_below(w, 4); count > 0 && consensus_has_room(c); count--)
            submit(s, draw_request(w, client));
    }
    server_leave(s);
}

static void on_client_turn(struct world *w, void *subject, uint64_t again)
{
    struct client *client = subject;
    if (w->calm)
        return;
    act(w, client);
    if (again)
        world_schedule(
            w, 1 + (int64_t)random_below(w, client->connected ? 2 * THINK_US : THINK_US / 2),
            on_client_turn, client, again);
}

void clients_start(struct world *w)
{
    for (size_t i = 0; i < CLIENT_COUNT; i++)
        world_schedule(w, random_delay_us(w, 50 * MS), on_client_turn, &w->clients[i], true);
}

void clients_burst(struct world *w)
{
    for (uint64_t count = 1 + random_below(w, 5); count > 0; count--)
        world_schedule(w, random_delay_us(w, 2 * w->network_us + w->disk_us), on_client_turn,
                       &w->clients[random_below(w, CLIENT_COUNT)], false);
}

/* Returns a connected client whose server is in its turn, or NULL. */
static struct client *enter_as_operator(struct world *w)
{
    size_t first = random_below(w, CLIENT_COUNT);
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        struct client *client = &w->clients[(first + i) % CLIENT_COUNT];
        if (client->connected && server_enter(client->server, NULL, NULL, 0))
            return client;
    }
    return NULL;
}

static void put_server_line(struct world *w, struct buffer *text, int64_t id)
{
    buffer_printf(text, "%sserver.%" PRId64 "=h%" PRId64 ":%d:3888:%s;2181",
                  text->size > 0 ? "," : "", id, id, random_percent(w, 10) ? 2889 : 2888,
                  random_percent(w, 20) ? "observer" : "participant");
}

void clients_reconfigure(struct world *w)
{
    struct client *client = enter_as_operator(w);
    if (client == NULL)
        return;
    struct buffer joining = {0};
    struct buffer leaving = {0};
    struct buffer whole = {0};
    if (random_percent(w, 30)) {
        for (int64_t id = 1; id <= (int64_t)w->server_count; id++) {
            if (random_percent(w, 70))
                put_server_line(w, &whole, id);
        }
    } else {
        if (random_percent(w, 70))
            put_server_line(w, &joining, random_server(w)->id);
        if (random_percent(w, 50))
            buffer_printf(&leaving, "%" PRId64, random_server(w)->id);
    }
    struct request *r = new_request(w, client, SUBMIT_WRITE, OP_RECONFIG);
    struct buffer *fields[] = {&joining, &leaving, &whole};
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
        put_slice(&r->body, slice_of(fields[i]->data, fields[i]->size));
        buffer_free(fields[i]);
    }
    put_i64(&r->body, ANY_VERSION);
    struct server *s = client->server;
    submit(s, r);
    server_leave(s);
}

void clients_transfer_leader(struct world *w)
{
    struct client *client = enter_as_operator(w);
    if (client == NULL)
        return;
    struct request *r = new_request(w, client, SUBMIT_TRANSFER_LEADER, OP_TRANSFER_LEADER);
    r->submission.target_member = random_server(w)->id;
    struct server *s = client->server;
    submit(s, r);
    server_leave(s);
}

void clients_probe(struct server *s)
{
    if (!takes_writes(s) || !list_is_empty(&s->process.requests) || !server_enter(s, NULL, NULL, 0))
        return;
    submit(s, new_session(s, NULL, TICK_MS));
    server_leave(s);
}

static void disconnect(struct client *client)
{
    client->server = NULL;
    client->connection++;
    client->connected = false;
}

static void disconnect_clients(struct server *s)
{
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        struct client *client = &s->world->clients[i];
        if (client->server == s)
            disconnect(client);
    }
}

void clients_lose_server(struct server *s)
{
    disconnect_clients(s);
    s->process.serving = SERVING_NOTHING;
    list_append_all(&s->process.requests, &s->process.transfers);
    LIST_EACH (each, &s->process.requests)
        free_request(CONTAINER_OF(each, struct request, in_process));
}

static void on_serve(void *context, enum serving_mode mode, struct tree *tree)
{
    struct server *s = context;
    disconnect_clients(s);
    s->process.serving = mode;
    s->world->coverage->read_only_spells += mode == SERVING_READ_ONLY;
    if (tree != NULL)
        tree_share(tree);
    if (takes_writes(s))
        record_shown(s, NULL);
}

static struct request *take_answered(struct server *s, struct submission *own)
{
    struct request *r = CONTAINER_OF(own, struct request, submission);
    struct list *queue =
        own->kind == SUBMIT_TRANSFER_LEADER ? &s->process.transfers : &s->process.requests;
    REQUIRE(s->world, queue->next == &r->in_process, "an answer came out of order");
    return r;
}

/* Lets the client know, if it is still on the connection that asked. */
static void finish(struct request *r, int32_t error)
{
    struct client *client = r->client;
    if (client != NULL && client->connection == r->connection) {
        bool ended =
            error == ZK_SESSION_EXPIRED || r->submission.request.opcode == OP_CLOSE_SESSION;
        client->connected = true;
        if (ended || error == ZK_SESSION_MOVED)
            disconnect(client);
        if (ended)
            client->session = 0;
    }
    free_request(r);
}

static bool holds_token(const struct server *s, struct slice path, int64_t token)
{
    const struct tree *tree = consensus_tree(s->process.consensus);
    const struct node *node = view_find(tree, tree_view(tree), path);
    return node != NULL && slice_equal(version_data(view_version(node, tree_view(tree))),
                                       slice_of(&token, sizeof token));
}

static void on_applied(void *context, const struct txn_outcome *outcome, struct submission *own)
{
    struct server *s = context;
    struct world *w = s->world;
    REQUIRE(w, takes_writes(s), "a transaction is reported while nothing is served");
    record_shown(s, &outcome->header);
    if (own == NULL)
        return;

    struct request *r = take_answered(s, own);
    int32_t type = outcome->header.type;
    bool has_token = type == OP_CREATE || type == OP_CREATE_CONTAINER || type == OP_SET_DATA;
    REQUIRE(w,
            own->kind == SUBMIT_WRITE && outcome->header.session == own->request.session &&
                (type == own->request.opcode || type == OP_ERROR) &&
                (!has_token || holds_token(s, outcome->ops[0].path, r->token)) &&
                outcome->header.zxid > r->newest_zxid,
            "0x%" PRIx64 " answers a request that it did not come from", outcome->header.zxid);
    if (r->kept && type != OP_ERROR)
        buffer_append(&w->kept_tokens, slice_of(&r->token, sizeof r->token));
    if (r->client == NULL)
        w->probed |= 1U << server_index(s);
    w->coverage->writes_answered++;
    finish(r, outcome->error);
}

static void on_answer(void *context, struct submission *own, int32_t error)
{
    struct server *s = context;
    struct world *w = s->world;
    struct request *r = take_answered(s, own);
    if (error == ZK_CONNECTION_LOSS || own->kind == SUBMIT_TRANSFER_LEADER) {
        free_request(r);
        return;
    }
    REQUIRE(w, own->kind != SUBMIT_WRITE, "a write was answered without a transaction");
    REQUIRE(w, record_precedes(w, r->newest_zxid, s->process.shown_zxid),
            "a sync was answered at 0x%" PRIx64 ", though 0x%" PRIx64 " was seen before it began",
            s->process.shown_zxid, r->newest_zxid);
    w->coverage->syncs_answered += own->kind == SUBMIT_SYNC;
    w->coverage->sessions_resumed += own->kind == SUBMIT_RESUME && error == ZK_OK;
    finish(r, error);
}

static void on_session_moved(void *context, int64_t session)
{
    (void)session;
    ((struct server *)context)->world->coverage->sessions_moved++;
}

void clients_fill_host(struct consensus_host *host)
{
    host->serve = on_serve;
    host->applied = on_applied;
    host->answer = on_answer;
    host->session_moved = on_session_moved;
}

void clients_check_kept(const struct server *s)
{
    const struct world *w = s->world;
    const int64_t *tokens = (const int64_t *)w->kept_tokens.data;
    for (size_t i = 0; i < w->kept_tokens.size / sizeof *tokens; i++) {
        char path[PATH_BYTES];
        name_kept(path, tokens[i]);
        REQUIRE(w, holds_token(s, slice_text(path), tokens[i]),
                "member %" PRId64 " has lost the acknowledged node %s", s->id, path);
    }
}
