/* panels.h: the functions that build the dashboard's JSON. For this folder only. */
#pragma once

#include "io/http/json.h"
#include "io/operate/status/viewer.h"

/* Rates are since `*previous`, which may be NULL and is replaced. */
json_t *panel_figures(const struct server_parts *server, struct server_stats **previous);
json_t *panel_members(const struct server_parts *server);
json_t *panel_insights(const struct server_parts *server, const struct viewer *viewer);
/* These two set the exchange's status if they fail. */
json_t *panel_clients(const struct server_parts *server, struct http_exchange *exchange);
json_t *panel_node(const struct server_parts *server, const struct viewer *viewer,
                   struct http_exchange *exchange);

static inline json_t *panel_refusal(struct http_exchange *exchange, enum http_status status,
                                    const char *why)
{
    exchange->status = status;
    return json_pack("{ss}", "error", why);
}

struct doctor_facts;

struct member_facts *add_member_facts(struct doctor_facts *facts, const struct settings *settings,
                                      int64_t id);
void put_findings(json_t *out, const struct doctor_facts *facts);
/* Adds what the doctor wants to know of this server, but not who serves, and nothing of the nodes.
 */
void gather_server_facts(const struct server_parts *server, const struct viewer *viewer,
                         struct doctor_facts *facts);
