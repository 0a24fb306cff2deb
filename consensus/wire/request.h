/* request.h: what a learner forwards to its leader.
 *
 * Memory: slices point into the packet being read. */
#pragma once

#include "consensus/wire/packet.h"
#include "core/session/submission.h"

void request_put(struct buffer *out, const struct write_request *request, int32_t cxid);
/* False if it is malformed. */
bool request_parse(const struct packet *packet, struct write_request *out);
void sync_put(struct buffer *out, int64_t session, int32_t cxid);
void revalidate_put(struct buffer *out, struct session_touch touch);
