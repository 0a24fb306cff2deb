#include "core/session/credentials.h"

#include "core/base/log.h"
#include "core/wire/writer.h"

#include <openssl/hmac.h>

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

void session_zookeeper_password(int64_t id, uint8_t password[PASSWORD_BYTES])
{
    const uint64_t secret = 0xb3415c00U, multiplier = 0x5deece66dU, increment = 11;
    uint64_t state = (uint64_t)id ^ secret ^ multiplier;
    for (int i = 0; i < PASSWORD_BYTES; i++) {
        if (i % 4 == 0)
            state = state * multiplier + increment;
        password[i] = (uint8_t)(state >> (16 + 8 * (i % 4)));
    }
}

void session_secret_password(const uint8_t secret[SESSION_SECRET_BYTES], int64_t id,
                             uint8_t password[PASSWORD_BYTES])
{
    uint8_t message[sizeof id], digest[EVP_MAX_MD_SIZE];
    store_i64(message, id);
    if (HMAC(EVP_sha256(), secret, SESSION_SECRET_BYTES, message, sizeof message, digest, NULL) ==
        NULL)
        fatal(EXIT_UNEXPECTED, "stopping, since OpenSSL cannot compute HMAC-SHA-256");
    memcpy(password, digest, PASSWORD_BYTES);
}
