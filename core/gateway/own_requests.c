/* own_requests.c: the requests that belong to no connection, but to the server itself. */
#include "core/gateway/internal.h"

/* No client and no learner uses it, so no member takes the transaction for the answer to another
 * request. It is not 0 either, which marks an expiry. */
#define EVICTION_CXID (INT32_MIN | 1 << 22 | 1)

struct own_request {
    struct gateway_caller caller;
    struct request request; /* last, for its body */
};

struct request *own_request_create(struct gateway_caller caller, size_t body_bytes)
{
    struct own_request *own = must_zalloc(sizeof *own + body_bytes);
    own->caller = caller;
    return &own->request;
}

void own_request_finish(struct request *request, int32_t error)
{
    struct own_request *own = CONTAINER_OF(request, struct own_request, request);
    if (own->caller.answer != NULL)
        own->caller.answer(own->caller.context, error);
    free(own);
}

struct submission *gateway_evict(struct gateway *gateway, int64_t session,
                                 struct gateway_caller caller)
{
    int32_t error;
    if (gateway->mode == SERVING_NOTHING) {
        error = ZK_CONNECTION_LOSS;
    } else if (sessions_evict_local(gateway, session)) {
        error = ZK_OK;
    } else if (view_find_session(gateway->tree, tree_view(gateway->tree), session) == NULL) {
        error = ZK_UNKNOWN_SESSION;
    } else {
        struct submission *submission = &own_request_create(caller, 0)->submission;
        submission->kind = SUBMIT_WRITE;
        submission->request = (struct write_request){.session = session,
                                                     .cxid = EVICTION_CXID,
                                                     .opcode = OP_CLOSE_SESSION,
                                                     .body = slice_text("")};
        return submission;
    }
    caller.answer(caller.context, error);
    return NULL;
}

struct submission *gateway_transfer_leader(int64_t member, struct gateway_caller caller)
{
    struct submission *submission = &own_request_create(caller, 0)->submission;
    submission->kind = SUBMIT_TRANSFER_LEADER;
    submission->target_member = member;
    return submission;
}
