/* command_lists.c: the commands that list connections, sessions, watches and digests. */
#include "io/operate/admin/commands.h"

#include "io/operate/status/listings.h"

#include <inttypes.h>
#include <stdio.h>

static void put_session_details(json_t *entry, const struct connection_figures *c)
{
    const struct client_conn_statistics *s = &c->statistics;
    json_put_number(entry, "session_id", c->session);
    json_put_text(entry, "last_operation", last_operation_name(c));
    json_put_number(entry, "established", c->established_wall_ms);
    json_put_number(entry, "session_timeout", c->timeout_ms);
    json_put_number(entry, "last_cxid", s->last_xid);
    json_put_number(entry, "last_zxid", s->last_zxid);
    json_put_number(entry, "last_response_time", s->last_reply_us / 1000);
    json_put_number(entry, "last_latency", s->last_latency_us / 1000);
    json_put_number(entry, "min_latency", s->latency_us.least / 1000);
    json_put_number(entry, "avg_latency", (int64_t)mean_ms(&s->latency_us));
    json_put_number(entry, "max_latency", s->latency_us.most / 1000);
}

void command_put_connections(struct command_call *call, bool brief)
{
    json_t *plain = json_put(call->answer, "connections", json_array());
    json_t *secure = json_put(call->answer, "secure_connections", json_array());
    if (!call->viewer->is_operator) {
        command_note_left_out(call);
        return;
    }
    size_t count = 0;
    struct connection_figures *list = list_connections(call->server, &count);
    for (size_t i = 0; i < count; i++) {
        const struct connection_figures *c = &list[i];
        json_t *entry = json_add_object(c->secure ? secure : plain);
        json_put_text(entry, "remote_socket_address", address_text(&c->peer).text);
        json_put_number(entry, "interest_ops", c->reading);
        json_put_number(entry, "outstanding_requests", (int64_t)c->queued);
        json_put_number(entry, "packets_received", c->statistics.packets_received);
        json_put_number(entry, "packets_sent", c->statistics.packets_sent);
        if (!brief)
            put_session_details(entry, c);
    }
    free(list);
}

void command_connections(struct command_call *call)
{
    command_put_connections(call, false);
}

static json_t *add_numbered_group(json_t *groups, int64_t number)
{
    char key[24];
    (void)snprintf(key, sizeof key, "%" PRId64, number);
    return json_put(groups, key, json_array());
}

/* Frees the list. */
static json_t *groups_of(struct command_call *call, struct path_list list, enum path_order order)
{
    if (viewer_filter_paths(call->viewer, call->server, &list))
        command_note_left_out(call);
    json_t *groups = json_object(), *group = NULL;
    for (size_t i = 0; i < list.count; i++) {
        const struct session_path *item = &list.items[i];
        if (path_list_starts_group(&list, i, order)) {
            group = order == BY_SESSION ? add_numbered_group(groups, item->session)
                                        : json_put_at(groups, item->path, json_array());
        }
        json_array_append_new(group, order == BY_SESSION ? json_text(item->path)
                                                         : json_integer(item->session));
    }
    path_list_free(&list);
    return groups;
}

void command_dump(struct command_call *call)
{
    json_t *sets = json_put(call->answer, "expiry_time_to_session_ids", json_object());
    json_t *set = NULL;
    size_t count = 0;
    struct session_entry *list = NULL;
    if (call->viewer->is_operator)
        list = list_expiries(call->server, &count);
    else
        command_note_left_out(call);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || list[i].expires_ms != list[i - 1].expires_ms)
            set = add_numbered_group(sets, list[i].expires_ms);
        json_array_append_new(set, json_integer(list[i].id));
    }
    free(list);
    /* The owner of an ephemeral node is in its Stat, so whoever may read it may know that. */
    json_put(call->answer, "session_id_to_ephemeral_paths",
             groups_of(call, list_ephemerals(call->server), BY_SESSION));
}

void command_hash(struct command_call *call)
{
    json_t *digests = json_put(call->answer, "digests", json_array());
    size_t count = 0;
    struct digest_mark *list = list_digests(call->server, &count);
    for (size_t i = 0; i < count; i++) {
        json_t *entry = json_add_object(digests);
        json_put_number(entry, "zxid", list[i].zxid);
        json_put_number(entry, "digest", (int64_t)list[i].digest);
    }
    free(list);
}

void command_watch_summary(struct command_call *call)
{
    struct watch_summary summary = summarize_watches(call->server);
    json_put_number(call->answer, "num_connections", (int64_t)summary.sessions);
    json_put_number(call->answer, "num_paths", (int64_t)summary.paths);
    json_put_number(call->answer, "num_total_watches", (int64_t)summary.watches);
}

/* No client can learn who watches a node. */
static json_t *watch_groups(struct command_call *call, enum path_order order)
{
    struct path_list list = list_watches(call->server, WATCH_DATA_TABLE, order);
    if (!call->viewer->is_operator && list.count > 0) {
        path_list_hide_sessions(&list, order);
        command_note_left_out(call);
    }
    return groups_of(call, list, order);
}

void command_watches(struct command_call *call)
{
    json_put(call->answer, "session_id_to_watched_paths", watch_groups(call, BY_SESSION));
}

void command_watches_by_path(struct command_call *call)
{
    json_put(call->answer, "path_to_session_ids", watch_groups(call, BY_PATH));
}
