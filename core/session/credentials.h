/* credentials.h: session ids and passwords, derived as every ZooKeeper member derives them. */
#pragma once

#include "core/base/slice.h"
#include "core/wire/protocol.h"

/* `clock_ms` must not repeat between one start of a member and the next. */
int64_t session_first_id(int64_t member_id, int64_t clock_ms);
int64_t session_next_id(int64_t id);
void session_password(int64_t id, uint8_t password[PASSWORD_BYTES]);
bool session_password_matches(int64_t id, struct slice password);
