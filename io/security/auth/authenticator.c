#include "io/security/auth/authenticator.h"

#include "core/acl/access.h"
#include "core/settings/settings.h"
#include "core/wire/protocol.h"
#include "core/wire/writer.h"
#include "io/os/address.h"
#include "io/security/sasl/exchange.h"
#include "io/security/sasl/principal.h"
#include "io/security/tls/context.h"
#include "io/security/tls/secret.h"

#include <openssl/err.h>
#include <openssl/evp.h>

static const struct sasl_service client_service = {"zookeeper", "zk-sasl-md5"};

struct authenticator {
    const struct settings *settings;
    EVP_MD *digest; /* NULL if that scheme is off */
    struct tls_context *tls;
    struct sasl_login *login; /* NULL without a JAAS section */
    struct name_map *names;
    bool sasl_required;
};

static bool list_has(const char *const *list, const char *wanted)
{
    while (*list != NULL && strcmp(*list, wanted) != 0)
        list++;
    return *list != NULL;
}

static int open_digest(struct authenticator *auth, struct error *error)
{
    const char *name = auth->settings->auth.digest_algorithm;
    if (!auth->settings->access.digest_scheme)
        return 0;
    auth->digest = EVP_MD_fetch(NULL, strcasecmp(name, "SHA") == 0 ? "SHA1" : name, NULL);
    ERR_clear_error();
    if (auth->digest == NULL || EVP_MD_get_size(auth->digest) <= 0)
        return error_set(error, "DigestAuthenticationProvider.digestAlg: %s is not supported",
                         name);
    return 0;
}

static int open_tls(struct authenticator *auth, struct error *error)
{
    const struct client_settings *client = &auth->settings->client;
    if (client->secure.port == PORT_NONE && !client->port_unification)
        return 0;
    auth->tls = tls_context_open(&auth->settings->client_tls, error);
    return auth->tls != NULL ? 0 : -1;
}

static void warn_of_no_login(const struct authenticator *auth)
{
    const struct sasl_settings *sasl = &auth->settings->sasl;
    bool only_way_in = auth->sasl_required && auth->settings->auth.enforced_schemes[1] == NULL;
    const char *outcome =
        only_way_in ? "no client can use SASL, and every one is refused" : "no client can use SASL";
    if (sasl->jaas_file == NULL)
        log_warn("java.security.auth.login.config is not set, so %s", outcome);
    else
        log_warn("JAAS file %s has no section %s, so %s", sasl->jaas_file, sasl->server_context,
                 outcome);
}

static int open_sasl(struct authenticator *auth, struct error *error)
{
    const struct settings *settings = auth->settings;
    const struct sasl_settings *sasl = &settings->sasl;
    auth->sasl_required =
        settings->auth.enforce && list_has(settings->auth.enforced_schemes, "sasl");
    if (sasl_login_open(settings, sasl->server_context, SASL_ACCEPTS, sasl->server_context_is_set,
                        &auth->login, error) != 0)
        return -1;
    if (auth->login == NULL) {
        if (settings->access.sasl_scheme)
            warn_of_no_login(auth);
        return 0;
    }
    auth->login->super_password = sasl->super_password;
    auth->names = name_map_make(
        (struct name_map_options){
            .rules = sasl->auth_to_local,
            .remove_host = sasl->remove_host_from_principal,
            .remove_realm = sasl->remove_realm_from_principal,
        },
        error);
    return auth->names != NULL ? 0 : -1;
}

struct authenticator *authenticator_open(const struct settings *settings, struct error *error)
{
    struct authenticator *auth = must_zalloc(sizeof *auth);
    auth->settings = settings;
    /* TLS comes last, since it may start a thread. */
    if (open_digest(auth, error) == 0 && open_sasl(auth, error) == 0 && open_tls(auth, error) == 0)
        return auth;
    authenticator_free(auth);
    return NULL;
}

void authenticator_free(struct authenticator *auth)
{
    if (auth == NULL)
        return;
    tls_context_free(auth->tls);
    name_map_free(auth->names);
    sasl_login_free(auth->login);
    EVP_MD_free(auth->digest);
    free(auth);
}

static bool is_usable(const struct tls_store *store)
{
    return store->location != NULL && store->type != TLS_STORE_BY_EXTENSION;
}

int authenticator_start_tls(struct authenticator *auth, struct error *error)
{
    const struct tls_settings *settings = &settings_current(auth->settings)->client_tls;
    if (auth->tls != NULL)
        return 0;
    if (!is_usable(&settings->key_store))
        return error_set(error, "it needs ssl.keyStore.location, and a known type of store");
    if (!is_usable(&settings->trust_store) &&
        (settings->trust_store.location != NULL || settings->client_auth != TLS_CLIENT_AUTH_NONE))
        return error_set(error, "it needs ssl.trustStore.location, and a known type of store");
    struct tls_context *tls = tls_context_open(settings, error);
    STORE_RELEASE(auth->tls, tls);
    return tls != NULL ? 0 : -1;
}

struct tls_context *authenticator_tls(const struct authenticator *auth)
{
    return LOAD_ACQUIRE(auth->tls);
}

static void add(struct buffer *identities, const char *scheme, struct slice id)
{
    identities_add(identities, (struct identity){slice_text(scheme), id});
}

void auth_add_address(const struct sockaddr *peer, struct buffer *identities)
{
    union address address = {.any.sa_family = peer->sa_family};
    memcpy(&address, peer, address_size(&address));
    struct address_text host = address_host_text(&address);
    add(identities, "ip", slice_text(host.text));
}

void auth_add_certificate(const struct authenticator *auth, const char *subject,
                          struct buffer *identities)
{
    const char *super_user = auth->settings->auth.x509_super_user;
    if (subject == NULL)
        return;
    if (super_user != NULL && strcmp(subject, super_user) == 0)
        add(identities, "super", slice_text(subject));
    add(identities, "x509", slice_text(subject));
}

static enum auth_verdict add_digest(const struct authenticator *auth, struct slice credential,
                                    struct buffer *identities)
{
    uint8_t hash[EVP_MAX_MD_SIZE];
    unsigned hash_bytes;
    if (slice_is_null(credential) ||
        !EVP_Digest(credential.data, credential.size, hash, &hash_bytes, auth->digest, NULL))
        return AUTH_FAILED;
    const uint8_t *colon = memchr(credential.data, ':', credential.size);
    size_t user_bytes = colon != NULL ? (size_t)(colon - credential.data) : credential.size;

    struct buffer id = {0};
    buffer_append(&id, slice_of(credential.data, user_bytes));
    buffer_append(&id, slice_text(":"));
    id.size += (size_t)EVP_EncodeBlock(buffer_reserve(&id, 2 * sizeof hash), hash, (int)hash_bytes);

    bool fits = identities->size + id.size <= AUTH_MOST_IDENTITY_BYTES;
    if (fits && secret_equal(buffer_slice(&id), slice_text(auth->settings->auth.super_digest)))
        add(identities, "super", slice_text(""));
    if (fits)
        add(identities, "digest", buffer_slice(&id));
    buffer_free(&id);
    return fits ? AUTH_ACCEPTED : AUTH_FAILED;
}

bool auth_checks_ensemble_name(const struct authenticator *auth, struct slice name)
{
    return auth->settings->auth.ensemble_names != NULL && name.size > 0;
}

static enum auth_verdict check_ensemble(const struct authenticator *auth, struct slice wanted)
{
    if (!auth_checks_ensemble_name(auth, wanted))
        return AUTH_ACCEPTED;
    const char *names = auth->settings->auth.ensemble_names;
    while (*(names += strspn(names, ", \t")) != 0) {
        struct slice name = slice_of(names, strcspn(names, ","));
        names += name.size;
        while (name.data[name.size - 1] == ' ' || name.data[name.size - 1] == '\t')
            name.size--;
        if (slice_equal(name, wanted))
            return AUTH_ACCEPTED;
    }
    return AUTH_CLOSE;
}

enum auth_verdict auth_add_credential(const struct authenticator *auth, struct slice scheme,
                                      struct slice credential, struct buffer *identities)
{
    const struct auth_settings *settings = &auth->settings->auth;
    if (slice_is(scheme, "digest") && auth->digest != NULL)
        return add_digest(auth, credential, identities);
    if (slice_is(scheme, "ensemble") && settings->ensemble_scheme)
        return check_ensemble(auth, credential);
    /* These two come with the connection: a request can only confirm them. */
    if (slice_is(scheme, "ip") ||
        (slice_is(scheme, "x509") && identities_have_scheme(buffer_slice(identities), scheme)))
        return AUTH_ACCEPTED;
    return AUTH_FAILED;
}

void auth_sasl_step(const struct authenticator *auth, struct auth_sasl *sasl, struct slice token)
{
    struct buffer reply = {0};
    enum sasl_status status = SASL_DONE;
    if (auth->login != NULL) {
        if (sasl->exchange == NULL)
            sasl->exchange = sasl_accept(auth->login, client_service);
        bool failed_before = sasl->exchange->status == SASL_FAILED;
        status = sasl_step(sasl->exchange, token, &reply);
        sasl->failure =
            status == SASL_FAILED && !failed_before ? sasl->exchange->failure.text : NULL;
    }

    sasl->body.size = 0;
    bool has_token = status == SASL_CONTINUE || (status == SASL_DONE && reply.size > 0);
    put_slice(&sasl->body, has_token ? buffer_slice(&reply) : SLICE_NULL);
    buffer_free(&reply);

    sasl->close = status == SASL_FAILED &&
                  (auth->sasl_required || !auth->settings->sasl.allow_failed_clients);
    sasl->error = !sasl->close          ? ZK_OK
                  : auth->sasl_required ? ZK_SESSION_CLOSED_REQUIRE_AUTH
                                        : ZK_AUTH_FAILED;
}

void auth_add_sasl(const struct authenticator *auth, const struct auth_sasl *sasl,
                   struct buffer *identities)
{
    if (sasl->exchange == NULL || sasl->exchange->status != SASL_DONE)
        return;
    /* Only who it proved to be counts, never who it asked to act as. */
    char *id = name_map_apply(auth->names, sasl->exchange->authenticated);
    add(identities, "sasl", slice_text(id));
    if (id[0] != 0 && list_has(auth->settings->sasl.super_users, id))
        add(identities, "super", slice_text(""));
    free(id);
}

void auth_sasl_free(struct auth_sasl *sasl)
{
    sasl_exchange_free(sasl->exchange);
    buffer_free(&sasl->body);
    *sasl = (struct auth_sasl){0};
}

bool auth_is_sufficient(const struct authenticator *auth, struct slice identities)
{
    const struct auth_settings *settings = &auth->settings->auth;
    if (!settings->enforce)
        return true;
    for (const char *const *scheme = settings->enforced_schemes; *scheme != NULL; scheme++) {
        if (identities_have_scheme(identities, slice_text(*scheme)))
            return true;
    }
    return false;
}
