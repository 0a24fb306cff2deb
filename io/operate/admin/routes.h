/* routes.h: which handler answers each path of the admin and metrics ports.
 *
 * Thread: the functions for http_port run on the HTTP thread, with the routes as their context.
 * Memory: `server` outlives the routes, and the routes outlive the HTTP server. */
#pragma once

#include "io/http/http.h"

struct routes;
struct server_parts;

struct routes *routes_create(struct server_parts *server);
void routes_free(struct routes *routes);

struct http_route route_admin(void *context, const struct http_exchange *exchange);
struct http_route route_metrics(void *context, const struct http_exchange *exchange);
bool route_may_upload(void *context, const struct http_client *client);
/* This one runs on a queue. */
bool route_admits_name(void *context, struct http_exchange *exchange, const char *name);
