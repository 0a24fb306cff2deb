/* The members, and this server's place among them. */
#include "core/membership/parse.h"
#include "core/settings/build.h"

#include <inttypes.h>

/* The version is the hexadecimal end of the file's name, if it has one. */
static int64_t version_in_name(const char *path)
{
    const char *dot = strrchr(path, '.');
    int64_t version;
    bool versioned = dot != NULL && text_to_integer(slice_text(dot + 1), 16, &version);
    return versioned && version > 0 ? version : 0;
}

static int check_dynamic_split(const struct settings_sources *from, struct error *error)
{
    for (size_t i = 0; i < from->file.count; i++) {
        if (is_membership_key(&from->file.items[i]))
            return property_error(&from->file.items[i], error, "belongs in the dynamicConfigFile");
    }
    const struct property *version = properties_find(&from->dynamic, "version");
    if (version != NULL)
        return property_error(version, error, "belongs at the end of this file's name, not in it");
    return 0;
}

static int check_member_counts(const struct settings *s, const char *origin, struct error *error)
{
    const struct membership *m = s->membership;
    if (s->standalone && m->count > m->voter_count)
        return error_set(error, "%s: observers need an ensemble of participants to follow", origin);
    if (!s->standalone && m->voter_count == 0)
        return error_set(error,
                         "%s: standaloneEnabled=false needs a server.N line for at least "
                         "one participant",
                         origin);
    /* An emptied file must not turn a member into a server on its own. */
    if (s->dynamic_config_path != NULL && m->count == 0)
        return error_set(error, "%s: has no server.N lines", origin);
    if (m->hierarchical && m->weighty_groups == 0)
        return error_set(error, "%s: no group has any weight, so there can be no quorum", origin);
    if (s->standalone && m->count == 1)
        log_warn("%s: running standalone; an ensemble of one needs standaloneEnabled=false",
                 origin);
    return 0;
}

int settings_apply_membership(struct settings *s, const struct settings_sources *from,
                              struct error *error)
{
    bool dynamic = s->dynamic_config_path != NULL;
    if (dynamic && check_dynamic_split(from, error) < 0)
        return -1;
    struct membership *m;
    if (membership_from_properties(dynamic ? &from->dynamic : &from->file, !dynamic, &m, error))
        return -1;
    if (dynamic)
        m->version = version_in_name(s->dynamic_config_path);
    s->membership = settings_keep(s, m);
    s->standalone = s->quorum.standalone_enabled && m->voter_count <= 1;

    if (check_member_counts(s, dynamic ? s->dynamic_config_path : from->origin, error) < 0)
        return -1;
    if (!s->standalone && (s->quorum.init_limit_ticks == 0 || s->quorum.sync_limit_ticks == 0)) {
        return error_set(error, "%s: %s is not set, and an ensemble needs it", from->origin,
                         s->quorum.init_limit_ticks == 0 ? "initLimit" : "syncLimit");
    }
    s->session.local &= !s->standalone;
    s->prepare.local_sessions = s->session.local;
    return settings_apply_stores(s, from, error);
}

static const struct property *line_of(const struct settings *s, const struct settings_sources *from,
                                      int64_t id)
{
    const struct properties *set = s->dynamic_config_path != NULL ? &from->dynamic : &from->file;
    for (size_t i = set->count; i-- > 0;) {
        const struct property *p = &set->items[i];
        if (property_starts_with(p, "server.") && strtoll(strchr(p->key, '.') + 1, NULL, 10) == id)
            return p;
    }
    UNREACHABLE();
}

static int adopt_client_address(struct settings *s, const struct property *line,
                                const struct member *me, struct error *error)
{
    struct listen_address *plain = &s->client.plain;
    if (me->client_port == PORT_NONE)
        return 0;
    if (plain->port != PORT_NONE && plain->port != me->client_port) {
        return property_error(line, error, "its client port is %d, but clientPort is %d",
                              me->client_port, plain->port);
    }
    /* Two names, or a name and an address, may well mean the same. */
    if (plain->host != NULL && strcasecmp(plain->host, me->client_host) != 0 &&
        (host_is_wildcard(me->client_host) ||
         (host_is_address(plain->host) && host_is_address(me->client_host)))) {
        return property_error(line, error, "its client address is %s, but clientPortAddress is %s",
                              me->client_host, plain->host);
    }
    plain->host = host_is_wildcard(me->client_host) ? NULL : me->client_host;
    plain->port = me->client_port;
    return 0;
}

static bool addresses_clash(struct listen_address a, struct listen_address b)
{
    if (a.port <= 0 || a.port != b.port)
        return false;
    return a.host == NULL || b.host == NULL || host_is_wildcard(a.host) ||
           host_is_wildcard(b.host) || strcasecmp(a.host, b.host) == 0;
}

/* `line` and `me` are NULL on a server that has no quorum ports. */
static int check_own_ports(const struct settings *s, const struct settings_sources *from,
                           const struct property *line, const struct member *me,
                           struct error *error)
{
    const char *host = me != NULL && !s->quorum.listen_on_all_addresses ? me->host : NULL;
    const struct listen_address off = {NULL, PORT_NONE};
    /* In the order in which they are opened. A member goes on without an HTTP port that is taken.
     */
    const struct {
        const char *name;
        struct listen_address address;
        const struct property *source;
        bool optional;
    } listeners[] = {
        {"the client port", s->client.plain, NULL, false},
        {"secureClientPort", s->client.secure, sources_find(from, "secureClientPort"), false},
        {"the admin port", s->admin.enabled ? s->admin.address : off,
         sources_find(from, "admin.serverPort"), !s->standalone},
        {"the metrics port", s->metrics.prometheus ? s->metrics.address : off,
         sources_find(from, "metricsProvider.httpPort"), !s->standalone},
        {"the quorum port", {host, me != NULL ? me->quorum_port : PORT_NONE}, line, false},
        {"the election port", {host, me != NULL ? me->election_port : PORT_NONE}, line, false},
    };
    for (size_t i = 1; i < ARRAY_COUNT(listeners); i++) {
        for (size_t j = 0; j < i && !listeners[i].optional; j++) {
            if (!addresses_clash(listeners[i].address, listeners[j].address))
                continue;
            error_set(error, "%s and %s are both %d; they must differ", listeners[j].name,
                      listeners[i].name, listeners[i].address.port);
            if (listeners[i].source == NULL)
                return error_set(error, "%s: %s", from->origin, error->text);
            return property_error(listeners[i].source, error, "%s", error->text);
        }
    }
    return 0;
}

static int32_t shared_port(const struct member *a, const struct member *b)
{
    if (strcasecmp(a->host, b->host) != 0)
        return PORT_NONE;
    if (a->quorum_port == b->quorum_port || a->quorum_port == b->election_port)
        return a->quorum_port;
    if (a->election_port == b->quorum_port || a->election_port == b->election_port)
        return a->election_port;
    return PORT_NONE;
}

static int check_neighbours(const struct settings *s, const struct property *line,
                            const struct member *me, struct error *error)
{
    const struct membership *m = s->membership;
    for (const struct member *other = m->members; other < m->members + m->count; other++) {
        if (other == me || shared_port(me, other) == PORT_NONE)
            continue;
        property_error(line, error, "server.%" PRId64 " uses port %d on %s too", other->id,
                       shared_port(me, other), me->host);
        /* What the ensemble has committed can only be mended by a member that starts. */
        if (m->version == 0)
            return -1;
        log_warn("%s", error->text);
    }
    return 0;
}

static int join_ensemble(struct settings *s, const struct settings_sources *from,
                         const struct property *line, const struct member *me, struct error *error)
{
    s->my_id = me->id;
    /* The id is the top byte of each session id, and 0xFF there marks a TTL node. */
    if (s->tree.extended_types && me->id > 254)
        return property_error(line, error, "with extendedTypesEnabled, ids go up to 254");
    if (me->id < 0 || me->id > 255)
        property_warn(line,
                      "session ids hold only the low byte of a member's id; keep those apart");

    const struct property *type = properties_find(&from->file, "peerType");
    if (type != NULL && (strcasecmp(type->value, "observer") == 0) != me->observer)
        property_warn(type, "ignored, since the line %s gives another role", line->key);
    if (check_own_ports(s, from, line, me, error) < 0)
        return -1;
    return check_neighbours(s, line, me, error);
}

int settings_apply_identity(struct settings *s, const struct settings_sources *from,
                            const struct member *me, struct error *error)
{
    const struct property *line = me != NULL ? line_of(s, from, me->id) : NULL;
    if (me != NULL && adopt_client_address(s, line, me, error) < 0)
        return -1;
    if (s->standalone)
        s->membership = settings_keep(s, membership_of_one(0));
    if (me != NULL && !s->standalone)
        return join_ensemble(s, from, line, me, error);
    return check_own_ports(s, from, NULL, NULL, error);
}
