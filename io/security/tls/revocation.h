/* revocation.h: checks a chain against revocation lists, taken from the trust store or else from
 * the http: or file: distribution points that its certificates name.
 *
 * Thread: any that may block. */
#pragma once

#include <openssl/x509_vfy.h>

/* For SSL_CTX_set_cert_verify_callback: verifies the chain, then refuses it if a certificate below
 * the anchor is revoked or has no current list. */
int verify_with_revocation(X509_STORE_CTX *verification, void *unused);
