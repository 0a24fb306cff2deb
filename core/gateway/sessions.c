#include "core/gateway/internal.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    ADDRESS_BYTES = 48
};

/* Reactors learn of a resume only when they next catch up, so an old connection can still submit
 * after it. Here, where requests are ordered, only a session's newest connection is heard. */
struct session_binding {
    struct table_link by_session;
    uint64_t generation;
    char address[ADDRESS_BYTES]; /* a session usually expires long after its connection has gone */

    /* For a session from before the switch to secret passwords. Both tags are 0 for none, and mean
     * nothing once the policy has another. */
    int32_t switching_tag; /* it was sent its secret password, at `sent_ms` */
    int32_t switched_tag;  /* its client is known to hold that */
    int64_t sent_ms;
};

enum {
    THIS_MEMBER = 1,
    NO_GENERATION = 0,
    EXPIRIES_PER_TURN = 1024
};

static struct session_binding *find_session_binding(const struct gateway *gateway, int64_t session)
{
    struct table_link *link =
        table_find(&gateway->session_bindings, hash_number((uint64_t)session));
    return link != NULL ? CONTAINER_OF(link, struct session_binding, by_session) : NULL;
}

static bool holds_its_session(const struct gateway *gateway, const struct request *request)
{
    const struct session_binding *session_binding =
        find_session_binding(gateway, request->submission.request.session);
    return session_binding != NULL && session_binding->generation == request->generation;
}

/* The upgrade of a local session belongs to no connection. */
bool sessions_superseded(const struct gateway *gateway, const struct request *request)
{
    return request->client != NULL && !holds_its_session(gateway, request);
}

static void give_session(struct gateway *gateway, const struct request *request)
{
    int64_t session = request->submission.request.session;
    struct session_binding *session_binding = find_session_binding(gateway, session);
    if (session_binding == NULL) {
        session_binding = must_zalloc(sizeof *session_binding);
        table_insert(&gateway->session_bindings, &session_binding->by_session,
                     hash_number((uint64_t)session));
    } else {
        gateway_append_entry(gateway,
                             &(struct stream_entry){.kind = ENTRY_SESSION_TAKEN,
                                                    .taken = {session, request->generation}});
    }
    session_binding->generation = request->generation;
    (void)snprintf(session_binding->address, sizeof session_binding->address, "%.*s",
                   SLICE_ARGS(identity_set_address(request->identities)));
}

static void set_switching(struct gateway *gateway, struct session_binding *session_binding,
                          int32_t tag)
{
    gateway->switching_count -= session_binding->switching_tag != 0;
    gateway->switching_count += tag != 0;
    session_binding->switching_tag = tag;
    session_binding->sent_ms = gateway->now_ms;
}

void sessions_forget(struct gateway *gateway, int64_t session)
{
    struct session_binding *session_binding = find_session_binding(gateway, session);
    if (session_binding == NULL)
        return;
    set_switching(gateway, session_binding, 0);
    table_remove(&gateway->session_bindings, &session_binding->by_session);
    free(session_binding);
}

void sessions_log_end(struct gateway *gateway, int64_t session, const char *how)
{
    const struct session_binding *session_binding = find_session_binding(gateway, session);
    if (session_binding != NULL && log_limit_admits(&gateway->session_end_lines, gateway->now_ms,
                                                    LOG_LEVEL_INFO, "sessions that end"))
        log_info("session 0x%" PRIx64 " from %s %s", session, session_binding->address, how);
}

bool sessions_lose(struct gateway *gateway, int64_t session)
{
    bool was_bound = find_session_binding(gateway, session) != NULL;
    sessions_forget(gateway, session);
    return was_bound;
}

static void free_session_binding(struct table_link *link)
{
    free(CONTAINER_OF(link, struct session_binding, by_session));
}

void sessions_reset(struct gateway *gateway)
{
    table_drain(&gateway->session_bindings, free_session_binding);
    gateway->switching_count = 0;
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

static bool is_present_tag(const struct gateway *gateway, int32_t tag)
{
    return gateway->passwords.secret_form && tag == gateway->passwords.tag;
}

static bool has_switched(const struct gateway *gateway, int64_t session)
{
    const struct session_binding *session_binding = find_session_binding(gateway, session);
    return session_binding != NULL && is_present_tag(gateway, session_binding->switched_tag);
}

static void tell_of_switch(struct gateway *gateway, int64_t session)
{
    if (!is_local(gateway, session))
        buffer_append(&gateway->switched, slice_of(&session, sizeof session));
}

static void finish_switch(struct gateway *gateway, struct session_binding *session_binding,
                          int64_t session)
{
    set_switching(gateway, session_binding, 0);
    session_binding->switched_tag = gateway->passwords.tag;
    tell_of_switch(gateway, session);
}

/* A request alone proves nothing, since a client may send it before the greeting arrives. But none
 * waits for a greeting for as long as its session's timeout. */
void sessions_heard_from(struct gateway *gateway, struct session_touch touch)
{
    struct session_binding *session_binding = find_session_binding(gateway, touch.session);
    if (session_binding == NULL || session_binding->switching_tag == 0)
        return;
    if (!is_present_tag(gateway, session_binding->switching_tag))
        set_switching(gateway, session_binding, 0);
    else if (gateway->now_ms - session_binding->sent_ms > touch.timeout_ms)
        finish_switch(gateway, session_binding, touch.session);
}

static enum password_verdict check_password(const struct gateway *gateway,
                                            const struct request *request)
{
    int64_t session = request->submission.request.session;
    enum password_verdict verdict =
        password_policy_check(&gateway->passwords, session, request->body + HANDSHAKE_PASSWORD_AT);
    return verdict == PASSWORD_IN_ZOOKEEPER_FORM && has_switched(gateway, session)
               ? PASSWORD_REFUSED
               : verdict;
}

/* By the policy of this moment, which the handshake's trip to the leader has brought up to date. */
static int32_t give_password(struct gateway *gateway, struct request *request)
{
    const struct password_policy *policy = &gateway->passwords;
    int64_t session = request->submission.request.session;
    bool holds_secret = false;
    if (request->submission.kind == SUBMIT_RESUME) {
        enum password_verdict verdict = check_password(gateway, request);
        if (verdict == PASSWORD_REFUSED)
            return ZK_SESSION_EXPIRED;
        holds_secret = verdict == PASSWORD_IN_SECRET_FORM;
    }
    if (!holds_secret || !policy->secret_form)
        password_policy_issue(policy, session, request->body + HANDSHAKE_PASSWORD_AT);
    if (!policy->secret_form || password_policy_protects(policy, session))
        return ZK_OK;
    if (holds_secret)
        finish_switch(gateway, find_session_binding(gateway, session), session);
    else
        set_switching(gateway, find_session_binding(gateway, session), policy->tag);
    return ZK_OK;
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
    request->submission.local_session = true;
    return answer_here(gateway, request, ZK_OK);
}

static struct submission *screen_new_session(struct gateway *gateway, struct request *request)
{
    /* The clock starts again with the machine, and may meet an id that is still in use. */
    int64_t session;
    do {
        session = password_policy_session_id(&gateway->passwords, gateway->next_session);
        gateway->next_session = session_next_id(gateway->next_session);
    } while (view_find_session(gateway->tree, tree_view(gateway->tree), session));
    request->submission.request.session = session;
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
    if (check_password(gateway, request) != PASSWORD_REFUSED) {
        give_session(gateway, request);
        return local ? greet_local(gateway, request) : &request->submission;
    }
    /* A wrong password leaves the session and its connection alone. */
    if (local || !gateway->sync_updates_passwords)
        return answer_here(gateway, request, ZK_SESSION_EXPIRED);
    /* The refusal is final, and another member may have issued this password by a later policy. */
    request->submission.kind = SUBMIT_SYNC;
    return &request->submission;
}

/* A createSession under the same id, which belongs to no connection. */
static struct submission *upgrade(struct gateway *gateway, struct request *write)
{
    int64_t session = write->submission.request.session;
    struct request *request = own_request_create((struct gateway_caller){0}, sizeof(int32_t));
    store_i32(request->body, write->submission.timeout_ms);
    request->submission = (struct submission){
        .kind = SUBMIT_WRITE,
        .timeout_ms = write->submission.timeout_ms,
        .request = {.session = session,
                    .opcode = OP_CREATE_SESSION,
                    .body = slice_of(request->body, sizeof(int32_t))},
    };
    session_tracker_remove(gateway->local_sessions, session);
    if (has_switched(gateway, session))
        tell_of_switch(gateway, session);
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
    submission->local_session = true;
    return submission;
}

int32_t sessions_answered(struct gateway *gateway, struct request *request, int32_t error)
{
    if (request->opcode != OP_CREATE_SESSION)
        return error;
    /* If the password has turned out right, the client's next attempt succeeds. */
    if (request->submission.kind == SUBMIT_SYNC)
        return error == ZK_OK && check_password(gateway, request) == PASSWORD_REFUSED
                   ? ZK_SESSION_EXPIRED
                   : ZK_CONNECTION_LOSS;
    if (!holds_its_session(gateway, request))
        return error == ZK_SESSION_EXPIRED ? error : ZK_CONNECTION_LOSS;
    if (error == ZK_OK)
        error = give_password(gateway, request);
    if (error != ZK_OK)
        sessions_forget(gateway, request->submission.request.session);
    return error;
}

static void end_local(struct gateway *gateway, int64_t session, const char *how)
{
    sessions_log_end(gateway, session, how);
    session_tracker_remove(gateway->local_sessions, session);
    sessions_forget(gateway, session);
    gateway_append_entry(gateway, &(struct stream_entry){.kind = ENTRY_SESSION_TAKEN,
                                                         .taken = {session, NO_GENERATION}});
}

bool sessions_evict_local(struct gateway *gateway, int64_t session)
{
    if (!is_local(gateway, session))
        return false;
    end_local(gateway, session, "was evicted");
    return true;
}

void sessions_expire_local(struct gateway *gateway)
{
    int64_t session;
    for (int i = 0;
         i < EXPIRIES_PER_TURN && gateway->local_sessions != NULL &&
         session_tracker_take_expired(gateway->local_sessions, gateway->now_ms, &session);
         i++)
        end_local(gateway, session, "has expired");
}
