/* The entries whose values were not taken. One that would be refused passes with a warning if its
 * key has no effect on this server, which is known only once the other keys have been read. */
#include "core/settings/build.h"

#include <fnmatch.h>

static bool is_member(const struct settings *s)
{
    return !s->standalone;
}

static bool has_admin_server(const struct settings *s)
{
    return s->admin.enabled;
}

static bool has_metrics_port(const struct settings *s)
{
    return s->metrics.prometheus;
}

static bool has_secure_port(const struct settings *s)
{
    return s->client.secure.port != PORT_NONE;
}

static bool may_ask_oracle(const struct settings *s)
{
    return !s->standalone && (s->membership->voter_count <= 2 || s->quorum.reconfig_enabled);
}

/* The first pattern that matches a key counts. */
static const struct scope {
    const char *names;
    bool (*is_in_use)(const struct settings *s);
    const char *otherwise;
} scopes[] = {
    {"@(ssl.quorum.*|sslQuorumReloadCertFiles)", settings_use_quorum_stores,
     "neither the members nor the admin server use TLS"},
    {"ssl.*", settings_clients_use_tls, "no client port uses TLS"},
    {"secureClientPortAddress", has_secure_port, "there is no secure client port"},
    {"admin.*", has_admin_server, "the admin server is off"},
    {"metricsProvider.ssl.*", settings_metrics_use_tls, "the metrics port has no TLS"},
    {"metricsProvider.*", has_metrics_port, "there is no metrics port"},
    {"oraclePath", may_ask_oracle, "only an ensemble of two asks an oracle"},
    {"@(initLimit|syncLimit|connectToLearnerMasterLimit|syncEnabled|quorumListenOnAllIPs|"
     "localSessions*|sslQuorum|portUnification|quorum.auth.*|observerMasterPort|multiAddress.*)",
     is_member, "the server is standalone"},
};

static const struct scope *scope_of(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(scopes); i++) {
        if (fnmatch(scopes[i].names, name, FNM_EXTMATCH) == 0)
            return &scopes[i];
    }
    return NULL;
}

static void add_unread(struct settings *s, const char *name, const struct error *cause,
                       bool has_fallback)
{
    struct settings_memory *memory = s->memory;
    memory->unread =
        must_realloc(memory->unread, (memory->unread_count + 1) * sizeof *memory->unread);
    memory->unread[memory->unread_count++] =
        (struct unread_entry){settings_keep(s, must_strdup(name)),
                              settings_keep(s, must_strdup(cause->text)), has_fallback};
}

int settings_defer_refusal(struct settings *s, const char *name, struct error *error)
{
    if (scope_of(name) == NULL)
        return -1;
    add_unread(s, name, error, false);
    return 0;
}

void settings_note_fallback(struct settings *s, const char *name, const struct error *cause)
{
    add_unread(s, name, cause, true);
}

const char *settings_fallback_cause(const struct settings *s, const char *name)
{
    for (size_t i = 0; i < s->memory->unread_count; i++) {
        if (strcmp(s->memory->unread[i].name, name) == 0)
            return s->memory->unread[i].cause;
    }
    return NULL;
}

static int refuse_in_use(const struct settings *s, bool only_of_member, struct error *error)
{
    for (size_t i = 0; i < s->memory->unread_count; i++) {
        const struct unread_entry *entry = &s->memory->unread[i];
        const struct scope *scope = entry->has_fallback ? NULL : scope_of(entry->name);
        if (scope != NULL && (!only_of_member || scope->is_in_use == is_member) &&
            scope->is_in_use(s))
            return error_set(error, "%s", entry->cause);
    }
    return 0;
}

int settings_judge_unread_of_member(const struct settings *s, struct error *error)
{
    return refuse_in_use(s, true, error);
}

int settings_judge_unread(const struct settings *s, struct error *error)
{
    if (refuse_in_use(s, false, error) < 0)
        return -1;
    const struct unread_entry *unread = s->memory->unread;
    for (size_t i = 0; i < s->memory->unread_count; i++) {
        if (!unread[i].has_fallback)
            log_warn("%s; ignored, since %s", unread[i].cause, scope_of(unread[i].name)->otherwise);
    }
    return 0;
}
