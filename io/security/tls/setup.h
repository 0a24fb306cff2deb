/* setup.h: turns TLS settings and the files that they name into an SSL_CTX.
 *
 * Thread: any that may block. */
#pragma once

#include "core/settings/settings.h"
#include "io/security/tls/context.h"

#include <openssl/ssl.h>

/* `key_file`, if not NULL, holds the key that the key store lacks. Returns NULL on failure. */
SSL_CTX *tls_setup(const struct tls_settings *settings, const char *key_file, struct error *error);

/* For the engine. */
const struct tls_settings *tls_context_settings(const struct tls_context *context);
/* The latest cause in this thread's OpenSSL error queue, which it empties. */
const char *openssl_reason(void);
