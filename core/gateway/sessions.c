#include "core/gateway/internal.h"
#include "core/session/credentials.h"

/* Reactors learn of a resume only when they next catch up, so an old connection can still submit
 * after it. Here, where requests are ordered, only a session's newest connection is heard. */
struct holder {
    struct table_link by_session;
    uint64_t generation;
};

enum {
    THIS_MEMBER = 1,
    NO_GENERATION = 0,
    EXPIRIES_PER_TURN = 1024
};

static struct holder *find_holder(const struct gateway *gateway, int64_t session)
{
    struct table_link *link = table_find(&gateway->holders, hash_number((uint64_t)session));
    return link != NULL ? CONTAINER_OF(link, struct holder, by_session) : NULL;
}

static bool holds_its_session(const struct gateway *gateway, const struct request *request)
{
    const struct holder *holder = find_holder(gateway, request->submission.request.session);
    return holder != NULL && holder->generation == request->generation;
}

static void give_session(struct gateway *gateway, const struct request *request)
{
    int64_t session = request->submission.request.session;
    struct holder *holder = find_holder(gateway, session);
    if (holder == NULL) {
        holder = must_alloc(sizeof *holder);
        table_insert(&gateway->holders, &holder->by_session, hash_number((uint64_t)session));
    } else {
        gateway_report(gateway, &(struct report){.kind = REPORT_SESSION_TAKEN,
                                                 .taken = {session, request->generation}});
    }
    holder->generation = request->generation;
}

void sessions_forget(struct gateway *gateway, int64_t session)
{
    struct holder *holder = find_holder(gateway, session);
    if (holder == NULL)
        return;
    table_remove(&gateway->holders, &holder->by_session);
    free(holder);
}

static void free_holder(struct table_link *link)
{
    free(CONTAINER_OF(link, struct holder, by_session));
}

void sessions_reset(struct gateway *gateway)
{
    table_drain(&gateway->holders, free_holder);
    session_tracker_destroy(gateway->local_sessions);
    gateway->local_sessions = NULL;
    if (gateway->mode == SERVING_NOTHING)
        return;
    const struct settings *settings = gateway->settings;
    if (settings->session.local)
        gateway->local_sessions = session_tracker_create(settings->tick_ms);
    int64_t first = session_first_id(settings->standalone ? 1 : settings->my_id, gateway->now_ms);
    if (gateway->next_session == 0 || first > gateway->next_session)
        gateway->next_session = first;
}

static bool is_local(const struct gateway *gateway, int64_t session)
{
    return gateway->local_sessions != NULL &&
           session_tracker_check(gateway->local_sessions, session, THIS_MEMBER) == ZK_OK;
}

static struct submission *answer_here(struct gateway *gateway, struct request *request,
                                      int32_t error)
{
    gateway_answer(gateway, &request->submission, error);
    return NULL;
}

static struct submission *greet_local(struct gateway *gateway, struct request *request)
{
    session_tracker_add(gateway->local_sessions, request->submission.request.session,
                        request->submission.timeout_ms, THIS_MEMBER, gateway->now_ms);
    request->local_session = true;
    return answer_here(gateway, request, ZK_OK);
}

static struct submission *screen_new_session(struct gateway *gateway, struct request *request)
{
    /* The clock starts again with the machine, and may meet an id that is still in use. */
    while (view_find_session(gateway->tree, tree_view(gateway->tree), gateway->next_session))
        gateway->next_session = session_next_id(gateway->next_session);
    request->submission.request.session = gateway->next_session;
    gateway->next_session = session_next_id(gateway->next_session);
    give_session(gateway, request);
    return gateway->local_sessions != NULL ? greet_local(gateway, request) : &request->submission;
}

static struct submission *screen_resume(struct gateway *gateway, struct request *request)
{
    int64_t session = request->submission.request.session;
    bool local = is_local(gateway, session);
    if (gateway->mode == SERVING_READ_ONLY && !local) {
        /* A local session ended with the quorum, and its client must know to start another. */
        bool was_local = gateway->local_sessions != NULL &&
                         !view_find_session(gateway->tree, tree_view(gateway->tree), session);
        return answer_here(gateway, request, was_local ? ZK_SESSION_EXPIRED : ZK_CONNECTION_LOSS);
    }
    give_session(gateway, request);
    if (!request->password_matches)
        return answer_here(gateway, request, ZK_SESSION_EXPIRED);
    return local ? greet_local(gateway, request) : &request->submission;
}

/* A createSession under the same id, which belongs to no connection. */
static struct submission *upgrade(struct gateway *gateway, struct request *write)
{
    int64_t session = write->submission.request.session;
    struct request *request = must_zalloc(sizeof *request + sizeof(int32_t));
    store_i32(request->body, write->submission.timeout_ms);
    request->submission = (struct submission){
        .kind = SUBMIT_WRITE,
        .timeout_ms = write->submission.timeout_ms,
        .request = {.session = session,
                    .opcode = OP_CREATE_SESSION,
                    .body = slice_of(request->body, sizeof(int32_t))},
    };
    session_tracker_remove(gateway->local_sessions, session);
    gateway->after_upgrade = write;
    return &request->submission;
}

struct submission *sessions_screen(struct gateway *gateway, struct request *request)
{
    struct submission *submission = &request->submission;
    int64_t session = submission->request.session;
    if (gateway->mode == SERVING_NOTHING)
        return answer_here(gateway, request, ZK_CONNECTION_LOSS);
    if (submission->kind == SUBMIT_RESUME)
        return screen_resume(gateway, request);
    if (request->opcode == OP_CREATE_SESSION)
        return screen_new_session(gateway, request);
    if (!holds_its_session(gateway, request))
        return answer_here(gateway, request, ZK_CONNECTION_LOSS);
    if (!is_local(gateway, session))
        return submission;

    if (request->opcode == OP_CLOSE_SESSION) {
        session_tracker_remove(gateway->local_sessions, session);
        sessions_forget(gateway, session);
        return answer_here(gateway, request, ZK_OK);
    }
    if (request->creates_ephemeral)
        return upgrade(gateway, request);
    submission->timeout_ms = -submission->timeout_ms;
    return submission;
}

int32_t sessions_answered(struct gateway *gateway, const struct request *request, int32_t error)
{
    if (request->opcode != OP_CREATE_SESSION)
        return error;
    if (!holds_its_session(gateway, request))
        return error == ZK_SESSION_EXPIRED ? error : ZK_CONNECTION_LOSS;
    if (error != ZK_OK)
        sessions_forget(gateway, request->submission.request.session);
    return error;
}

void sessions_expire_local(struct gateway *gateway)
{
    int64_t session;
    for (int i = 0;
         i < EXPIRIES_PER_TURN && gateway->local_sessions != NULL &&
         session_tracker_take_expired(gateway->local_sessions, gateway->now_ms, &session);
         i++) {
        session_tracker_remove(gateway->local_sessions, session);
        sessions_forget(gateway, session);
        gateway_report(gateway, &(struct report){.kind = REPORT_SESSION_TAKEN,
                                                 .taken = {session, NO_GENERATION}});
    }
}
