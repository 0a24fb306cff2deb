/* audit.h: the audit log, in ZooKeeper's line format. A thread of its own does the writing; if
 * that falls too far behind, lines are dropped and the log says how many.
 *
 * Thread: any; no call waits for the file. Memory: no argument is kept. */
#pragma once

#include "core/base/error.h"
#include "core/session/submission.h"
#include "core/txn/apply.h"

struct audit_log;
struct settings;

/* Returns 0 or -1. Sets *out to NULL, which the functions below accept, if auditing is off. */
int audit_open(const struct settings *settings, struct audit_log **out, struct error *error);
/* Records serverStart, as a success or a failure. */
void audit_server_start(struct audit_log *audit, bool succeeded);
/* Lets go of a file that has been renamed, and makes the new one. It does not wait for that. */
void audit_reopen(struct audit_log *audit);
/* Records serverStop if the start succeeded, writes what is waiting and frees the log. */
void audit_close(struct audit_log *audit);

/* A write by one of this member's own clients, as it is answered. The address is its ip identity.
 * `outcome` is NULL for a write that was refused without a transaction. */
void audit_write(struct audit_log *audit, const struct write_request *request,
                 const struct txn_outcome *outcome);
/* Records the ephemeral nodes that went with a session, and ignores any other transaction. Every
 * member calls it, once for each transaction. */
void audit_session_end(struct audit_log *audit, const struct txn_outcome *outcome);
/* A request that is for operators, or its refusal. `identities` is null for a caller on the
 * operator socket, and `arguments` may be empty. */
void audit_operator_request(struct audit_log *audit, struct slice identities, const char *operation,
                            struct slice arguments, bool succeeded);
