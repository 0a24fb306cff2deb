/* names.h: whom a certificate names.
 *
 * Thread: any. */
#pragma once

#include "core/base/error.h"
#include "io/os/address.h"

#include <openssl/x509.h>

struct tls_peer {
    union address address; /* AF_UNSPEC if it is not known */
    char *dialled_host;    /* NULL for a peer that dialled us */
    bool allow_reverse_dns;
};

/* In RFC 2253 form, exactly as Java writes it: x509 ACLs compare it as text. Free it. */
char *distinguished_name(const X509_NAME *name);

/* Returns 0 if the certificate names the peer's address, the host that was dialled, or else the
 * name that DNS gives for the address. May block. */
int certificate_check_host(X509 *certificate, const struct tls_peer *peer, struct error *error);
