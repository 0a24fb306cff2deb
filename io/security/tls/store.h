/* store.h: the contents of a key store or a trust store. The bytes decide the format, whatever the
 * file is called: keytool writes PKCS12 into files named .jks.
 *
 * Thread: any. Memory: the store owns all that it holds. */
#pragma once

#include "core/base/error.h"
#include "core/base/slice.h"

#include <openssl/x509.h>

enum {
    STORE_MOST_KEYS = 64
};

enum store_use {
    STORE_FOR_KEYS,
    STORE_FOR_TRUST,           /* private keys are passed over: they may have another password */
    STORE_FOR_TRUST_UNCHECKED, /* and so is the checksum of a JKS file, which needs the password */
};

struct store {
    EVP_PKEY *keys[STORE_MOST_KEYS];
    size_t key_count;
    STACK_OF(X509) * certificates; /* all of them */
    STACK_OF(X509) * anchors;      /* those that are there to be trusted */
    STACK_OF(X509_CRL) * revocation_lists;
};

/* Returns 0, or -1 with the cause and nothing to free. The password is UTF-8, and not NULL. */
int store_parse(struct slice bytes, const char *password, enum store_use use, struct store *out,
                struct error *error);
void store_free(struct store *store);

/* For the formats' own files. The store takes what is added. */

struct store_parser {
    struct store *store;
    const char *password;
    enum store_use use;
    struct error *error;
};

int store_add_key(struct store_parser *parser, EVP_PKEY *key);
void store_add_certificate(struct store_parser *parser, X509 *certificate, bool anchor);
int store_wrong_password(struct store_parser *parser, const char *what);

int jks_parse(struct store_parser *parser, struct slice bytes);
int pem_parse(struct store_parser *parser, struct slice bytes);
int pkcs12_parse(struct store_parser *parser, struct slice bytes);
