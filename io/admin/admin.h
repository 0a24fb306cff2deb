/* admin.h: everything that a server offers over HTTP: commands, metrics, probes, the dashboard.
 *
 * Thread: any that has no loop of its own. Memory: the subject outlives the admin. */
#pragma once

#include "io/status/report.h"

struct admin;
struct authenticator;

/* Returns 0, or the exit code with the error set. `*out` is NULL if nothing listens: HTTP is
 * turned off, or a member's ports are taken, which is no reason to weaken the ensemble. */
int admin_start(struct subject *subject, const struct authenticator *authenticator,
                struct admin **out, struct error *error);
/* While the consensus thread and the reactors still run. Accepts NULL. */
void admin_stop(struct admin *admin);
