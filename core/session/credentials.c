#include "core/session/credentials.h"

#include <openssl/crypto.h>

int64_t session_first_id(int64_t member_id, int64_t clock_ms)
{
    uint64_t clock_bits = (uint64_t)clock_ms & ((UINT64_C(1) << 40) - 1);
    return session_next_id((int64_t)(((uint64_t)member_id << 56 | clock_bits << 16) - 1));
}

int64_t session_next_id(int64_t id)
{
    /* As owners of a node, these two mean no session and a container. */
    do
        id = (int64_t)((uint64_t)id + 1);
    while (id == 0 || id == INT64_MIN);
    return id;
}

void session_password(int64_t id, uint8_t password[PASSWORD_BYTES])
{
    const uint64_t secret = 0xb3415c00U, multiplier = 0x5deece66dU, increment = 11;
    uint64_t state = (uint64_t)id ^ secret ^ multiplier;
    for (int i = 0; i < PASSWORD_BYTES; i++) {
        if (i % 4 == 0)
            state = state * multiplier + increment;
        password[i] = (uint8_t)(state >> (16 + 8 * (i % 4)));
    }
}

bool session_password_matches(int64_t id, struct slice password)
{
    uint8_t expected[PASSWORD_BYTES];
    session_password(id, expected);
    return password.size == sizeof expected &&
           CRYPTO_memcmp(password.data, expected, sizeof expected) == 0;
}
