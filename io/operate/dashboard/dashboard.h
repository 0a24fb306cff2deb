/* dashboard.h: the read-only page at /, and the JSON that it draws.
 *
 * Thread: dashboard_answer runs on the queue that dashboard_serves names. Each route has state of
 * its own and one queue, so nothing is locked. */
#pragma once

#include "io/http/http.h"
#include "io/operate/status/queues.h"

struct dashboard;
struct server_parts;

struct dashboard *dashboard_create(const struct server_parts *server);
/* Accepts NULL. */
void dashboard_free(struct dashboard *dashboard);

/* These two are for any thread. The paths end with NULL. */
const char *dashboard_path_at(size_t index);
bool dashboard_serves(const char *path, enum request_queue *queue);
void dashboard_answer(struct dashboard *dashboard, struct http_exchange *exchange);
