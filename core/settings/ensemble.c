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

static void report_multi_address(const struct settings *s, const struct settings_sources *from)
{
    const struct member *member = membership_find_multi_address(s->membership);
    bool is_flag = properties_find(&from->flags, ZOOKEEPER_PREFIX "multiAddress.enabled") != NULL;
    if (member != NULL && !(is_flag && s->quorum.multi_address))
        log_warn("%s: server.%" PRId64 " has several addresses, so going back to ZooKeeper will "
                 "need -Dzookeeper.multiAddress.enabled=true",
                 from->origin, member->id);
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

    if (settings_judge_unread_of_member(s, error) < 0 ||
        check_member_counts(s, dynamic ? s->dynamic_config_path : from->origin, error) < 0)
        return -1;
    if (!s->standalone && (s->quorum.init_limit_ticks == 0 || s->quorum.sync_limit_ticks == 0)) {
        return error_set(error, "%s: %s is not set, and an ensemble needs it", from->origin,
                         s->quorum.init_limit_ticks == 0 ? "initLimit" : "syncLimit");
    }
    report_multi_address(s, from);
    s->session.local &= !s->standalone;
    s->prepare.local_sessions = s->session.local;
    return 0;
}

static const struct property *line_of(const struct settings_sources *from, int64_t id)
{
    const struct properties *set = from->dynamic.count > 0 ? &from->dynamic : &from->file;
    for (size_t i = set->count; i-- > 0;) {
        const struct property *p = &set->items[i];
        if (property_starts_with(p, "server.") && strtoll(strchr(p->key, '.') + 1, NULL, 10) == id)
            return p;
    }
    UNREACHABLE();
}

struct client_part {
    const char *name;
    const char *key;
    struct listen_address in_line;
};

static int adopt_client_part(struct client_part part, const struct property *line,
                             struct listen_address *own, struct error *error)
{
    const char *host = part.in_line.host;
    if (part.in_line.port == PORT_NONE)
        return 0;
    if (own->port != PORT_NONE && own->port != part.in_line.port) {
        return property_error(line, error, "its %s port is %d, but %s is %d", part.name,
                              part.in_line.port, part.key, own->port);
    }
    /* Two names, or a name and an address, may well mean the same. */
    if (own->host != NULL && strcasecmp(own->host, host) != 0 &&
        (host_is_wildcard(host) || (host_is_address(own->host) && host_is_address(host)))) {
        return property_error(line, error, "its %s address is %s, but %sAddress is %s", part.name,
                              host, part.key, own->host);
    }
    *own = (struct listen_address){host_is_wildcard(host) ? NULL : host, part.in_line.port};
    return 0;
}

static int adopt_client_addresses(struct settings *s, const struct property *line,
                                  const struct member *me, struct error *error)
{
    const struct client_part plain = {"client", "clientPort", {me->client_host, me->client_port}};
    const struct client_part secure = {
        "secure client", "secureClientPort", {me->secure_host, me->secure_port}};
    if (adopt_client_part(plain, line, &s->client.plain, error) < 0)
        return -1;
    if (me->secure_port == PORT_NONE || s->client.secure.port != PORT_NONE ||
        s->client_tls.key_store.location != NULL)
        return adopt_client_part(secure, line, &s->client.secure, error);

    property_error(line, error, "its secure client port needs ssl.keyStore.location too");
    /* What the ensemble has committed can only be mended by a member that starts. */
    if (s->membership->version == 0)
        return -1;
    log_warn("%s, and stays closed", error->text);
    return 0;
}

static bool addresses_clash(struct listen_address a, struct listen_address b)
{
    if (a.port <= 0 || a.port != b.port)
        return false;
    return a.host == NULL || b.host == NULL || host_is_wildcard(a.host) ||
           host_is_wildcard(b.host) || strcasecmp(a.host, b.host) == 0;
}

/* `line` and `own` are NULL on a server that has no quorum ports. */
static int check_own_ports(const struct settings *s, const struct settings_sources *from,
                           const struct property *line, const struct member_address *own,
                           struct error *error)
{
    const char *host = own != NULL && !s->quorum.listen_on_all_addresses ? own->host : NULL;
    const struct listen_address off = {NULL, PORT_NONE};
    bool votes = own != NULL && membership_is_voter(s->membership, s->my_id);
    int32_t master_port = votes ? s->quorum.observer_master_port : PORT_NONE;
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
        {"the HTTPS metrics port", settings_metrics_https_address(s),
         sources_find(from, "metricsProvider.httpsPort"), !s->standalone},
        {"the quorum port", {host, own != NULL ? own->quorum_port : PORT_NONE}, line, false},
        {"the election port", {host, own != NULL ? own->election_port : PORT_NONE}, line, false},
        {"observerMasterPort",
         {host, master_port},
         sources_find(from, "observerMasterPort"),
         false},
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

static int32_t shared_port(const struct member_address *a, const struct member_address *b)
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
                            const struct member_address *own, struct error *error)
{
    const struct membership *m = s->membership;
    for (const struct member *other = m->members; other < m->members + m->count; other++) {
        int32_t port = PORT_NONE;
        for (size_t i = 0; i < other->address_count && port == PORT_NONE; i++)
            port = shared_port(own, &other->addresses[i]);
        if (other->id == s->my_id || port == PORT_NONE)
            continue;
        property_error(line, error, "server.%" PRId64 " uses port %d on %s too", other->id, port,
                       own->host);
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
    /* This outlasts the line, which under reconfig comes to name the host that the others dial. */
    s->quorum.listen_on_all_addresses |= member_has_wildcard(me);
    for (size_t i = 0; i < me->address_count; i++) {
        if (check_own_ports(s, from, line, &me->addresses[i], error) < 0 ||
            check_neighbours(s, line, &me->addresses[i], error) < 0)
            return -1;
    }
    return 0;
}

int settings_apply_identity(struct settings *s, const struct settings_sources *from,
                            const struct member *me, struct error *error)
{
    const struct property *line = me != NULL ? line_of(from, me->id) : NULL;
    if (me != NULL && adopt_client_addresses(s, line, me, error) < 0)
        return -1;
    if (s->standalone)
        s->membership = settings_keep(s, membership_of_one(0));
    if (settings_apply_security(s, from, error) < 0 || settings_apply_stores(s, from, error) < 0)
        return -1;
    if (me != NULL && !s->standalone)
        return join_ensemble(s, from, line, me, error);
    return check_own_ports(s, from, NULL, NULL, error);
}
