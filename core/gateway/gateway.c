#include "core/gateway/internal.h"
#include "core/txn/lookahead.h"

enum {
    REQUEST_SLOTS = 32768,
    TOUCH_SLOTS = 4,
    /* A reactor's requests stay together, so that their answers wake it once and others not at all.
     */
    REQUESTS_PER_VISIT = 256,
    /* Large ones are slow to check and to log, and the other reactors wait meanwhile. */
    BYTES_PER_VISIT = 512 << 10,
    PREFETCHED_BYTES = 5 * CACHE_LINE_BYTES,
    /* Past this no more writes are admitted, until the slowest reactor has caught up. */
    MOST_STREAM_BYTES = 64 << 20,
    /* A reactor with nothing to send is left asleep until it holds back this much garbage. */
    MOST_UNSEEN_ENTRIES = 2048,
    /* With many reactors it is more, so that waking them all stays a small part of the work. */
    UNSEEN_ENTRIES_PER_REACTOR = 256,
    LAG_CHECK_MS = 10,
};
_Static_assert((int)SHARD_MOST_SUBMITTED < REQUEST_SLOTS, "a shard's submissions must fit");

struct gateway *gateway_create(const struct settings *settings, const struct gateway_host *host,
                               unsigned queue_pair_count)
{
    struct gateway *gateway = must_zalloc_aligned(sizeof *gateway);
    gateway->settings = settings;
    gateway->host = *host;
    gateway->queue_pair_count = queue_pair_count;
    gateway->visited_queue_pair = queue_pair_count - 1;
    gateway->queue_pairs = must_zalloc_aligned(queue_pair_count * sizeof *gateway->queue_pairs);
    gateway->lag_check_ms = gateway->lease_ms = gateway->next_lease_ms = INT64_MAX;
    gateway->budgets = budgets_of(settings->client.output_budget_bytes,
                                  settings->client.request_budget_bytes, UINT64_MAX);
    stream_init(&gateway->stream);
    for (struct queue_pair *queue_pair = gateway->queue_pairs;
         queue_pair < gateway->queue_pairs + queue_pair_count; queue_pair++) {
        queue_pair->gateway = gateway;
        queue_pair->requests = spsc_ring_create(REQUEST_SLOTS);
        queue_pair->touches = spsc_ring_create(TOUCH_SLOTS);
        queue_pair->cursor = stream_start(&gateway->stream);
    }
    return gateway;
}

struct queue_pair *gateway_open_queue_pair(struct gateway *gateway, unsigned index,
                                           void *reactor_thread)
{
    gateway->queue_pairs[index].reactor_thread = reactor_thread;
    return &gateway->queue_pairs[index];
}

struct budgets *gateway_budgets(struct gateway *gateway)
{
    return &gateway->budgets;
}

void gateway_destroy(struct gateway *gateway)
{
    ASSERT(gateway->mode == SERVING_NOTHING);
    const struct session_touch *touches;
    gateway_take_touches(gateway, &touches);
    for (unsigned i = 0; i < gateway->queue_pair_count; i++) {
        spsc_ring_destroy(gateway->queue_pairs[i].requests);
        spsc_ring_destroy(gateway->queue_pairs[i].touches);
    }
    stream_free(&gateway->stream);
    buffer_free(&gateway->touches);
    buffer_free(&gateway->switched);
    password_policy_free(&gateway->passwords);
    free(gateway->queue_pairs);
    free(gateway);
}

static void wake_those_behind(struct gateway *gateway, uint64_t entries)
{
    for (unsigned i = 0; i < gateway->queue_pair_count; i++) {
        if (LOAD_ACQUIRE(gateway->queue_pairs[i].seen) < entries)
            gateway->host.wake(gateway->queue_pairs[i].reactor_thread);
    }
}

void gateway_begin_turn(struct gateway *gateway, int64_t now_ms)
{
    gateway->now_ms = now_ms;
    sessions_expire_local(gateway);
    uint64_t seen = gateway_entries_seen(gateway);
    stream_release(&gateway->stream, seen);
    if (now_ms < gateway->lag_check_ms)
        return;
    wake_those_behind(gateway, gateway->stream.published);
    gateway->lag_check_ms = seen < gateway->stream.published ? now_ms + LAG_CHECK_MS : INT64_MAX;
}

int64_t gateway_next_deadline_ms(const struct gateway *gateway)
{
    if (gateway->local_sessions == NULL)
        return gateway->lag_check_ms;
    return LESSER(gateway->lag_check_ms, session_tracker_next_deadline_ms(gateway->local_sessions));
}

_Static_assert((int)REQUESTS_PER_GROUP <= LOOKAHEAD_REQUESTS, "a group must fit a lookahead");

static void look_ahead(const struct gateway *gateway)
{
    struct lookahead group = {.count = 0};
    for (size_t i = 0; i < gateway->batch_count; i++)
        lookahead_add_write(&group, gateway->tree, &gateway->batch[i]->submission.request);
    lookahead_fetch(&group, gateway->tree);
}

static void prefetch_request(const struct request *request)
{
    prefetch_to_write(request, sizeof(struct submission));
    prefetch_to_read(&request->client, PREFETCHED_BYTES);
}

static void take_group(struct gateway *gateway)
{
    if (gateway->batch_count < REQUESTS_PER_GROUP ||
        gateway->taken_in_visit >= REQUESTS_PER_VISIT ||
        gateway->bytes_in_visit >= BYTES_PER_VISIT) {
        gateway->visited_queue_pair = (gateway->visited_queue_pair + 1) % gateway->queue_pair_count;
        gateway->bytes_in_visit = gateway->taken_in_visit = 0;
    }
    struct spsc_ring *requests = gateway->queue_pairs[gateway->visited_queue_pair].requests;
    gateway->batch_count = gateway->batch_taken = 0;
    for (struct request *request; gateway->batch_count < REQUESTS_PER_GROUP &&
                                  (request = spsc_ring_take(requests)) != NULL;) {
        prefetch_request(request);
        gateway->batch[gateway->batch_count++] = request;
    }
    gateway->taken_in_visit += gateway->batch_count;
    if (gateway->batch_count > 1 && mode_leads(gateway->mode))
        look_ahead(gateway);
}

static struct request *take_request(struct gateway *gateway)
{
    for (unsigned visits = 0; gateway->batch_taken == gateway->batch_count; visits++) {
        if (visits == gateway->queue_pair_count)
            return NULL;
        take_group(gateway);
    }
    /* The next group crosses from the reactor's core while this one is worked on. */
    const struct request *coming = spsc_ring_peek(
        gateway->queue_pairs[gateway->visited_queue_pair].requests, gateway->batch_taken);
    if (coming != NULL)
        prefetch_request(coming);
    struct request *request = gateway->batch[gateway->batch_taken++];
    gateway->bytes_in_visit += request->body_bytes + request->submission.request.identities.size;
    return request;
}

static bool stream_is_full(const struct gateway *gateway)
{
    /* One entry may be larger than the limit, and its chunk stays until another follows. */
    const struct stream *stream = &gateway->stream;
    return gateway->mode != SERVING_NOTHING && stream->held_bytes > MOST_STREAM_BYTES &&
           gateway->lag_check_ms != INT64_MAX;
}

struct submission *gateway_next(struct gateway *gateway)
{
    for (;;) {
        struct request *request = gateway->after_upgrade;
        gateway->after_upgrade = NULL;
        if (request == NULL &&
            (stream_is_full(gateway) || (request = take_request(gateway)) == NULL))
            return NULL;
        struct submission *submission = sessions_screen(gateway, request);
        if (submission != NULL)
            return submission;
    }
}

size_t gateway_take_touches(struct gateway *gateway, const struct session_touch **touches)
{
    gateway->touches.size = 0;
    for (unsigned i = 0; i < gateway->queue_pair_count; i++) {
        struct buffer *batch = spsc_ring_take(gateway->queue_pairs[i].touches);
        if (batch == NULL)
            continue;
        const struct session_touch *touch = (const struct session_touch *)batch->data;
        for (size_t left = batch->size / sizeof *touch; left > 0; left--, touch++) {
            if (gateway->switching_count > 0)
                sessions_heard_from(gateway, *touch);
            if (gateway->local_sessions == NULL ||
                !session_tracker_touch(gateway->local_sessions, touch->session, touch->timeout_ms,
                                       gateway->now_ms))
                buffer_append(&gateway->touches, slice_of(touch, sizeof *touch));
        }
        buffer_free(batch);
        free(batch);
    }
    *touches = (const struct session_touch *)gateway->touches.data;
    return gateway->touches.size / sizeof **touches;
}

size_t gateway_take_switched(struct gateway *gateway, const int64_t **sessions)
{
    size_t count = gateway->switched.size / sizeof **sessions;
    *sessions = (const int64_t *)gateway->switched.data;
    gateway->switched.size = 0;
    return count;
}

bool gateway_has_work(struct gateway *gateway, bool admitting)
{
    if (gateway->switched.size > 0 || (admitting && gateway->after_upgrade != NULL))
        return true;
    admitting = admitting && !stream_is_full(gateway);
    if (admitting && gateway->batch_taken < gateway->batch_count)
        return true;
    for (unsigned i = 0; i < gateway->queue_pair_count; i++) {
        struct queue_pair *queue_pair = &gateway->queue_pairs[i];
        if (!spsc_ring_is_empty(queue_pair->touches) ||
            (admitting && !spsc_ring_is_empty(queue_pair->requests)))
            return true;
    }
    return false;
}

void gateway_append_entry(struct gateway *gateway, const struct stream_entry *entry)
{
    stream_append(&gateway->stream, entry);
    if (entry->own != NULL)
        gateway->queue_pairs[entry->shard].needs_waking = true;
    if (entry->kind == ENTRY_APPLIED)
        gateway->changed_nodes |= entry->applied.op_count > 0;
    /* A client that closes its own session is on the reactor that is woken anyway. */
    if (entry->own == NULL &&
        (entry->kind != ENTRY_APPLIED || entry->applied.type == OP_CLOSE_SESSION))
        gateway->concerns_everyone = true;
}

void gateway_set_passwords(struct gateway *gateway, const struct passwords_in_force *passwords)
{
    if (!passwords->policy->secret_form || passwords->policy->tag != gateway->passwords.tag)
        gateway->switched.size = 0;
    password_policy_copy(&gateway->passwords, passwords->policy);
    gateway->sync_updates_passwords = passwords->sync_updates;
    if (passwords->may_have_zookeeper == gateway->may_have_zookeeper)
        return;
    gateway->may_have_zookeeper = passwords->may_have_zookeeper;
    gateway_append_entry(
        gateway,
        &(struct stream_entry){.kind = ENTRY_LIMITS, .limits = {passwords->may_have_zookeeper}});
}

void gateway_serve(struct gateway *gateway, enum serving_mode mode, struct tree *tree)
{
    ASSERT((mode == SERVING_NOTHING) == (tree == NULL));
    struct stream_entry entry = {.kind = ENTRY_SERVE, .serve = {.mode = mode, .tree = tree}};
    if (tree != NULL) {
        tree_share(tree);
        entry.serve.position = (struct tree_position){.view = tree_view(tree),
                                                      .zxid = tree_zxid(tree),
                                                      .node_count = tree_totals(tree).nodes};
    }
    gateway_append_entry(gateway, &entry);
    STORE_RELEASE(gateway->entries_at_last_serve, gateway->stream.appended);
    bool keeps_connections = modes_share_connections(mode, gateway->mode) && tree == gateway->tree;
    gateway->mode = mode;
    if (keeps_connections)
        return;
    gateway->tree = tree;
    gateway->last_service_entry = gateway->stream.appended;
    sessions_reset(gateway);
}

/* Fills in whose answer the entry is. A request of the server's own is no shard's. */
static void address(struct gateway *gateway, struct stream_entry *entry, struct submission *own)
{
    struct request *request = CONTAINER_OF(own, struct request, submission);
    if (request->client == NULL) {
        own_request_finish(request, entry->error);
        return;
    }
    entry->own = request;
    entry->shard = request->shard;
    entry->error = sessions_answered(gateway, request, entry->error);
}

static void log_session_end(struct gateway *gateway, const struct txn_header *header,
                            const struct submission *own)
{
    if (own == NULL)
        sessions_log_end(gateway, header->session,
                         header->cxid == 0 ? "has expired"
                                           : "was evicted or closed through another member");
    else if (CONTAINER_OF(own, struct request, submission)->client == NULL)
        sessions_log_end(gateway, header->session, "was evicted");
}

void gateway_applied(struct gateway *gateway, const struct txn_outcome *outcome,
                     struct submission *own)
{
    struct stream_entry entry = {
        .kind = ENTRY_APPLIED,
        .error = outcome->error,
        .applied = {.position = {.view = outcome->view, .zxid = outcome->header.zxid},
                    .session = outcome->header.session,
                    .ops = outcome->ops,
                    .op_count = (uint32_t)outcome->op_count,
                    .type = outcome->header.type},
    };
    if (entry.applied.type == OP_CLOSE_SESSION)
        log_session_end(gateway, &outcome->header, own);
    if (own != NULL) {
        if (gateway->host.audit != NULL)
            gateway->host.audit_write(gateway->host.audit, &own->request, outcome);
        address(gateway, &entry, own);
    }
    if (entry.applied.type == OP_CLOSE_SESSION) {
        if (gateway->host.audit != NULL)
            gateway->host.audit_session_end(gateway->host.audit, outcome);
        sessions_forget(gateway, entry.applied.session);
    }
    if (gateway->mode == SERVING_NOTHING) {
        ASSERT(entry.own == NULL);
        return;
    }
    entry.applied.position.node_count = tree_totals(gateway->tree).nodes;
    gateway_append_entry(gateway, &entry);
}

void gateway_answer(struct gateway *gateway, struct submission *own, int32_t error)
{
    struct stream_entry entry = {.kind = ENTRY_ANSWER, .error = error};
    address(gateway, &entry, own);
    if (entry.own != NULL)
        gateway_append_entry(gateway, &entry);
}

bool gateway_is_superseded(const struct gateway *gateway, const struct submission *own)
{
    return sessions_superseded(gateway, CONTAINER_OF(own, struct request, submission));
}

static void wake_all(struct gateway *gateway)
{
    wake_those_behind(gateway, UINT64_MAX);
}

void gateway_lease(struct gateway *gateway, int64_t until_ms)
{
    gateway->next_lease_ms = until_ms;
    if (until_ms >= gateway->lease_ms)
        return;
    STORE_RELEASE(gateway->lease_ms, until_ms);
    /* Their connections' time starts now, also on a reactor that has nothing to do. */
    if (until_ms <= gateway->now_ms)
        wake_all(gateway);
}

/* A reactor that saw a lapse which we did not will look again by itself. */
static void publish_lease(struct gateway *gateway)
{
    bool had_lapsed = gateway->lease_ms <= gateway->now_ms;
    STORE_RELEASE(gateway->lease_ms, gateway->next_lease_ms);
    if (had_lapsed)
        wake_all(gateway);
}

void gateway_session_moved(struct gateway *gateway, int64_t session)
{
    if (!sessions_lose(gateway, session))
        return;
    gateway_append_entry(
        gateway, &(struct stream_entry){.kind = ENTRY_SESSION_MOVED, .moved.session = session});
}

static void publish_entries(struct gateway *gateway)
{
    struct stream *stream = &gateway->stream;
    /* Sequentially consistent, like the reactor's store of has_watches before it looks for entries:
     * either it is woken here for its first watch, or it finds these entries itself. */
    stream_publish(stream);
    uint64_t most_unseen =
        GREATER(gateway->queue_pair_count * UNSEEN_ENTRIES_PER_REACTOR, MOST_UNSEEN_ENTRIES);
    for (struct queue_pair *queue_pair = gateway->queue_pairs;
         queue_pair < gateway->queue_pairs + gateway->queue_pair_count; queue_pair++) {
        if (queue_pair->needs_waking || gateway->concerns_everyone ||
            (gateway->changed_nodes &&
             __atomic_load_n(&queue_pair->has_watches, __ATOMIC_SEQ_CST)) ||
            stream->appended - LOAD_ACQUIRE(queue_pair->seen) > most_unseen)
            gateway->host.wake(queue_pair->reactor_thread);
        queue_pair->needs_waking = false;
    }
    gateway->changed_nodes = gateway->concerns_everyone = false;
    if (gateway->lag_check_ms == INT64_MAX)
        gateway->lag_check_ms = gateway->now_ms + LAG_CHECK_MS;
}

void gateway_publish(struct gateway *gateway)
{
    if (gateway->stream.published != gateway->stream.appended)
        publish_entries(gateway);
    if (gateway->lease_ms != gateway->next_lease_ms)
        publish_lease(gateway);
}

uint64_t gateway_oldest_view(struct gateway *gateway)
{
    uint64_t oldest = UINT64_MAX;
    for (unsigned i = 0; i < gateway->queue_pair_count; i++) {
        /* Until then its view may be of another tree, or of an earlier time in this one. */
        if (LOAD_ACQUIRE(gateway->queue_pairs[i].seen) < gateway->last_service_entry)
            return 0;
        uint64_t view = LOAD_ACQUIRE(gateway->queue_pairs[i].view);
        if (gateway->tree != NULL)
            oldest = LESSER(oldest, view);
    }
    return oldest;
}

uint64_t gateway_entries_made(const struct gateway *gateway)
{
    return gateway->stream.appended;
}

uint64_t gateway_entries_seen(struct gateway *gateway)
{
    uint64_t least = UINT64_MAX;
    for (unsigned i = 0; i < gateway->queue_pair_count; i++) {
        uint64_t seen = LOAD_ACQUIRE(gateway->queue_pairs[i].seen);
        least = LESSER(least, seen);
    }
    return least;
}
