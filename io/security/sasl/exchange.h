/* exchange.h: one SASL authentication, token in and token out, at either end. The login decides
 * the mechanism: GSSAPI for a Kerberos one, else DIGEST-MD5. No security layer follows.
 *
 * Thread: one at a time. A GSSAPI step reads a keytab and may ask the KDC.
 * Memory: the login and the names outlive the exchange. */
#pragma once

#include "core/base/buffer.h"
#include "io/security/sasl/login.h"

enum {
    SASL_MOST_TOKEN_BYTES = 64 * 1024
};

enum sasl_status {
    SASL_CONTINUE, /* send the reply, even if it is empty */
    SASL_DONE,     /* send the reply if there is one */
    SASL_FAILED,
};

/* The two halves of DIGEST-MD5's digest-uri. */
struct sasl_service {
    const char *protocol;
    const char *server_name; /* the realm too */
};

struct sasl_exchange {
    const struct sasl_login *login;
    struct sasl_service service;
    char *target; /* the dialler's: the other end's Kerberos principal */
    enum sasl_status status;
    int stage;

    char *authenticated;  /* the acceptor's, once done: who the peer is */
    char *acting_as;      /* and who it asked to be, if it did */
    struct error failure; /* holds no secret */

    char nonce[33];
    char proof[33]; /* what the acceptor has to answer */
    struct gss_cred_id_struct *credential;
    struct gss_ctx_id_struct *context;
};

struct sasl_exchange *sasl_accept(const struct sasl_login *login, struct sasl_service service);
/* Its first step takes an empty token. */
struct sasl_exchange *sasl_dial(const struct sasl_login *login, struct sasl_service service,
                                const char *target);
/* Takes NULL too. */
void sasl_exchange_free(struct sasl_exchange *exchange);

/* Appends the reply. A step after the end fails. */
enum sasl_status sasl_step(struct sasl_exchange *exchange, struct slice token,
                           struct buffer *reply);

/* For the mechanisms' own files. */

PRINTF_LIKE(2) enum sasl_status sasl_fail(struct sasl_exchange *exchange, const char *format, ...);

enum sasl_status digest_md5_accept(struct sasl_exchange *x, struct slice token,
                                   struct buffer *reply);
enum sasl_status digest_md5_dial(struct sasl_exchange *x, struct slice token, struct buffer *reply);
enum sasl_status gssapi_accept(struct sasl_exchange *x, struct slice token, struct buffer *reply);
enum sasl_status gssapi_dial(struct sasl_exchange *x, struct slice token, struct buffer *reply);
void gssapi_release(struct sasl_exchange *x);
/* Whether the keytab has a key for the principal. It does not ask the KDC. */
int gssapi_check_keytab(const struct sasl_login *login, struct error *error);
