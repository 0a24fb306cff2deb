/* password_file.h: keeps the policy for session passwords, with the ensemble's secret, in
 * version-2/paddock-sessions. Only the server's user may read it, and ZooKeeper ignores it.
 *
 * All calls block, and return 0, or -1 with the error set.
 * Thread: any, one at a time. */
#pragma once

#include "core/session/password_policy.h"
#include "storage/storage.h"

/* Fills a zeroed `*policy` by password_policy_recover. A damaged file counts as none, with a
 * warning. The epochs of a standalone server are ignored. */
int password_file_recover(struct storage *storage, struct password_history history,
                          struct password_policy *policy, struct error *error);
/* Durable on return. A crash leaves the old policy or the new one. */
int password_file_store(struct storage *storage, const struct password_policy *policy,
                        struct error *error);
/* For a standalone server that has stopped at `last_zxid`. It has no epoch files, so this is how
 * its next start can tell that another server has gone on from there. */
int password_file_note_stop(struct storage *storage, const struct password_policy *policy,
                            int64_t last_zxid, struct error *error);
