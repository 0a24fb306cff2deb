/* passwords.h: loads the policy for session passwords, and stores it when consensus asks.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct password_keeper;
struct recovery;

struct password_keeper *passwords_create(struct replica_env *env, struct worker *worker);
int passwords_recover(struct password_keeper *keeper, const struct recovery *recovery,
                      const struct consensus_start *start, struct error *error);
const struct password_policy *passwords_policy(const struct password_keeper *keeper);
void passwords_begin_store(struct password_keeper *keeper, const struct password_policy *policy);
bool passwords_are_storing(const struct password_keeper *keeper);
/* Once the worker has ended. */
void passwords_note_stop(struct password_keeper *keeper, int64_t last_zxid);

void passwords_destroy(struct password_keeper *keeper);
