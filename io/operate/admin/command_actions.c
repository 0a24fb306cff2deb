/* command_actions.c: the commands with which an operator acts on a running member. */
#include "io/operate/admin/commands.h"

#include "core/settings/settings.h"
#include "io/operate/status/sessions.h"

#include <inttypes.h>

enum {
    /* The default pace of a drain, unless that would take longer than the next. */
    DRAIN_MS_PER_SESSION = 10,
    LONGEST_DEFAULT_DRAIN_MS = 60 * 1000,
    LONGEST_DRAIN_MS = 24 * 60 * 60 * 1000,
    NO_MEMBER = -1,
};

void command_evict(struct command_call *call)
{
    int64_t session = 0;
    if (!command_take_session(call, &session))
        return;
    if (session == 0) {
        command_fail(call, STATUS_BAD_REQUEST, "session is required");
        return;
    }
    int32_t result = replica_evict(call->server->replica, session);
    if (result == ZK_UNKNOWN_SESSION) {
        command_fail(call, STATUS_NOT_FOUND, NO_SUCH_SESSION_TEXT);
    } else if (result != ZK_OK) {
        command_fail(call, STATUS_UNAVAILABLE,
                     "it has no leader now; the session may or may not have ended");
    } else {
        log_info("an operator has evicted session 0x%" PRIx64, session);
        json_put(call->answer, "session", session_id_json(session));
    }
}

static int64_t best_successor(const struct server_stats *stats)
{
    const struct learner_status *best = NULL;
    for (size_t i = 0; i < stats->consensus.learner_count; i++) {
        const struct learner_status *each = &stats->learners[i].status;
        if (each->voter && each->synced && each->paddock &&
            (best == NULL || each->lag_txns < best->lag_txns))
            best = each;
    }
    return best != NULL ? best->id : NO_MEMBER;
}

/* A leader that cannot hand over is drained all the same, and its answer says so. */
static void hand_over(struct command_call *call, int64_t successor)
{
    if (successor == NO_MEMBER)
        successor = best_successor(call->stats);
    bool has_begun = successor != NO_MEMBER && successor != call->server->settings->my_id &&
                     replica_transfer_leader(call->server->replica, successor) == ZK_OK;
    json_put(call->answer, "successor", has_begun ? json_integer(successor) : json_null());
    json_put_flag(call->answer, "keeps_leading", !has_begun);
}

/* A caller that found this member by its address may say which one it means. */
static bool is_meant(struct command_call *call)
{
    int64_t my_id = call->server->settings->my_id, member = my_id;
    if (!command_take_number(call, "member", INT64_MAX, &member))
        return false;
    if (member != my_id)
        command_fail(call, STATUS_CONFLICT, "another member answers at this address");
    return member == my_id;
}

void command_drain(struct command_call *call)
{
    int64_t sessions = call->stats->clients.sessions, successor = NO_MEMBER;
    int64_t over_ms = LESSER(sessions * DRAIN_MS_PER_SESSION, LONGEST_DEFAULT_DRAIN_MS);
    if (!is_meant(call) || !command_take_number(call, "over_ms", LONGEST_DRAIN_MS, &over_ms) ||
        !command_take_number(call, "successor", INT64_MAX, &successor))
        return;
    if (call->server->settings->standalone || call->stats->consensus.membership->count < 2) {
        command_fail(call, STATUS_CONFLICT, "there is no other member for its clients to go to");
        return;
    }
    log_info("an operator has begun a drain: %" PRId64 " sessions are to move within %" PRId64
             " ms",
             sessions, over_ms);
    if (stats_is_leader(call->stats))
        hand_over(call, successor);
    reactor_group_drain(call->server->reactor_group, over_ms);
    json_put_number(call->answer, "sessions", sessions);
    json_put_number(call->answer, "over_ms", over_ms);
}

void command_cancel_drain(struct command_call *call)
{
    if (!is_meant(call))
        return;
    bool was_draining = reactor_group_is_draining(call->server->reactor_group);
    reactor_group_cancel_drain(call->server->reactor_group);
    if (was_draining)
        log_info("an operator has ended the drain: this member takes clients again");
    json_put_flag(call->answer, "was_draining", was_draining);
}

/* Also from a string of digits, as ZooKeeper takes it. Negative if it is no number. */
static double percentage_of(const json_t *value)
{
    const char *text = json_string_value(value);
    if (text != NULL && text[0] != 0 && text[strspn(text, "0123456789")] == 0)
        return strtod(text, NULL);
    return json_is_number(value) ? json_number_value(value) : -1;
}

void command_shed_connections(struct command_call *call)
{
    struct slice text = http_request_body(call->exchange);
    json_t *body = json_loadb((const char *)text.data, text.size, 0, NULL);
    const json_t *field = json_object_get(body, "percentage");
    double percentage = percentage_of(field);
    if (body == NULL && text.size > 0) {
        command_fail(call, STATUS_BAD_REQUEST, "Invalid JSON in the request body");
    } else if (field == NULL) {
        command_fail(call, STATUS_BAD_REQUEST, "Missing required field: percentage");
    } else if (percentage < 0 || percentage > 100) {
        command_fail(call, STATUS_BAD_REQUEST, "Percentage must be between 0 and 100");
    } else {
        int32_t percent = (int32_t)percentage;
        int64_t closed = reactor_group_shed(call->server->reactor_group, percent);
        log_info("an operator has shed %d%% of the connections: %" PRId64 " were closed", percent,
                 closed);
        json_put_number(call->answer, "connections_shed", closed);
        json_put_number(call->answer, "percentage_requested", percent);
    }
    json_decref(body);
}

void command_log_level(struct command_call *call)
{
    json_put_text(call->answer, "level", log_level_names[log_level_now()]);
}

void command_set_log_level(struct command_call *call)
{
    enum log_level level, before = log_level_now();
    if (!log_level_parse(http_parameter(call->exchange, "level") ?: "", &level)) {
        command_fail(call, STATUS_BAD_REQUEST, "level is one of debug, info, warn or error");
        return;
    }
    /* So that the log says why it has gone quiet, or loud. */
    log_write(GREATER(before, LOG_LEVEL_INFO), "an operator has set the log level to %s",
              log_level_names[level]);
    log_set_level(level);
    json_put_text(call->answer, "previous", log_level_names[before]);
    command_log_level(call);
}
