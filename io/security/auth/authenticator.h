/* authenticator.h: decides who a client is. Identities are kept in wire form (core/acl/access.h).
 *
 * Thread: any, since it never changes once open. auth_sasl_step may read a keytab, so run it on a
 * worker; the rest is cheap. Memory: the settings outlive it. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

#include <sys/socket.h>

enum {
    /* Identities travel with every write, so an auth request that would take them past this fails.
     */
    AUTH_MOST_IDENTITY_BYTES = 64 * 1024
};

enum auth_verdict {
    AUTH_ACCEPTED, /* reply ZK_OK */
    AUTH_FAILED,   /* reply ZK_AUTH_FAILED, then close */
    AUTH_CLOSE,    /* close with no reply */
};

/* Start with it zeroed; one for each connection that uses SASL. */
struct auth_sasl {
    struct sasl_exchange *exchange;
    /* The outcome of the last step: */
    int32_t error;       /* for the reply's header; the body is sent whatever this is */
    struct buffer body;  /* the reply's, encoded */
    bool close;          /* after the reply */
    const char *failure; /* the cause, if this is the step that failed; otherwise NULL */
};

struct authenticator;
struct settings;
struct tls_context;

/* Loads the client port's stores and the JAAS file. Returns NULL on failure. */
struct authenticator *authenticator_open(const struct settings *settings, struct error *error);
void authenticator_free(struct authenticator *auth);
/* Loads the stores for a secure port that a reconfig opens, unless they are loaded. Blocks; one
 * thread at a time. Returns 0 or -1. */
int authenticator_start_tls(struct authenticator *auth, struct error *error);
/* NULL if no client port has spoken TLS yet. */
struct tls_context *authenticator_tls(const struct authenticator *auth);

/* Every connection starts with this one: ip, as Java writes an address. */
void auth_add_address(const struct sockaddr *peer, struct buffer *identities);
/* After a TLS handshake, with tls_peer_subject, which may be NULL. */
void auth_add_certificate(const struct authenticator *auth, const char *subject,
                          struct buffer *identities);
/* An auth request, from its scheme and credential. */
enum auth_verdict auth_add_credential(const struct authenticator *auth, struct slice scheme,
                                      struct slice credential, struct buffer *identities);

/* A SASL request, from its token. It touches only `sasl`. */
void auth_sasl_step(const struct authenticator *auth, struct auth_sasl *sasl, struct slice token);
/* Back on the connection's thread after each step: adds what the step proved, if anything. */
void auth_add_sasl(const struct authenticator *auth, const struct auth_sasl *sasl,
                   struct buffer *identities);
void auth_sasl_free(struct auth_sasl *sasl);

/* While this is false, any request but auth and SASL gets ZK_SESSION_CLOSED_REQUIRE_AUTH with
 * zxid 0, and the connection is closed. It changes only when the identities do. */
bool auth_is_sufficient(const struct authenticator *auth, struct slice identities);
/* False if the `ensemble` scheme accepts this name without comparing it. */
bool auth_checks_ensemble_name(const struct authenticator *auth, struct slice name);
