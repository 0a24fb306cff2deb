#include "io/security/tls/setup.h"

#include "io/security/tls/names.h"
#include "io/security/tls/revocation.h"
#include "io/security/tls/secret.h"
#include "io/security/tls/store.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

enum {
    MOST_CHAIN_LENGTH = 16
};

#define LIST_SEPARATORS ", \t"

/* Those of ZooKeeper 3.9.5, all with forward secrecy. AES-128 comes first: it is the cheapest. */
#define DEFAULT_TLS13_SUITES                                                                       \
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define DEFAULT_TLS12_SUITES                                                                       \
    "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:"                                   \
    "ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-GCM-SHA384:"                                   \
    "ECDHE-ECDSA-AES128-SHA256:ECDHE-RSA-AES128-SHA256:ECDHE-ECDSA-AES128-SHA:ECDHE-RSA-AES128-"   \
    "SHA:"                                                                                         \
    "ECDHE-ECDSA-AES256-SHA384:ECDHE-RSA-AES256-SHA384:ECDHE-ECDSA-AES256-SHA:ECDHE-RSA-AES256-"   \
    "SHA"

const char *openssl_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return reason != NULL ? reason : "no cause given";
}

static int read_password(const struct tls_store *source, struct buffer *out, struct error *error)
{
    if (source->password_path == NULL) {
        buffer_printf(out, "%s", source->password != NULL ? source->password : "");
        return 0;
    }
    if (secret_read_file(source->password_path, "password file", out, error) != 0)
        return -1;
    struct slice byte_order_mark = slice_text("\xef\xbb\xbf");
    if (slice_starts_with(buffer_slice(out), byte_order_mark))
        buffer_consume(out, byte_order_mark.size);
    *buffer_reserve(out, 1) = 0;
    out->data[strcspn((char *)out->data, "\r\n")] = 0;
    return 0;
}

static int load(const struct tls_store *source, enum store_use use, struct store *out,
                struct error *error)
{
    const char *role = use == STORE_FOR_KEYS ? "key store" : "trust store";
    struct buffer password = {0};
    struct buffer bytes = {0};
    int result = -1;
    if (read_password(source, &password, error) == 0 &&
        secret_read_file(source->location, role, &bytes, error) == 0) {
        result = store_parse(buffer_slice(&bytes), (char *)password.data, use, out, error);
        if (result != 0)
            error_set(error, "%s %s: %s", role, source->location, error->text);
    }
    secret_free(&bytes);
    secret_free(&password);
    return result;
}

/* Of several that fit, as a renewal leaves behind, the one that lasts longest. */
static X509 *certificate_of(const struct store *store, const EVP_PKEY *key)
{
    X509 *best = NULL;
    for (int i = 0; i < sk_X509_num(store->certificates); i++) {
        X509 *each = sk_X509_value(store->certificates, i);
        if (X509_check_private_key(each, key) == 1 &&
            (best == NULL ||
             ASN1_TIME_compare(X509_get0_notAfter(each), X509_get0_notAfter(best)) > 0))
            best = each;
    }
    return best;
}

/* Leaves out the root: a peer that does not have it would not trust it. */
static STACK_OF(X509) * issuers_of(const struct store *store, X509 *certificate)
{
    STACK_OF(X509) *chain = sk_X509_new_null();
    for (int i = 0; i < sk_X509_num(store->certificates); i++) {
        X509 *each = sk_X509_value(store->certificates, i);
        if (sk_X509_num(chain) < MOST_CHAIN_LENGTH && X509_self_signed(each, 0) != 1 &&
            X509_cmp(each, certificate) != 0 && X509_check_issued(each, certificate) == X509_V_OK) {
            sk_X509_push(chain, each);
            certificate = each;
            i = -1;
        }
    }
    return chain;
}

static int refuse_expired(X509 *certificate, struct error *error)
{
    struct tm expiry = {0};
    char when[64];
    ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expiry);
    strftime(when, sizeof when, "%F %T UTC", &expiry);
    char *subject = distinguished_name(X509_get_subject_name(certificate));
    error_set(error, "the certificate of %s expired on %s", subject, when);
    free(subject);
    return -1;
}

static int use_key(SSL_CTX *ssl, const struct store *store, EVP_PKEY *key, struct error *error)
{
    X509 *certificate = certificate_of(store, key);
    if (certificate == NULL)
        return error_set(error, "the private key does not match any certificate in it");
    if (ASN1_TIME_cmp_time_t(X509_get0_notAfter(certificate), time(NULL)) <= 0)
        return refuse_expired(certificate, error);
    STACK_OF(X509) *chain = issuers_of(store, certificate);
    int used = SSL_CTX_use_cert_and_key(ssl, certificate, key, chain, 0);
    sk_X509_free(chain);
    return used == 1 ? 0 : error_set(error, "its certificate is unusable: %s", openssl_reason());
}

/* The first usable key of each algorithm serves. It is enough that there is one. */
static int use_keys(SSL_CTX *ssl, const struct store *store, const struct store *keys,
                    struct error *error)
{
    if (keys->key_count == 0)
        return error_set(error, "it holds no private key");
    if (sk_X509_num(store->certificates) == 0)
        return error_set(error, "it holds no certificate");
    int result = -1;
    for (size_t i = 0; i < keys->key_count; i++) {
        if (use_key(ssl, store, keys->keys[i], error) == 0)
            result = 0;
    }
    return result;
}

static int set_identity(SSL_CTX *ssl, const struct tls_store *source, const char *key_file,
                        struct error *error)
{
    if (source->location == NULL)
        return 0;
    struct store store = {0};
    struct store apart = {0};
    int result = load(source, STORE_FOR_KEYS, &store, error);
    if (result == 0 && key_file != NULL)
        result = load(&(struct tls_store){.location = key_file}, STORE_FOR_KEYS, &apart, error);
    if (result == 0 && use_keys(ssl, &store, key_file != NULL ? &apart : &store, error) != 0)
        result = error_set(error, "key store %s: %s", source->location, error->text);
    store_free(&apart);
    store_free(&store);
    return result;
}

static int set_trust(SSL_CTX *ssl, const struct tls_store *source, struct error *error)
{
    if (source->location == NULL)
        return 0;
    bool unchecked =
        source->password_optional && (source->password == NULL || source->password[0] == 0);
    struct store store;
    if (load(source, unchecked ? STORE_FOR_TRUST_UNCHECKED : STORE_FOR_TRUST, &store, error) != 0)
        return -1;
    X509_STORE *trusted = SSL_CTX_get_cert_store(ssl);
    /* As in Java, an anchor need not be a root. */
    X509_STORE_set_flags(trusted, X509_V_FLAG_PARTIAL_CHAIN);
    int anchor_count = sk_X509_num(store.anchors);
    for (int i = 0; i < anchor_count; i++) {
        X509_STORE_add_cert(trusted, sk_X509_value(store.anchors, i));
        /* A Java client with several keys chooses by these names. A long list would pass its limit
         * on a handshake message. */
        if (anchor_count <= STORE_MOST_KEYS)
            SSL_CTX_add_client_CA(ssl, sk_X509_value(store.anchors, i));
    }
    for (int i = 0; i < sk_X509_CRL_num(store.revocation_lists); i++)
        X509_STORE_add_crl(trusted, sk_X509_CRL_value(store.revocation_lists, i));
    store_free(&store);
    if (anchor_count == 0)
        return error_set(error, "trust store %s: it holds no trusted certificate",
                         source->location);
    return 0;
}

struct versions {
    bool tls12;
    bool tls13;
};

static int choose_versions(const struct tls_settings *settings, struct versions *out,
                           struct error *error)
{
    bool listed = settings->enabled_protocols != NULL;
    const char *chosen = listed ? settings->enabled_protocols : settings->protocol;
    const char *key = listed ? "enabledProtocols" : "protocol";
    char *names = must_strdup(chosen != NULL ? chosen : "TLS");
    *out = (struct versions){0};
    int result = 0;
    char *rest = names;
    for (char *name; result == 0 && (name = strtok_r(rest, LIST_SEPARATORS, &rest)) != NULL;) {
        if (strcasecmp(name, "TLS") == 0)
            *out = (struct versions){true, true};
        else if (strcasecmp(name, "TLSv1.3") == 0)
            out->tls13 = true;
        else if (strcasecmp(name, "TLSv1.2") == 0)
            out->tls12 = true;
        else if (strcasecmp(name, "TLSv1.1") != 0 && strcasecmp(name, "TLSv1") != 0)
            result = error_set(error, "%s%s: %s is not a known protocol", settings->key_prefix, key,
                               name);
    }
    free(names);
    if (result == 0 && !out->tls12 && !out->tls13)
        return error_set(error, "%s%s must allow TLSv1.2 or TLSv1.3: older ones are not supported",
                         settings->key_prefix, key);
    return result;
}

/* Java's names are the standard's. A version with no suite in the list is switched off. */
static int choose_ciphers(SSL_CTX *ssl, const struct tls_settings *settings,
                          struct versions *versions, struct error *error)
{
    if (settings->cipher_suites == NULL) {
        versions->tls13 &= SSL_CTX_set_ciphersuites(ssl, DEFAULT_TLS13_SUITES) == 1;
        versions->tls12 &= SSL_CTX_set_cipher_list(ssl, DEFAULT_TLS12_SUITES) == 1;
        if (!versions->tls12 && !versions->tls13)
            return error_set(error, "OpenSSL has none of the default cipher suites");
        return 0;
    }
    struct buffer tls12 = {0};
    struct buffer tls13 = {0};
    char *names = must_strdup(settings->cipher_suites);
    char *rest = names;
    for (char *name; (name = strtok_r(rest, LIST_SEPARATORS, &rest)) != NULL;) {
        const char *ours = OPENSSL_cipher_name(name);
        if (strcmp(ours, "(NONE)") == 0 || strstr(name, "_anon_") || strstr(name, "_NULL_"))
            log_warn("%sciphersuites: %s is not supported", settings->key_prefix, name);
        else
            buffer_printf(strstr(name, "_WITH_") != NULL ? &tls12 : &tls13, "%s:", ours);
    }
    versions->tls13 &= tls13.size > 0 && SSL_CTX_set_ciphersuites(ssl, (char *)tls13.data) == 1;
    versions->tls12 &= tls12.size > 0 && SSL_CTX_set_cipher_list(ssl, (char *)tls12.data) == 1;
    free(names);
    buffer_free(&tls12);
    buffer_free(&tls13);
    if (!versions->tls12 && !versions->tls13)
        return error_set(error,
                         "%sciphersuites: none of %s is supported with the enabled protocols",
                         settings->key_prefix, settings->cipher_suites);
    return 0;
}

static void set_options(SSL_CTX *ssl, const struct tls_settings *settings, struct versions versions)
{
    static const int verify_modes[] = {
        [TLS_CLIENT_AUTH_NONE] = SSL_VERIFY_NONE,
        [TLS_CLIENT_AUTH_WANT] = SSL_VERIFY_PEER,
        [TLS_CLIENT_AUTH_NEED] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
    };
    SSL_CTX_set_verify(ssl, verify_modes[settings->client_auth], NULL);
    if (settings->check_revocation)
        SSL_CTX_set_cert_verify_callback(ssl, verify_with_revocation, NULL);
    SSL_CTX_set_min_proto_version(ssl, versions.tls12 ? TLS1_2_VERSION : TLS1_3_VERSION);
    SSL_CTX_set_max_proto_version(ssl, versions.tls13 ? TLS1_3_VERSION : TLS1_2_VERSION);
    SSL_CTX_set_dh_auto(ssl, 1);
    /* A resumed session would skip the checks of host and revocation, and a renegotiation would
     * put a handshake on a reactor. */
    SSL_CTX_set_options(ssl, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION |
                                 SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(ssl, 0);
    /* The two record buffers would cost each idle connection 34 KiB. */
    SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
}

SSL_CTX *tls_setup(const struct tls_settings *settings, const char *key_file, struct error *error)
{
    SSL_CTX *ssl = SSL_CTX_new(TLS_method());
    struct versions versions;
    if (ssl == NULL) {
        error_set(error, "cannot set up TLS: %s", openssl_reason());
    } else if (choose_versions(settings, &versions, error) != 0 ||
               choose_ciphers(ssl, settings, &versions, error) != 0 ||
               set_identity(ssl, &settings->key_store, key_file, error) != 0 ||
               set_trust(ssl, &settings->trust_store, error) != 0) {
        SSL_CTX_free(ssl);
        ssl = NULL;
    } else {
        set_options(ssl, settings, versions);
    }
    ERR_clear_error();
    return ssl;
}
