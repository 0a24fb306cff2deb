/* requests.h: requests on the run's nodes, and the checks of their replies. `request.key` is the
 * node's number and `request.version` the version that the reply must show. Where `request.check`
 * is NULL the matching check_ function is used.
 *
 * Thread: the session's driver. */
#pragma once

#include "bench/generator/nodes.h"
#include "bench/generator/session.h"

void send_get(struct session *session, const struct node_set *node_set, bool watch,
              struct request request);
/* Stores the value that belongs to `request.version`, whatever version the node has. */
void send_set(struct session *session, const struct node_set *node_set, struct request request);
void send_create(struct session *session, const struct node_set *node_set, enum create_mode mode,
                 struct request request);
void send_delete(struct session *session, const struct node_set *node_set, struct request request);
/* Needs a check. */
void send_list(struct session *session, const struct node_set *node_set, bool watch,
               struct request request);
/* A write that changes nothing. Its reply follows every earlier write, which the protocol does not
 * promise of a sync. */
void send_barrier(struct session *session);

/* With ANY_VERSION, the value must belong to whichever version the Stat shows. */
reply_check check_get;
reply_check check_set;
