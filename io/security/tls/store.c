#include "io/security/tls/store.h"

#include <openssl/err.h>
#include <openssl/provider.h>
#include <pthread.h>

static OSSL_PROVIDER *old_ciphers;

static void unload_old_ciphers(void)
{
    OSSL_PROVIDER_unload(old_ciphers);
}

/* Java 8 and OpenSSL 1 encrypt stores with RC2 and DES. This adds no cipher to TLS. */
static void load_old_ciphers(void)
{
    old_ciphers = OSSL_PROVIDER_try_load(NULL, "legacy", 1);
    if (old_ciphers != NULL)
        atexit(unload_old_ciphers);
}

static int parse_by_content(struct store_parser *parser, struct slice bytes)
{
    if (bytes.size == 0)
        return error_set(parser->error, "the file is empty");
    if (slice_starts_with(bytes, slice_text("\xfe\xed\xfe\xed")))
        return jks_parse(parser, bytes);
    if (slice_starts_with(bytes, slice_text("\xce\xce\xce\xce")))
        return error_set(parser->error, "JCEKS is not supported: convert it to PKCS12 with "
                                        "keytool -importkeystore");
    /* An ASN.1 sequence too long for a one-byte length, which text never begins with. */
    if (bytes.size > 1 && bytes.data[0] == 0x30 && (bytes.data[1] & 0x80) != 0)
        return pkcs12_parse(parser, bytes);
    if (memmem(bytes.data, bytes.size, "-----BEGIN ", strlen("-----BEGIN ")) != NULL)
        return pem_parse(parser, bytes);
    return error_set(parser->error, "it is not a PEM, PKCS12 or JKS file");
}

int store_parse(struct slice bytes, const char *password, enum store_use use, struct store *out,
                struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_old_ciphers);

    *out = (struct store){
        .certificates = sk_X509_new_null(),
        .anchors = sk_X509_new_null(),
        .revocation_lists = sk_X509_CRL_new_null(),
    };
    struct store_parser parser = {out, password, use, error};
    int result = parse_by_content(&parser, bytes);
    if (result != 0)
        store_free(out);
    ERR_clear_error();
    return result;
}

void store_free(struct store *store)
{
    for (size_t i = 0; i < store->key_count; i++)
        EVP_PKEY_free(store->keys[i]);
    sk_X509_pop_free(store->certificates, X509_free);
    sk_X509_free(store->anchors);
    sk_X509_CRL_pop_free(store->revocation_lists, X509_CRL_free);
    *store = (struct store){0};
}

int store_add_key(struct store_parser *parser, EVP_PKEY *key)
{
    struct store *store = parser->store;
    if (key == NULL)
        return error_set(parser->error, "a private key is damaged or of an unknown kind");
    if (store->key_count == STORE_MOST_KEYS) {
        EVP_PKEY_free(key);
        return error_set(parser->error, "it holds more than %d private keys", STORE_MOST_KEYS);
    }
    store->keys[store->key_count++] = key;
    return 0;
}

void store_add_certificate(struct store_parser *parser, X509 *certificate, bool anchor)
{
    sk_X509_push(parser->store->certificates, certificate);
    if (anchor)
        sk_X509_push(parser->store->anchors, certificate);
}

int store_wrong_password(struct store_parser *parser, const char *what)
{
    if (parser->password[0] == 0)
        return error_set(parser->error, "%s needs a password, and none is set", what);
    return error_set(parser->error, "the password is wrong for %s, or the file is damaged", what);
}
