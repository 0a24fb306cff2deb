#include "core/serve/internal.h"

#include "core/txn/lookahead.h"

/* A session's order. Its writes go to consensus as they arrive, and its reads wait behind them
 * here. Each read runs when the report of the write before it has moved the view, and before the
 * next report moves it further. */

enum {
    DESK_MOST_SUBMITTED_BYTES = 64 << 20,
    USUAL_BODY_BYTES = 256
};

void identity_set_release(struct identity_set *set)
{
    if (--set->references > 0)
        return;
    buffer_free(&set->bytes);
    free(set);
}

struct request *request_enqueue(struct caller *caller, int32_t xid, int32_t opcode,
                                struct slice body, size_t reply_bytes)
{
    struct request *request = must_alloc(sizeof *request + body.size);
    *request = (struct request){.caller = caller,
                                .identities = caller->identities,
                                .generation = caller->generation,
                                .arrived_us = caller->desk->now_us,
                                .weight_bytes = body.size + reply_bytes,
                                .xid = xid,
                                .opcode = opcode,
                                .desk = caller->desk->index,
                                .body_bytes = body.size};
    slice_copy(request->body, body);
    request->submission.timeout_ms = caller->timeout_ms;
    request->submission.request = (struct write_request){.session = caller->session,
                                                         .cxid = xid,
                                                         .opcode = opcode,
                                                         .body = request_body(request),
                                                         .identities = caller_identities(caller)};
    caller->identities->references++;

    *(caller->first != NULL ? &caller->last->next : &caller->first) = request;
    caller->last = request;
    caller->queued++;
    caller->queued_bytes += request->weight_bytes;
    return request;
}

static void request_free(struct request *request)
{
    identity_set_release(request->identities);
    free(request);
}

static struct request *take_first(struct caller *caller)
{
    struct request *request = caller->first;
    caller->first = request->next;
    caller->queued--;
    caller->queued_bytes -= request->weight_bytes;
    return request;
}

static bool desk_has_room(const struct desk *desk)
{
    return desk->submitted < DESK_MOST_SUBMITTED &&
           desk->submitted_bytes < DESK_MOST_SUBMITTED_BYTES;
}

bool queue_may_submit(struct caller *caller)
{
    struct desk *desk = caller->desk;
    /* Past the fair share each caller gets one at a time, so a flood starves nobody. */
    if (caller->submitted > 0)
        return desk->submitted < desk->fair_share && desk_has_room(desk) &&
               list_is_empty(&desk->starved);
    if (!desk_has_room(desk) && !list_is_linked(&caller->starved))
        list_append(&desk->starved, &caller->starved);
    return desk_has_room(desk);
}

void request_submit(struct request *request, enum submission_kind kind)
{
    struct caller *caller = request->caller;
    request->submission.kind = kind;
    request->submitted = true;
    caller->submitted++;
    caller->desk->submitted++;
    caller->desk->submitted_bytes += request->body_bytes;
    list_remove(&caller->starved);
    caller->desk->host->submit(caller, request);
}

static void look_ahead(const struct tree *tree, const struct request *request)
{
    struct lookahead group;
    group.count = 0;
    for (int i = 0; i < LOOKAHEAD_REQUESTS && request != NULL && !request->submitted;
         i++, request = request->next)
        lookahead_add_read(&group, tree, request->opcode, request_body(request));
    lookahead_fetch(&group, tree);
}

void queue_serve_ready(struct caller *caller)
{
    struct desk *desk = caller->desk;
    for (size_t count = 0;
         caller->first != NULL && !caller->first->submitted && reply_has_room(caller); count++) {
        if (count % LOOKAHEAD_REQUESTS == 0)
            look_ahead(desk->tree, caller->first);
        struct request *request = take_first(caller);
        if (request->refusal != ZK_OK)
            reply_bare(caller, request->xid, desk->zxid, request->refusal);
        else
            serve_read(caller, request->xid, request->opcode, request_body(request),
                       buffer_slice(&request->identities->bytes));
        count_latency(caller, false, desk->now_us, request->arrived_us, 1);
        request_free(request);
    }
}

static void answer(struct request *own, const struct report *report)
{
    struct caller *caller = own->caller;
    /* Whether such a write happened is unknown, or no longer this connection's business. */
    if (own != caller->first || report->error == ZK_CONNECTION_LOSS ||
        report->error == ZK_SESSION_MOVED) {
        caller_close(caller, CALLER_CLOSING);
        return;
    }
    take_first(caller);
    if (caller->stage == CALLER_GREETING)
        handshake_complete(own, report->error);
    else
        write_reply(own, report);
    count_reply(caller, own->opcode, own->xid);
    count_latency(caller, true, caller->desk->now_us, own->arrived_us, 1);
    queue_serve_ready(caller);
}

void queue_complete(struct request *own, const struct report *report)
{
    struct caller *caller = own->caller;
    struct desk *desk = caller->desk;
    /* The next request is likely to get this memory, which the consensus thread's core has read. */
    prefetch_to_write(own->body, LESSER(own->body_bytes, USUAL_BODY_BYTES) + CACHE_LINE_BYTES - 1);
    if (reply_has_room(caller))
        answer(own, report);
    if (caller_is_closing(caller))
        queue_abandon(caller);

    caller->submitted--;
    desk->submitted--;
    desk->submitted_bytes -= own->body_bytes;
    request_free(own);
    caller_attend(caller);
    if (!desk_has_room(desk))
        return;
    for (struct list *link; (link = list_take_first(&desk->starved)) != NULL;)
        caller_attend(CONTAINER_OF(link, struct caller, starved));
}

void queue_abandon(struct caller *caller)
{
    while (caller->first != NULL) {
        struct request *request = take_first(caller);
        if (!request->submitted)
            request_free(request);
    }
}
