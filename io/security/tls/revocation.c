#include "io/security/tls/revocation.h"

#include "core/base/log.h"
#include "io/os/clock.h"
#include "io/security/tls/secret.h"
#include "io/security/tls/store.h"

#include <openssl/err.h>
#include <openssl/http.h>
#include <openssl/x509v3.h>
#include <pthread.h>

enum {
    CACHE_SLOTS = 16,
    CACHE_MS = 30000, /* as long as Java keeps one */
    FETCH_TIMEOUT_S = 5,
    MOST_LIST_BYTES = 16 << 20,
    READ_BYTES = 64 << 10,
    RETRY_PAUSE_MS = 10,
};

struct cached_list {
    char *uri;
    X509_CRL *list; /* NULL if the fetch failed, so that a dead server delays few handshakes */
    int64_t fetched_ms;
};

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct cached_list cache[CACHE_SLOTS];

/* The request is HTTP/1.0, so the body ends with the connection. False if it does not end well. */
static bool read_body(BIO *body, time_t deadline, struct buffer *out)
{
    while (out->size <= MOST_LIST_BYTES && time(NULL) <= deadline) {
        int got = BIO_read(body, buffer_reserve(out, READ_BYTES), READ_BYTES);
        if (got > 0)
            out->size += (size_t)got;
        else if (!BIO_should_retry(body))
            return got == 0;
        else if (BIO_wait(body, deadline, RETRY_PAUSE_MS) <= 0)
            break;
    }
    return false;
}

static int download(const char *uri, struct buffer *out, struct error *error)
{
    time_t deadline = time(NULL) + FETCH_TIMEOUT_S;
    /* Direct, as in Java, whatever $http_proxy says. As a stream, since it need not be ASN.1. */
    BIO *body = OSSL_HTTP_get(uri, "", NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0,
                              MOST_LIST_BYTES, FETCH_TIMEOUT_S);
    bool whole = body != NULL && read_body(body, deadline, out);
    BIO_free_all(body);
    return whole ? 0 : error_set(error, "revocation list %s: it cannot be downloaded", uri);
}

/* DER, as the standard says, or PEM, as `openssl ca` writes it. */
static X509_CRL *decode(struct slice bytes, struct error *error)
{
    const uint8_t *next = bytes.data;
    X509_CRL *list = d2i_X509_CRL(NULL, &next, (long)bytes.size);
    struct store store;
    if (list == NULL && store_parse(bytes, "", STORE_FOR_TRUST, &store, error) == 0) {
        list = sk_X509_CRL_shift(store.revocation_lists);
        store_free(&store);
    }
    return list;
}

static X509_CRL *fetch(const char *uri)
{
    struct buffer bytes = {0};
    struct error error;
    int result;
    if (strncasecmp(uri, "file:", strlen("file:")) == 0)
        result = secret_read_file(uri + strlen("file:"), "revocation list", &bytes, &error);
    else if (strncasecmp(uri, "http:", strlen("http:")) == 0)
        result = download(uri, &bytes, &error);
    else
        result = error_set(&error, "revocation list %s: only http: and file: are supported", uri);

    X509_CRL *list = result == 0 ? decode(buffer_slice(&bytes), &error) : NULL;
    if (result != 0)
        log_warn("%s", error.text);
    else if (list == NULL)
        log_warn("revocation list %s: it is not one", uri);
    buffer_free(&bytes);
    return list;
}

/* Returns a reference, or NULL. */
static X509_CRL *list_at(const char *uri)
{
    pthread_mutex_lock(&cache_lock);
    struct cached_list *slot = &cache[0];
    bool known = false;
    for (size_t i = 0; i < CACHE_SLOTS && !known; i++) {
        known = cache[i].uri != NULL && strcmp(cache[i].uri, uri) == 0;
        if (known || cache[i].fetched_ms < slot->fetched_ms)
            slot = &cache[i];
    }
    if (!known || clock_now_ms() - slot->fetched_ms > CACHE_MS) {
        free(slot->uri);
        X509_CRL_free(slot->list);
        slot->uri = must_strdup(uri);
        slot->list = fetch(uri);
        slot->fetched_ms = clock_now_ms();
    }
    X509_CRL *list = slot->list;
    if (list != NULL)
        X509_CRL_up_ref(list);
    pthread_mutex_unlock(&cache_lock);
    return list;
}

/* Folds one list's word into the verdict so far. A revocation always stands. */
static int consult(int verdict, X509_CRL *list, X509 *certificate, X509 *issuer)
{
    if (list == NULL || verdict == X509_V_ERR_CERT_REVOKED ||
        X509_NAME_cmp(X509_CRL_get_issuer(list), X509_get_issuer_name(certificate)) != 0 ||
        X509_CRL_verify(list, X509_get0_pubkey(issuer)) != 1)
        return verdict;
    X509_REVOKED *entry;
    if (X509_CRL_get0_by_cert(list, &entry, certificate) == 1)
        return X509_V_ERR_CERT_REVOKED;
    /* A delta does not list all that is revoked. */
    if (verdict == X509_V_OK || X509_CRL_get_ext_by_NID(list, NID_delta_crl, -1) >= 0)
        return verdict;
    const ASN1_TIME *expiry = X509_CRL_get0_nextUpdate(list);
    bool current = expiry == NULL || ASN1_TIME_cmp_time_t(expiry, time(NULL)) > 0;
    return current ? X509_V_OK : X509_V_ERR_CRL_HAS_EXPIRED;
}

static bool is_settled(int verdict)
{
    return verdict == X509_V_OK || verdict == X509_V_ERR_CERT_REVOKED;
}

static int consult_point(int verdict, const DIST_POINT_NAME *point, X509 *certificate, X509 *issuer)
{
    if (point == NULL || point->type != 0)
        return verdict;
    for (int i = 0; i < sk_GENERAL_NAME_num(point->name.fullname) && !is_settled(verdict); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(point->name.fullname, i);
        if (name->type != GEN_URI)
            continue;
        const ASN1_STRING *text = name->d.uniformResourceIdentifier;
        char *uri =
            slice_strdup(slice_of(ASN1_STRING_get0_data(text), (size_t)ASN1_STRING_length(text)));
        X509_CRL *list = list_at(uri);
        verdict = consult(verdict, list, certificate, issuer);
        X509_CRL_free(list);
        free(uri);
    }
    return verdict;
}

static int revocation_verdict(X509_STORE_CTX *verification, X509 *certificate, X509 *issuer)
{
    int verdict = X509_V_ERR_UNABLE_TO_GET_CRL;
    STACK_OF(X509_CRL) *lists =
        X509_STORE_CTX_get1_crls(verification, X509_get_issuer_name(certificate));
    for (int i = 0; i < sk_X509_CRL_num(lists); i++)
        verdict = consult(verdict, sk_X509_CRL_value(lists, i), certificate, issuer);
    sk_X509_CRL_pop_free(lists, X509_CRL_free);

    CRL_DIST_POINTS *points =
        X509_get_ext_d2i(certificate, NID_crl_distribution_points, NULL, NULL);
    for (int i = 0; i < sk_DIST_POINT_num(points); i++)
        verdict =
            consult_point(verdict, sk_DIST_POINT_value(points, i)->distpoint, certificate, issuer);
    CRL_DIST_POINTS_free(points);
    return verdict;
}

/* OpenSSL's own check runs before the signatures are verified, which would let any stranger's
 * certificate choose what we fetch. */
int verify_with_revocation(X509_STORE_CTX *verification, void *unused)
{
    (void)unused;
    if (X509_verify_cert(verification) != 1)
        return 0;
    STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(verification);
    for (int depth = sk_X509_num(chain) - 2; depth >= 0; depth--) {
        X509 *certificate = sk_X509_value(chain, depth);
        int verdict =
            revocation_verdict(verification, certificate, sk_X509_value(chain, depth + 1));
        ERR_clear_error();
        if (verdict != X509_V_OK) {
            X509_STORE_CTX_set_error(verification, verdict);
            X509_STORE_CTX_set_error_depth(verification, depth);
            X509_STORE_CTX_set_current_cert(verification, certificate);
            /* Only so that the callback can record the cause. */
            (void)X509_STORE_CTX_get_verify_cb(verification)(0, verification);
            return 0;
        }
    }
    return 1;
}
