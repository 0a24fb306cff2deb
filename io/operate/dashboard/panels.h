/* panels.h: the functions that build the dashboard's JSON. For this folder only. */
#pragma once

#include "io/http/json.h"
#include "io/operate/status/viewer.h"

/* Rates are since `*previous`, which may be NULL and is replaced. */
json_t *panel_figures(const struct server_parts *server, struct server_stats **previous);
json_t *panel_members(const struct server_parts *server);
json_t *panel_insights(const struct server_parts *server, const struct viewer *viewer);
/* Sets the exchange's status if it fails. */
json_t *panel_node(const struct server_parts *server, const struct viewer *viewer,
                   struct http_exchange *exchange);

struct doctor_facts;

/* Adds what the doctor wants to know of the servers, but nothing of the nodes. */
void gather_server_facts(const struct server_parts *server, const struct viewer *viewer,
                         struct doctor_facts *facts);
