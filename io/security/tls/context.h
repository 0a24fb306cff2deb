/* context.h: a certificate, the authorities it trusts and the TLS options, for accepting and for
 * dialling. If the settings ask for it, a thread of its own reloads the stores when they change.
 *
 * Thread: any. Memory: the settings outlive the context, and the context its connections. */
#pragma once

#include "core/base/error.h"

struct ssl_ctx_st;
struct tls_context;
struct tls_settings;
union address;

/* These two return NULL on failure. The first trusts nobody without a trust store. */
struct tls_context *tls_context_open(const struct tls_settings *settings, struct error *error);
/* For dialling only, from PEM files. With no `ca_file` the system's authorities are trusted; with
 * no `certificate_file` none is shown; with no `key_file` the key is beside the certificate. */
struct tls_context *tls_context_for_client(const char *ca_file, const char *certificate_file,
                                           const char *key_file, bool verify_host,
                                           struct error *error);
/* Takes NULL too. */
void tls_context_free(struct tls_context *context);

/* The SSL_CTX now in force, for code that drives OpenSSL itself: take it for each connection, so
 * that reloads count, and release it with SSL_CTX_free. It checks chains but not host names, and
 * asks for certificates as clientAuth says. Change options on the SSL, never on the SSL_CTX. */
struct ssl_ctx_st *tls_context_acquire(struct tls_context *context);

/* Reloads if a file has changed. Returns 1 if it did, 0 if none had, or -1, keeping what it had. */
int tls_context_refresh(struct tls_context *context, struct error *error);

/* A reload in two steps, so that several contexts can change together. The first returns a context
 * with these options and the key and trust stores of `stores`, or NULL. The second puts them to use
 * for new connections; free `loaded` afterwards. One thread at a time. */
struct tls_context *tls_context_load_stores(const struct tls_context *context,
                                            const struct tls_settings *stores, struct error *error);
void tls_context_take_stores(struct tls_context *context, struct tls_context *loaded);

/* Whether a member with the same settings would accept this one's certificate from `host`, which is
 * at `address`, or NULL if that is not known. May block. Returns 0, or -1 with an error that says
 * what to do. */
int tls_context_check_own_host(struct tls_context *context, const char *host,
                               const union address *address, struct error *error);
