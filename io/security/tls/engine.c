/* OpenSSL reads from the caller's slice and writes to the caller's buffer through a BIO of our
 * own, which saves the two copies that a pair of memory BIOs would make. */
#include "io/security/tls/engine.h"

#include "io/security/tls/names.h"
#include "io/security/tls/revocation.h"
#include "io/security/tls/setup.h"

#include <openssl/err.h>
#include <pthread.h>

enum {
    RECORD_TYPE_HANDSHAKE = 22,
    RECORD_MAJOR_VERSION = 3,
    LEAST_READ_BYTES = 256,
};

struct tls_engine {
    struct tls_context *context;
    SSL *ssl; /* made by the first handshake step, to keep that cost off the caller's loop */
    struct tls_peer peer;
    bool verify_host;
    char *subject;
    char *failure;
    struct buffer held; /* input that came behind the end of the handshake */

    /* For the length of one call: */
    struct slice input;
    struct buffer *wire;
    bool starved;
};

static BIO_METHOD *transport;

static int transport_read(BIO *bio, char *to, size_t room, size_t *given)
{
    struct tls_engine *engine = BIO_get_data(bio);
    *given = LESSER(room, engine->input.size);
    slice_copy(to, slice_of(engine->input.data, *given));
    engine->input = slice_from(engine->input, *given);
    engine->starved = *given == 0;
    if (engine->starved)
        BIO_set_retry_read(bio);
    else
        BIO_clear_retry_flags(bio);
    return !engine->starved;
}

static int transport_write(BIO *bio, const char *bytes, size_t size, size_t *taken)
{
    struct tls_engine *engine = BIO_get_data(bio);
    buffer_append(engine->wire, slice_of(bytes, size));
    *taken = size;
    return 1;
}

static long transport_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void define_transport(void)
{
    transport = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "tls_engine");
    ASSERT(transport != NULL);
    BIO_meth_set_read_ex(transport, transport_read);
    BIO_meth_set_write_ex(transport, transport_write);
    BIO_meth_set_ctrl(transport, transport_control);
}

static int check_certificate(int trusted, X509_STORE_CTX *verification)
{
    const SSL *ssl = X509_STORE_CTX_get_ex_data(verification, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct tls_engine *engine = SSL_get_app_data(ssl);
    X509 *certificate = X509_STORE_CTX_get_current_cert(verification);
    struct error error;
    if (!trusted) {
        error_set(&error, "%s",
                  X509_verify_cert_error_string(X509_STORE_CTX_get_error(verification)));
    } else if (X509_STORE_CTX_get_error_depth(verification) > 0 || !engine->verify_host ||
               certificate_check_host(certificate, &engine->peer, &error) == 0) {
        return 1;
    } else {
        X509_STORE_CTX_set_error(verification, X509_V_ERR_HOSTNAME_MISMATCH);
        const char *prefix = tls_context_settings(engine->context)->key_prefix;
        if (prefix[0] != 0)
            error_set(&error, "%s (%s%s=false would accept it)", error.text, prefix,
                      engine->peer.dialled_host != NULL ? "hostnameVerification"
                                                        : "clientHostnameVerification");
    }
    if (certificate != NULL && engine->failure == NULL) {
        char *subject = distinguished_name(X509_get_subject_name(certificate));
        engine->failure = must_format("the certificate of %s is refused: %s", subject, error.text);
        free(subject);
    }
    return 0;
}

static void begin(struct tls_engine *engine)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, define_transport);

    SSL_CTX *current = tls_context_acquire(engine->context);
    SSL *ssl = engine->ssl = SSL_new(current);
    SSL_CTX_free(current);
    BIO *bio = BIO_new(transport);
    ASSERT(ssl != NULL && bio != NULL);
    BIO_set_data(bio, engine);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_app_data(ssl, engine);

    const char *host = engine->peer.dialled_host;
    union address literal;
    if (host == NULL) {
        SSL_set_verify(ssl, SSL_get_verify_mode(ssl), check_certificate);
        SSL_set_accept_state(ssl);
        return;
    }
    SSL_set_verify(ssl, SSL_VERIFY_PEER, check_certificate);
    if (!address_parse(host, 0, &literal))
        SSL_set_tlsext_host_name(ssl, host);
    SSL_set_connect_state(ssl);
}

bool tls_begins(struct slice first_bytes)
{
    ASSERT(first_bytes.size >= TLS_SNIFF_BYTES);
    return first_bytes.data[0] == RECORD_TYPE_HANDSHAKE &&
           first_bytes.data[1] == RECORD_MAJOR_VERSION;
}

struct tls_engine *tls_accept(struct tls_context *context, const struct sockaddr *peer)
{
    const struct tls_settings *settings = tls_context_settings(context);
    struct tls_engine *engine = must_zalloc(sizeof *engine);
    engine->context = context;
    engine->verify_host = settings->verify_host_names && settings->verify_client_host_names;
    engine->peer.allow_reverse_dns = settings->allow_reverse_dns;
    if (peer != NULL) {
        union address *address = &engine->peer.address;
        address->any.sa_family = peer->sa_family;
        memcpy(address, peer, address_size(address));
        *address = address_unmapped(address);
    }
    return engine;
}

struct tls_engine *tls_connect(struct tls_context *context, const char *host,
                               const struct sockaddr *peer)
{
    struct tls_engine *engine = tls_accept(context, peer);
    engine->verify_host = tls_context_settings(context)->verify_host_names;
    engine->peer.dialled_host = must_strdup(host);
    return engine;
}

void tls_engine_free(struct tls_engine *engine)
{
    if (engine == NULL)
        return;
    SSL_free(engine->ssl);
    buffer_free(&engine->held);
    free(engine->peer.dialled_host);
    free(engine->subject);
    free(engine->failure);
    free(engine);
}

static enum tls_status fail(struct tls_engine *engine)
{
    const char *reason = openssl_reason();
    if (engine->failure == NULL)
        engine->failure = must_strdup(reason);
    return TLS_FAILED;
}

enum tls_status tls_handshake(struct tls_engine *engine, struct slice input, struct buffer *wire)
{
    if (engine->failure != NULL)
        return TLS_FAILED;
    if (engine->ssl == NULL)
        begin(engine);
    engine->input = input;
    engine->wire = wire;
    engine->starved = false;
    if (SSL_do_handshake(engine->ssl) != 1)
        return engine->starved ? TLS_NEEDS_INPUT : fail(engine);

    buffer_append(&engine->held, engine->input);
    X509 *certificate = SSL_get0_peer_certificate(engine->ssl);
    if (certificate != NULL && engine->subject == NULL)
        engine->subject = distinguished_name(X509_get_subject_name(certificate));
    /* From here on, one read takes many records. */
    SSL_set_read_ahead(engine->ssl, 1);
    return TLS_OK;
}

static enum tls_status drain(struct tls_engine *engine, struct slice input, struct buffer *plain)
{
    engine->input = input;
    engine->starved = false;
    buffer_reserve(plain, input.size);
    /* Stopping when nothing is left saves a last, empty read. */
    while (engine->input.size > 0 || SSL_has_pending(engine->ssl)) {
        uint8_t *room = buffer_reserve(plain, LEAST_READ_BYTES);
        size_t got;
        if (SSL_read_ex(engine->ssl, room, plain->capacity - plain->size, &got) == 1)
            plain->size += got;
        else if (engine->starved)
            break;
        else
            return SSL_get_error(engine->ssl, 0) == SSL_ERROR_ZERO_RETURN ? TLS_CLOSED
                                                                          : fail(engine);
    }
    return TLS_OK;
}

enum tls_status tls_decrypt(struct tls_engine *engine, struct slice input, struct buffer *plain,
                            struct buffer *wire)
{
    if (UNLIKELY(engine->failure != NULL))
        return TLS_FAILED;
    engine->wire = wire;
    if (LIKELY(engine->held.data == NULL))
        return drain(engine, input, plain);
    buffer_append(&engine->held, input);
    enum tls_status status = drain(engine, buffer_slice(&engine->held), plain);
    buffer_free(&engine->held);
    return status;
}

enum tls_status tls_encrypt(struct tls_engine *engine, struct slice plain, struct buffer *wire)
{
    if (UNLIKELY(engine->failure != NULL))
        return TLS_FAILED;
    engine->input = SLICE_NULL;
    engine->wire = wire;
    size_t taken;
    if (plain.size == 0 || SSL_write_ex(engine->ssl, plain.data, plain.size, &taken) == 1)
        return TLS_OK;
    return fail(engine);
}

void tls_shutdown(struct tls_engine *engine, struct buffer *wire)
{
    if (engine->ssl == NULL || engine->failure != NULL || !SSL_is_init_finished(engine->ssl))
        return;
    engine->input = SLICE_NULL;
    engine->wire = wire;
    if (SSL_shutdown(engine->ssl) < 0)
        ERR_clear_error();
}

const char *tls_peer_subject(const struct tls_engine *engine)
{
    return engine->subject;
}

const char *tls_failure(const struct tls_engine *engine)
{
    return engine->failure != NULL ? engine->failure : "the peer closed the connection";
}

bool tls_peer_is_accepted_by(const struct tls_engine *engine, struct tls_context *other)
{
    X509 *certificate = SSL_get0_peer_certificate(engine->ssl);
    if (certificate == NULL)
        return false;
    const struct tls_settings *settings = tls_context_settings(other);
    SSL_CTX *current = tls_context_acquire(other);
    X509_STORE_CTX *verification = X509_STORE_CTX_new();
    ASSERT(verification != NULL);
    bool accepted = X509_STORE_CTX_init(verification, SSL_CTX_get_cert_store(current), certificate,
                                        SSL_get_peer_cert_chain(engine->ssl)) == 1 &&
                    X509_STORE_CTX_set_default(verification, "ssl_client") == 1 &&
                    (settings->check_revocation ? verify_with_revocation(verification, NULL)
                                                : X509_verify_cert(verification)) == 1;
    X509_STORE_CTX_free(verification);
    SSL_CTX_free(current);
    ERR_clear_error();

    const struct tls_peer peer = {engine->peer.address, NULL, settings->allow_reverse_dns};
    struct error error;
    return accepted && (!settings->verify_host_names || !settings->verify_client_host_names ||
                        certificate_check_host(certificate, &peer, &error) == 0);
}
