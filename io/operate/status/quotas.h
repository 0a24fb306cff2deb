/* quotas.h: the quotas' limits and usage, summed for each child of the root.
 *
 * Thread: any that has no loop of ours. */
#pragma once

#include "io/operate/status/stats.h"

struct viewer;

/* Adds the namespaces that the viewer could find, and whose quota nodes it could all read, as a
 * client. With NULL, adds all. Returns whether it left any out. */
bool stats_add_quotas(struct server_stats *stats, const struct server_parts *server,
                      const struct viewer *viewer);
