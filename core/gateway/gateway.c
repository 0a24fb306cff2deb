#include "core/gateway/internal.h"
#include "core/txn/lookahead.h"

enum {
    REQUEST_SLOTS = 32768,
    TOUCH_SLOTS = 4,
    PREFETCHED_BYTES = 5 * CACHE_LINE_BYTES,
    /* Past this no more writes are admitted, until the slowest reactor has caught up. */
    MOST_STREAM_BYTES = 64 << 20,
    /* A reactor with nothing to send is left asleep until it holds back this much garbage. */
    MOST_UNSEEN_REPORTS = 2048,
    LAG_CHECK_MS = 10,
};
_Static_assert((int)DESK_MOST_SUBMITTED < REQUEST_SLOTS, "a desk's submissions must fit");

struct gateway *gateway_create(const struct settings *settings, const struct gateway_host *host,
                               unsigned lane_count)
{
    struct gateway *gateway = must_zalloc_aligned(sizeof *gateway);
    gateway->settings = settings;
    gateway->host = *host;
    gateway->lane_count = lane_count;
    gateway->lanes = must_zalloc_aligned(lane_count * sizeof *gateway->lanes);
    gateway->lag_check_ms = INT64_MAX;
    stream_init(&gateway->stream);
    for (struct lane *lane = gateway->lanes; lane < gateway->lanes + lane_count; lane++) {
        lane->gateway = gateway;
        lane->requests = channel_create(REQUEST_SLOTS);
        lane->touches = channel_create(TOUCH_SLOTS);
        lane->cursor = stream_start(&gateway->stream);
    }
    return gateway;
}

struct lane *gateway_open_lane(struct gateway *gateway, unsigned index, void *reactor_thread)
{
    gateway->lanes[index].reactor_thread = reactor_thread;
    return &gateway->lanes[index];
}

void gateway_destroy(struct gateway *gateway)
{
    ASSERT(gateway->mode == SERVING_NOTHING);
    const struct session_touch *touches;
    gateway_take_touches(gateway, &touches);
    for (unsigned i = 0; i < gateway->lane_count; i++) {
        channel_destroy(gateway->lanes[i].requests);
        channel_destroy(gateway->lanes[i].touches);
    }
    stream_free(&gateway->stream);
    buffer_free(&gateway->touches);
    buffer_free(&gateway->switched);
    password_policy_free(&gateway->passwords);
    free(gateway->lanes);
    free(gateway);
}

static void wake_those_behind(struct gateway *gateway, uint64_t reports)
{
    for (unsigned i = 0; i < gateway->lane_count; i++) {
        if (LOAD_ACQUIRE(gateway->lanes[i].seen) < reports)
            gateway->host.wake(gateway->lanes[i].reactor_thread);
    }
}

void gateway_begin_turn(struct gateway *gateway, int64_t now_ms)
{
    gateway->now_ms = now_ms;
    sessions_expire_local(gateway);
    uint64_t seen = gateway_reports_seen(gateway);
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

_Static_assert((int)REQUESTS_PER_VISIT <= LOOKAHEAD_REQUESTS, "a visit must fit a lookahead");

static void look_ahead(const struct gateway *gateway)
{
    struct lookahead group = {.count = 0};
    for (size_t i = 0; i < gateway->batch_count; i++)
        lookahead_add_write(&group, gateway->tree, &gateway->batch[i]->submission.request);
    lookahead_fetch(&group, gateway->tree);
}

static void visit_next_lane(struct gateway *gateway)
{
    struct channel *requests = gateway->lanes[gateway->next_lane].requests;
    gateway->next_lane = (gateway->next_lane + 1) % gateway->lane_count;
    gateway->batch_count = gateway->batch_taken = 0;
    for (struct request *request;
         gateway->batch_count < REQUESTS_PER_VISIT && (request = channel_take(requests)) != NULL;) {
        prefetch_to_write(request, sizeof(struct submission));
        prefetch_to_read(&request->caller, PREFETCHED_BYTES);
        gateway->batch[gateway->batch_count++] = request;
    }
    if (gateway->batch_count > 1 && mode_leads(gateway->mode))
        look_ahead(gateway);
}

static struct request *take_request(struct gateway *gateway)
{
    for (unsigned visits = 0; gateway->batch_taken == gateway->batch_count; visits++) {
        if (visits == gateway->lane_count)
            return NULL;
        visit_next_lane(gateway);
    }
    return gateway->batch[gateway->batch_taken++];
}

static bool stream_is_full(const struct gateway *gateway)
{
    /* One report may be larger than the limit, and its chunk stays until another follows. */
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
    for (unsigned i = 0; i < gateway->lane_count; i++) {
        struct buffer *batch = channel_take(gateway->lanes[i].touches);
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
    for (unsigned i = 0; i < gateway->lane_count; i++) {
        struct lane *lane = &gateway->lanes[i];
        if (!channel_is_empty(lane->touches) || (admitting && !channel_is_empty(lane->requests)))
            return true;
    }
    return false;
}

void gateway_report(struct gateway *gateway, const struct report *report)
{
    stream_append(&gateway->stream, report);
    if (report->own != NULL)
        gateway->lanes[report->desk].needs_waking = true;
    if (report->kind == REPORT_APPLIED)
        gateway->changed_nodes |= report->applied.op_count > 0;
    /* A client that closes its own session is on the reactor that is woken anyway. */
    if (report->own == NULL &&
        (report->kind != REPORT_APPLIED || report->applied.type == OP_CLOSE_SESSION))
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
    gateway_report(gateway, &(struct report){.kind = REPORT_LIMITS,
                                             .limits = {passwords->may_have_zookeeper}});
}

void gateway_serve(struct gateway *gateway, enum serving_mode mode, struct tree *tree)
{
    ASSERT((mode == SERVING_NOTHING) == (tree == NULL));
    struct report report = {.kind = REPORT_SERVE, .serve = {.mode = mode, .tree = tree}};
    if (tree != NULL) {
        tree_share(tree);
        report.serve.position = (struct tree_position){.view = tree_view(tree),
                                                       .zxid = tree_zxid(tree),
                                                       .node_count = tree_totals(tree).nodes};
    }
    gateway_report(gateway, &report);
    if (mode == gateway->mode && tree == gateway->tree)
        return;
    gateway->mode = mode;
    gateway->tree = tree;
    gateway->last_service_report = gateway->stream.appended;
    sessions_reset(gateway);
}

/* Fills in whose answer the report is. The upgrade of a local session is nobody's. */
static void address(struct gateway *gateway, struct report *report, struct submission *own)
{
    struct request *request = CONTAINER_OF(own, struct request, submission);
    if (request->caller == NULL) {
        free(request);
        return;
    }
    report->own = request;
    report->desk = request->desk;
    report->error = sessions_answered(gateway, request, report->error);
}

void gateway_applied(struct gateway *gateway, const struct txn_outcome *outcome,
                     struct submission *own)
{
    struct report report = {
        .kind = REPORT_APPLIED,
        .error = outcome->error,
        .applied = {.position = {.view = outcome->view, .zxid = outcome->header.zxid},
                    .session = outcome->header.session,
                    .ops = outcome->ops,
                    .op_count = (uint32_t)outcome->op_count,
                    .type = outcome->header.type},
    };
    if (own != NULL) {
        if (gateway->host.audit != NULL)
            gateway->host.audit_write(gateway->host.audit, &own->request, outcome);
        address(gateway, &report, own);
    }
    if (report.applied.type == OP_CLOSE_SESSION) {
        if (gateway->host.audit != NULL)
            gateway->host.audit_session_end(gateway->host.audit, outcome);
        sessions_forget(gateway, report.applied.session);
    }
    if (gateway->mode == SERVING_NOTHING) {
        ASSERT(report.own == NULL);
        return;
    }
    report.applied.position.node_count = tree_totals(gateway->tree).nodes;
    gateway_report(gateway, &report);
}

void gateway_answer(struct gateway *gateway, struct submission *own, int32_t error)
{
    struct report report = {.kind = REPORT_ANSWER, .error = error};
    address(gateway, &report, own);
    if (report.own != NULL)
        gateway_report(gateway, &report);
}

void gateway_session_moved(struct gateway *gateway, int64_t session)
{
    gateway_report(gateway,
                   &(struct report){.kind = REPORT_SESSION_MOVED, .moved.session = session});
}

void gateway_publish(struct gateway *gateway)
{
    struct stream *stream = &gateway->stream;
    if (stream->published == stream->appended)
        return;
    /* Sequentially consistent, like the reactor's store of has_watches before it looks for reports:
     * either it is woken here for its first watch, or it finds these reports itself. */
    stream_publish(stream);
    for (struct lane *lane = gateway->lanes; lane < gateway->lanes + gateway->lane_count; lane++) {
        if (lane->needs_waking || gateway->concerns_everyone ||
            (gateway->changed_nodes && __atomic_load_n(&lane->has_watches, __ATOMIC_SEQ_CST)) ||
            stream->appended - LOAD_ACQUIRE(lane->seen) > MOST_UNSEEN_REPORTS)
            gateway->host.wake(lane->reactor_thread);
        lane->needs_waking = false;
    }
    gateway->changed_nodes = gateway->concerns_everyone = false;
    if (gateway->lag_check_ms == INT64_MAX)
        gateway->lag_check_ms = gateway->now_ms + LAG_CHECK_MS;
}

uint64_t gateway_oldest_view(struct gateway *gateway)
{
    uint64_t oldest = UINT64_MAX;
    for (unsigned i = 0; i < gateway->lane_count; i++) {
        /* Until then its view may be of another tree, or of an earlier time in this one. */
        if (LOAD_ACQUIRE(gateway->lanes[i].seen) < gateway->last_service_report)
            return 0;
        uint64_t view = LOAD_ACQUIRE(gateway->lanes[i].view);
        if (gateway->tree != NULL)
            oldest = LESSER(oldest, view);
    }
    return oldest;
}

uint64_t gateway_reports_made(const struct gateway *gateway)
{
    return gateway->stream.appended;
}

uint64_t gateway_reports_seen(struct gateway *gateway)
{
    uint64_t least = UINT64_MAX;
    for (unsigned i = 0; i < gateway->lane_count; i++) {
        uint64_t seen = LOAD_ACQUIRE(gateway->lanes[i].seen);
        least = LESSER(least, seen);
    }
    return least;
}
