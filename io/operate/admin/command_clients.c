/* command_clients.c: the commands that show who the clients are. */
#include "io/operate/admin/commands.h"

#include "core/tree/path.h"
#include "io/operate/status/activity.h"
#include "io/operate/status/sessions.h"

enum {
    DEFAULT_TOP_ENTRIES = 10,
    MOST_TOP_ENTRIES = 1000,
};

/* Like command_take_number, these fail the call if they return false. */

static bool take_order(struct command_call *call, enum session_order *out)
{
    const char *name = http_parameter(call->exchange, "sort");
    if (name == NULL || session_order_parse(name, out))
        return true;
    command_fail(call, STATUS_BAD_REQUEST, "sort is one of " SESSION_ORDERS_TEXT);
    return false;
}

static bool take_owner(struct command_call *call, int64_t *out)
{
    const char *path = http_parameter(call->exchange, "owner");
    if (path == NULL)
        return true;
    struct reading at;
    if (!reading_begin(&at, call->server)) {
        command_fail(call, STATUS_UNAVAILABLE, NOT_SERVING_TEXT);
        return false;
    }
    const struct node *node =
        path_is_valid(slice_text(path)) ? view_find(at.tree, at.view, slice_text(path)) : NULL;
    *out = node != NULL ? view_stat(node, view_version(node, at.view)).ephemeral_owner : 0;
    reading_end(&at);
    if (*out == 0)
        command_fail(call, STATUS_NOT_FOUND, node == NULL ? NO_SUCH_NODE_TEXT : NOT_EPHEMERAL_TEXT);
    return *out != 0;
}

static int append_text(const char *text, size_t size, void *body)
{
    buffer_append(body, slice_of(text, size));
    return 0;
}

/* A row at a time, since the whole list as Jansson's values would be many times its size. */
static void put_listing(struct command_call *call, const struct session_list *list)
{
    struct buffer *body = &call->exchange->body;
    call->exchange->content_type = "application/json";
    buffer_printf(
        body, "{\"command\":\"sessions\",\"error\":null,\"total\":%zu,\"member\":", list->total);
    json_t *member = member_id_json(call->server);
    json_dump_callback(member, append_text, body, JSON_ENCODE_ANY);
    json_decref(member);
    buffer_printf(body, ",\"sessions\":[");
    for (size_t i = 0; i < list->count; i++) {
        json_t *row = session_json(call->server, list->rows[i]);
        buffer_printf(body, "%s\n", i > 0 ? "," : "");
        json_dump_callback(row, append_text, body, JSON_COMPACT | JSON_REAL_PRECISION(15));
        json_decref(row);
    }
    buffer_printf(body, "]}\n");
    json_decref(call->answer);
    call->answer = NULL;
}

void command_sessions(struct command_call *call)
{
    const char *all = http_parameter(call->exchange, "all");
    struct session_query query = {.with_others = all != NULL && strcmp(all, "true") == 0,
                                  .address = http_parameter(call->exchange, "address"),
                                  .identity = http_parameter(call->exchange, "identity")};
    int64_t limit = 0;
    if (!take_order(call, &query.order) || !command_take_number(call, "limit", INT32_MAX, &limit) ||
        !command_take_session(call, &query.session) || !take_owner(call, &query.session))
        return;
    query.limit = (size_t)limit;
    struct session_list list = session_list_take(call->server, &query);
    put_listing(call, &list);
    session_list_free(&list);
}

void command_top(struct command_call *call)
{
    enum session_order order = ORDER_REQUESTS;
    int64_t limit = DEFAULT_TOP_ENTRIES;
    if (!take_order(call, &order) || !command_take_number(call, "limit", MOST_TOP_ENTRIES, &limit))
        return;
    json_put(call->answer, "member", member_id_json(call->server));
    json_object_update_new(call->answer, activity_of(call->server, order, (size_t)limit));
}
