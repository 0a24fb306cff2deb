/* password_file.h: keeps the policy for session passwords, with the ensemble's secret, in
 * version-2/paddock-sessions. Only the server's user may read it, and ZooKeeper ignores it.
 *
 * Both calls block, and return 0, or -1 with the error set.
 * Thread: any, one at a time. */
#pragma once

#include "core/session/password_policy.h"
#include "storage/storage.h"

/* Leaves `*policy` alone if there is no file, or, with a warning, if it is damaged. */
int password_file_load(struct storage *storage, struct password_policy *policy,
                       struct error *error);
/* Durable on return. A crash leaves the old policy or the new one. */
int password_file_store(struct storage *storage, const struct password_policy *policy,
                        struct error *error);
