/* The key stores and trust stores, and which of them the other settings need. */
#include "core/settings/build.h"

static int settle_store_type(struct tls_store *store, const char *prefix, const char *kind,
                             bool in_use, const struct settings_sources *from, struct error *error)
{
    if (store->location == NULL || store->type != TLS_STORE_BY_EXTENSION)
        return 0;
    const char *dot = strrchr(store->location, '.');
    const char *extension = dot != NULL ? dot + 1 : "";
    if (strcasecmp(extension, "jks") == 0)
        store->type = TLS_STORE_JKS;
    else if (strcasecmp(extension, "pem") == 0)
        store->type = TLS_STORE_PEM;
    else if (strcasecmp(extension, "p12") == 0)
        store->type = TLS_STORE_PKCS12;
    if (store->type != TLS_STORE_BY_EXTENSION || !in_use)
        return 0;

    char *name = must_format("%s%s.location", prefix, kind);
    const struct property *p = sources_find(from, name);
    free(name);
    if (strcasecmp(extension, "bcfks") == 0)
        return property_error(p, error, "BCFKS stores are not supported yet; convert it to PKCS12");
    return property_error(p, error, "the name does not end in .jks, .pem or .p12, so set %s%s.type",
                          prefix, kind);
}

/* ZooKeeper trusts the JVM's store where it has none of its own. */
static int adopt_java_trust_store(struct settings *s, struct tls_store *store,
                                  const struct settings_sources *from, struct error *error)
{
    const struct property *location = properties_find(&from->flags, JAVA_TRUST_STORE);
    const struct property *password = properties_find(&from->flags, JAVA_TRUST_STORE "Password");
    const struct property *type = properties_find(&from->flags, JAVA_TRUST_STORE "Type");
    if (location == NULL || location->value[0] == 0 || strcmp(location->value, "NONE") == 0)
        return 0;
    bool jks = type != NULL && strcasecmp(type->value, "JKS") == 0;
    if (type != NULL && !jks && type->value[0] != 0 && strcasecmp(type->value, "PKCS12") != 0)
        return property_error(type, error, "only JKS and PKCS12 are supported");
    *store = (struct tls_store){
        .location = settings_keep(s, must_strdup(location->value)),
        .password = password != NULL ? settings_keep(s, must_strdup(password->value)) : NULL,
        .type = jks ? TLS_STORE_JKS : TLS_STORE_PKCS12,
        .password_optional = true,
    };
    return 0;
}

/* The keys that make a set of TLS settings matter, or NULL. */
struct tls_users {
    const char *of_keys;
    const char *of_trust;
};

static int settle_tls(struct settings *s, struct tls_settings *tls, struct tls_users users,
                      const struct settings_sources *from, struct error *error)
{
    tls->verify_client_host_names &= tls->verify_host_names;
    if (users.of_trust != NULL && tls->trust_store.location == NULL &&
        adopt_java_trust_store(s, &tls->trust_store, from, error) < 0)
        return -1;
    bool in_use = users.of_keys != NULL;
    if (settle_store_type(&tls->key_store, tls->key_prefix, "keyStore", in_use, from, error) < 0)
        return -1;
    return settle_store_type(&tls->trust_store, tls->key_prefix, "trustStore", in_use, from, error);
}

static struct tls_users client_tls_users(const struct settings *s)
{
    const char *user = s->client.port_unification ? "client.portUnification" : NULL;
    if (s->client.secure.port != PORT_NONE)
        user = "secureClientPort";
    return (struct tls_users){user,
                              s->client_tls.client_auth != TLS_CLIENT_AUTH_NONE ? user : NULL};
}

bool settings_admin_tls(const struct settings *s, struct tls_settings *out)
{
    *out = s->quorum_tls;
    out->client_auth = s->admin.need_client_auth ? TLS_CLIENT_AUTH_NEED : TLS_CLIENT_AUTH_NONE;
    out->verify_client_host_names = false;
    return s->admin.enabled && (s->admin.force_https || s->admin.port_unification);
}

static struct tls_users quorum_tls_users(const struct settings *s)
{
    struct tls_users users = {0};
    struct tls_settings admin;
    if (settings_admin_tls(s, &admin)) {
        users.of_keys = s->admin.force_https ? "admin.forceHttps" : "admin.portUnification";
        users.of_trust = s->admin.need_client_auth ? "admin.needClientAuth" : NULL;
    }
    if (!s->standalone && (s->quorum.tls || s->quorum.port_unification)) {
        users.of_keys = s->quorum.tls ? "sslQuorum" : "portUnification";
        /* A member that dials verifies, whatever its clientAuth. */
        if (s->quorum.tls || s->quorum_tls.client_auth != TLS_CLIENT_AUTH_NONE)
            users.of_trust = users.of_keys;
    }
    return users;
}

static struct tls_users metrics_tls_users(const struct settings *s)
{
    const char *user = settings_metrics_use_tls(s) ? "metricsProvider.httpsPort" : NULL;
    return (struct tls_users){user,
                              s->metrics.tls.client_auth != TLS_CLIENT_AUTH_NONE ? user : NULL};
}

bool settings_clients_use_tls(const struct settings *s)
{
    /* A reconfig can open a secure port later. */
    return client_tls_users(s).of_keys != NULL ||
           (s->quorum.reconfig_enabled && s->client_tls.key_store.location != NULL);
}

bool settings_use_quorum_stores(const struct settings *s)
{
    return quorum_tls_users(s).of_keys != NULL;
}

int settings_apply_stores(struct settings *s, const struct settings_sources *from,
                          struct error *error)
{
    if (settings_judge_unread(s, error) < 0)
        return -1;
    if (s->standalone && s->quorum.tls)
        property_warn(sources_find(from, "sslQuorum"), "ignored, since the server is standalone");
    if (settle_tls(s, &s->client_tls, client_tls_users(s), from, error) < 0 ||
        settle_tls(s, &s->metrics.tls, metrics_tls_users(s), from, error) < 0)
        return -1;
    return settle_tls(s, &s->quorum_tls, quorum_tls_users(s), from, error);
}

static int check_stores(const struct tls_settings *tls, struct tls_users users,
                        const struct settings_sources *from, struct error *error)
{
    const char *user = NULL;
    if (users.of_keys != NULL && tls->key_store.location == NULL) {
        user = users.of_keys;
        error_set(error, "needs %skeyStore.location too", tls->key_prefix);
    } else if (users.of_trust != NULL && tls->trust_store.location == NULL) {
        user = users.of_trust;
        error_set(error, "needs %strustStore.location too, to say whose certificates to accept",
                  tls->key_prefix);
    }
    if (user == NULL)
        return 0;
    const struct property *p = sources_find(from, user);
    return p != NULL ? property_error(p, error, "%s", error->text)
                     : error_set(error, "%s: the secure client port in the server line %s",
                                 from->origin, error->text);
}

static void drop_unification(bool *unified, const char *name, const struct tls_settings *tls,
                             const struct settings_sources *from)
{
    if (!*unified || tls->key_store.location != NULL)
        return;
    *unified = false;
    property_warn(sources_find(from, name),
                  "without %skeyStore.location, only plain text is accepted", tls->key_prefix);
}

int settings_check_stores(struct settings *s, const struct settings_sources *from,
                          struct error *error)
{
    drop_unification(&s->client.port_unification, "client.portUnification", &s->client_tls, from);
    drop_unification(&s->quorum.port_unification, "portUnification", &s->quorum_tls, from);
    if (check_stores(&s->client_tls, client_tls_users(s), from, error) < 0 ||
        check_stores(&s->metrics.tls, metrics_tls_users(s), from, error) < 0)
        return -1;
    return check_stores(&s->quorum_tls, quorum_tls_users(s), from, error);
}
