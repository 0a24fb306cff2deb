/* The settings for authentication, which must agree with each other. */
#include "core/settings/build.h"
#include "core/settings/untidy.h"

/* The leader checks the ACLs of every member's clients. */
static bool may_serve_tls(const struct settings *s)
{
    for (size_t i = 0; i < s->membership->count; i++) {
        if (s->membership->members[i].secure_port != PORT_NONE)
            return true;
    }
    return s->client.secure.port != PORT_NONE || s->client.port_unification ||
           (s->quorum.reconfig_enabled && s->client_tls.key_store.location != NULL);
}

static void enable_schemes(struct settings *s, const struct settings_sources *from)
{
    s->access.x509_scheme = may_serve_tls(s);
    const char *name;
    size_t cursor = 0;
    for (const struct property *p; (p = sources_next(from, "authProvider.", &cursor, &name));) {
        s->access.sasl_scheme |= untidy_is(p->value, AUTH_PROVIDER("SASL"));
        s->access.x509_scheme |= untidy_is(p->value, AUTH_PROVIDER("X509"));
        s->access.digest_scheme |= untidy_is(p->value, AUTH_PROVIDER("Digest"));
        s->auth.ensemble_scheme |= untidy_is(p->value, AUTH_PROVIDER("Ensemble"));
    }
}

/* Room for `most` names and the NULL after them. */
static const char **new_name_list(struct settings *s, size_t most)
{
    return settings_keep(s, must_zalloc((most + 1) * sizeof(char *)));
}

static void gather_super_users(struct settings *s, const struct settings_sources *from)
{
    const char **users = new_name_list(s, from->file.count + from->flags.count);
    s->sasl.super_users = users;
    const char *name;
    size_t cursor = 0;
    for (const struct property *p; (p = sources_next(from, "superUser", &cursor, &name));) {
        char after = name[strlen("superUser")];
        if ((after == 0 || after == '.') && p->value[0] != 0)
            *users++ = settings_keep(s, must_strdup(p->value));
    }
}

static bool scheme_is_on(const struct settings *s, struct slice scheme)
{
    return slice_is(scheme, "ip") || (slice_is(scheme, "digest") && s->access.digest_scheme) ||
           (slice_is(scheme, "sasl") && s->access.sasl_scheme) ||
           (slice_is(scheme, "x509") && s->access.x509_scheme) ||
           (slice_is(scheme, "ensemble") && s->auth.ensemble_scheme);
}

static int gather_enforced_schemes(struct settings *s, const struct settings_sources *from,
                                   struct error *error)
{
    s->auth.enforce |= s->sasl.required;
    if (!s->auth.enforce)
        return 0;
    const struct property *p = sources_find(from, s->sasl.required ? "sessionRequireClientSASLAuth"
                                                                   : "enforce.auth.schemes");
    struct slice rest = untidy_strip(s->sasl.required ? "sasl" : p != NULL ? p->value : ""), scheme;
    if (rest.size == 0) {
        return property_error(sources_find(from, "enforce.auth.enabled"), error,
                              "needs enforce.auth.schemes too");
    }
    const char **schemes = new_name_list(s, rest.size);
    s->auth.enforced_schemes = schemes;
    while (text_next_part(&rest, ',', &scheme)) {
        if (!scheme_is_on(s, scheme)) {
            return property_error(
                p, error, "the scheme '%.*s' is not available%s", SLICE_ARGS(scheme),
                slice_is(scheme, "sasl") ? "; add authProvider.1=" AUTH_PROVIDER("SASL") : "");
        }
        *schemes++ = settings_keep(s, slice_strdup(scheme));
    }
    return 0;
}

static int check_quorum_sasl(const struct quorum_auth_settings *auth,
                             const struct settings_sources *from, struct error *error)
{
    if (auth->learner_requires_sasl && !auth->sasl_enabled) {
        return property_error(sources_find(from, "quorum.auth.learnerRequireSasl"), error,
                              "needs quorum.auth.enableSasl=true");
    }
    if (auth->server_requires_sasl && !auth->learner_requires_sasl) {
        return property_error(sources_find(from, "quorum.auth.serverRequireSasl"), error,
                              "needs quorum.auth.learnerRequireSasl=true");
    }
    return 0;
}

int settings_apply_security(struct settings *s, const struct settings_sources *from,
                            struct error *error)
{
    enable_schemes(s, from);
    s->prepare.access = s->access;
    gather_super_users(s, from);
    const struct property *context = sources_find(from, "sasl.serverconfig");
    s->sasl.server_context_is_set = context != NULL && context->value[0] != 0;
    /* To Java, -Dkey==file means "this file and no other". */
    if (s->sasl.jaas_file != NULL && s->sasl.jaas_file[0] == '=')
        s->sasl.jaas_file++;

    if (gather_enforced_schemes(s, from, error) < 0)
        return -1;
    if (check_quorum_sasl(&s->quorum.auth, from, error) < 0)
        return settings_defer_refusal(s, "quorum.auth.enableSasl", error);
    return 0;
}
