/* recover.h: start-up's search for a snapshot that the log carries on from. Private to storage/. */
#pragma once

#include "storage/history.h"

/* As history_recover, but it stops after `limit_zxid` and uses no snapshot that reaches past it.
 * Unavailable if that leaves none. */
enum history_status recover_through(struct storage *storage, int64_t limit_zxid,
                                    const struct replay_observer *observer, struct recovery *out,
                                    struct error *error);
