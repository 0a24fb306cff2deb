#include "core/serve/internal.h"

#include "core/txn/lookahead.h"

/* A session's order. Its writes go to consensus as they arrive, and its reads wait behind them
 * here. Each read runs when the entry of the write before it has moved the view, and before the
 * next entry moves it further. */

enum {
    SHARD_MOST_SUBMITTED_BYTES = 64 << 20,
    USUAL_BODY_BYTES = 256
};

void identity_set_release(struct identity_set *set)
{
    if (--set->references > 0)
        return;
    buffer_free(&set->bytes);
    free(set);
}

struct request *request_enqueue(struct client_conn *client, int32_t xid, int32_t opcode,
                                struct slice body, size_t reply_bytes)
{
    struct request *request =
        prefetched_alloc(&client->shard->request_memory, sizeof *request + body.size);
    *request = (struct request){.client = client,
                                .identities = client->identities,
                                .generation = client->generation,
                                .arrived_us = client->shard->now_us,
                                .weight_bytes = body.size + reply_bytes,
                                .xid = xid,
                                .opcode = opcode,
                                .shard = client->shard->index,
                                .body_bytes = body.size};
    slice_copy(request->body, body);
    request->submission.timeout_ms = client->timeout_ms;
    request->submission.request =
        (struct write_request){.session = client->session,
                               .cxid = xid,
                               .opcode = opcode,
                               .body = request_body(request),
                               .identities = client_conn_identities(client)};
    client->identities->references++;
    budget_charge(&client->shard->request_account, request_memory_bytes(request));

    *(client->first != NULL ? &client->last->next : &client->first) = request;
    client->last = request;
    client->queued++;
    client->queued_bytes += request->weight_bytes;
    return request;
}

static void request_free(struct request *request)
{
    budget_refund(&request->client->shard->request_account, request_memory_bytes(request));
    identity_set_release(request->identities);
    free(request);
}

static struct request *take_first(struct client_conn *client)
{
    struct request *request = client->first;
    client->first = request->next;
    client->queued--;
    client->queued_bytes -= request->weight_bytes;
    return request;
}

static bool shard_has_room(const struct shard *shard)
{
    return shard->submitted < SHARD_MOST_SUBMITTED &&
           shard->submitted_bytes < SHARD_MOST_SUBMITTED_BYTES;
}

bool queue_may_submit(struct client_conn *client)
{
    struct shard *shard = client->shard;
    if (!share_admits(client))
        return false;
    /* Past the fair share each connection gets one at a time, so a flood starves nobody. */
    if (client->submitted > 0)
        return (shard->submitted < shard->fair_share || share_is_below_equal_part(client)) &&
               shard_has_room(shard) && list_is_empty(&shard->starved);
    if (!shard_has_room(shard) && !list_is_linked(&client->starved))
        list_append(&shard->starved, &client->starved);
    return shard_has_room(shard);
}

void request_submit(struct request *request, enum submission_kind kind)
{
    struct client_conn *client = request->client;
    request->submission.kind = kind;
    request->submitted = true;
    client->submitted++;
    client->shard->submitted++;
    share_count_submitted(client);
    client->shard->submitted_bytes += request->body_bytes;
    list_remove(&client->starved);
    client->shard->host->submit(client, request);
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

static void time_request(const struct request *request, bool is_write)
{
    struct shard *shard = request->client->shard;
    count_latency(request->client, is_write, shard->now_us, request->arrived_us, 1);
    if (UNLIKELY(shard->now_us - request->arrived_us >= SLOW_REQUEST_US))
        slow_requests_add(&shard->slow_requests, request, shard->now_us);
}

void queue_serve_ready(struct client_conn *client)
{
    struct shard *shard = client->shard;
    for (size_t count = 0;
         client->first != NULL && !client->first->submitted && reply_has_room(client); count++) {
        if (count % LOOKAHEAD_REQUESTS == 0)
            look_ahead(shard->tree, client->first);
        struct request *request = take_first(client);
        if (request->refusal != ZK_OK)
            reply_bare(client, request->xid, shard->zxid, request->refusal);
        else
            serve_read(client, request->xid, request->opcode, request_body(request),
                       buffer_slice(&request->identities->bytes));
        time_request(request, false);
        request_free(request);
        shard->work++;
        client_conn_charge_output(client);
    }
}

static void answer(struct request *own, const struct stream_entry *entry)
{
    struct client_conn *client = own->client;
    /* Whether such a write happened is unknown, or no longer this connection's business. */
    if (own != client->first || entry->error == ZK_CONNECTION_LOSS ||
        entry->error == ZK_SESSION_MOVED) {
        client_conn_close(client, CONN_CLOSING);
        return;
    }
    take_first(client);
    if (client->stage == CONN_HANDSHAKING)
        handshake_complete(own, entry->error);
    else
        write_reply(own, entry);
    count_reply(client, own->opcode, own->xid);
    time_request(own, true);
    queue_serve_ready(client);
}

void queue_complete(struct request *own, const struct stream_entry *entry)
{
    struct client_conn *client = own->client;
    struct shard *shard = client->shard;
    /* The next request is likely to get this memory, which the consensus thread's core has read. */
    prefetch_to_write(own->body, LESSER(own->body_bytes, USUAL_BODY_BYTES) + CACHE_LINE_BYTES - 1);
    if (reply_has_room(client))
        answer(own, entry);
    if (client_conn_is_closing(client))
        queue_abandon(client);

    client->submitted--;
    share_count_completed(client);
    shard->submitted--;
    shard->submitted_bytes -= own->body_bytes;
    request_free(own);
    client_conn_set_ready(client);
    if (!shard_has_room(shard))
        return;
    for (struct list *link; (link = list_take_first(&shard->starved)) != NULL;)
        client_conn_set_ready(CONTAINER_OF(link, struct client_conn, starved));
}

void queue_abandon(struct client_conn *client)
{
    while (client->first != NULL) {
        struct request *request = take_first(client);
        if (!request->submitted)
            request_free(request);
    }
}
