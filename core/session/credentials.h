/* credentials.h: session ids and the two forms of password. password_policy.h picks one. */
#pragma once

#include "core/base/slice.h"
#include "core/wire/protocol.h"

enum {
    SESSION_SECRET_BYTES = 32
};

/* `clock_ms` must not repeat between one start of a member and the next. */
int64_t session_first_id(int64_t member_id, int64_t clock_ms);
int64_t session_next_id(int64_t id);
/* As every ZooKeeper member derives it. */
void session_zookeeper_password(int64_t id, uint8_t password[PASSWORD_BYTES]);
void session_secret_password(const uint8_t secret[SESSION_SECRET_BYTES], int64_t id,
                             uint8_t password[PASSWORD_BYTES]);
