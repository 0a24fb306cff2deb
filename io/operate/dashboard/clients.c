/* clients.c: this member's busiest sessions. The caller has checked that an operator asks. */
#include "io/operate/dashboard/panels.h"

#include "io/operate/status/sessions.h"

enum {
    CLIENTS_SHOWN = 50
};

json_t *panel_clients(const struct server_parts *server, struct http_exchange *exchange)
{
    struct session_query query = {.limit = CLIENTS_SHOWN};
    const char *order = http_parameter(exchange, "sort");
    if (order != NULL && !session_order_parse(order, &query.order))
        return panel_refusal(exchange, STATUS_BAD_REQUEST, "There is no such order.");
    struct session_list list = session_list_take(server, &query);
    json_t *out = json_object(), *sessions = json_put(out, "sessions", json_array());
    json_put_number(out, "total", (int64_t)list.total);
    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(sessions, session_json(server, list.rows[i]));
    session_list_free(&list);
    return out;
}
