/* host_names.h: the names under which a browser may use the HTTP ports without TLS.
 *
 * Thread: any that has no loop of ours. The first unknown name may wait for DNS. */
#pragma once

#include <stdbool.h>

struct server_parts;

/* Whether a name is known to be this server's or a proxy's, or is one that no outsider can own. */
bool host_name_is_trusted(const struct server_parts *server, const char *name);
