/* admin.h: everything that a server offers over HTTP: commands, metrics, probes, the dashboard.
 *
 * Thread: any that has no loop of its own. Memory: `server` outlives the admin. */
#pragma once

#include "io/operate/status/stats.h"

struct admin;

/* Sets `*out` in any case. Returns 0, and then admin_stop must follow, or the exit code with the
 * error set. If its port is taken, a member goes on without it, so that the ensemble keeps its
 * vote. */
int admin_start(struct server_parts *server, struct admin **out, struct error *error);
/* Lets tools find the operator socket from the client ports as they now are. */
void admin_follow_client_ports(struct admin *admin);
/* While the consensus thread and the reactors still run. */
void admin_stop(struct admin *admin);
/* Accepts NULL. */
void admin_free(struct admin *admin);

/* Any thread. NULL for a port with no HTTPS. */
struct tls_context *admin_tls(const struct admin *admin);
struct tls_context *admin_metrics_tls(const struct admin *admin);
