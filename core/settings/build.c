/* Finds the entry that decides each key, and refuses or reports the entries that decide none. */
#include "core/settings/build.h"

#include "core/membership/parse.h"
#include "core/settings/keys.h"

#include <fnmatch.h>

const struct property *sources_find(const struct settings_sources *from, const char *name)
{
    const struct property *p = properties_find(&from->file, name);
    if (p == NULL) {
        char *flag = must_format(ZOOKEEPER_PREFIX "%s", name);
        p = properties_find(&from->flags, flag);
        free(flag);
    }
    return p;
}

const struct property *sources_next(const struct settings_sources *from, const char *prefix,
                                    size_t *cursor, const char **name)
{
    while (*cursor < from->file.count + from->flags.count) {
        size_t i = (*cursor)++;
        bool flag = i >= from->file.count;
        const struct property *p =
            flag ? &from->flags.items[i - from->file.count] : &from->file.items[i];
        if (flag && !property_starts_with(p, ZOOKEEPER_PREFIX))
            continue;
        *name = p->key + (flag ? strlen(ZOOKEEPER_PREFIX) : 0);
        if (strncmp(*name, prefix, strlen(prefix)) == 0 && sources_find(from, *name) == p)
            return p;
    }
    return NULL;
}

static const struct property *find_for_key(const struct settings_sources *from,
                                           const struct key *key)
{
    if (key->place == KEY_PROPERTY)
        return sources_find(from, key->name);
    const struct property *flag =
        key->place == KEY_BARE_FLAG ? properties_find(&from->flags, key->name) : NULL;
    return flag != NULL ? flag : properties_find(&from->file, key->name);
}

/* Keys with no field of their own, or with values that Paddock cannot honour. Names and values are
 * patterns; a value must match `accepted`, whatever its case. */
static const struct rule {
    const char *name;
    const char *accepted;
    const char *otherwise;
} rules[] = {
    {"electionAlg", "3", "only 3 is supported"},
    {"peerType", "@(participant|observer)", "is participant or observer"},
    {"oraclePath", "", "the quorum oracle is not supported yet"},
    {"ssl.?(quorum.)ocsp", "?(false)", "OCSP is not supported yet"},
    {"ssl.?(quorum.)@(key|trust)Store.type", "!(BCFKS)",
     "BCFKS stores are not supported yet; convert this one to PKCS12"},
    {"ssl.?(quorum.)context.supplier.class", "", "Java classes cannot be loaded"},
    {"ssl.authProvider", "?(x509)", "only x509 is supported, since Java classes cannot be loaded"},
    {"authProvider.*", "?(" AUTH_PROVIDER("@(SASL|X509|Ensemble|Digest|IP)") ")",
     "Java classes cannot be loaded; the SASL, X509, Ensemble, Digest and IP providers of "
     "org.apache.zookeeper.server.auth are built in"},
    {"audit.impl.class", "?(org.apache.zookeeper.audit.@(Slf4j|Log4j)AuditLogger)",
     "Java classes cannot be loaded; see paddock.audit.file"},
    {"metricsProvider.className",
     "@(org.apache.zookeeper.metrics.impl.@(Default|Null)MetricsProvider|" PROMETHEUS_PROVIDER ")",
     "Java classes cannot be loaded; " PROMETHEUS_PROVIDER " is built in"},
    {"metricsProvider.@(httpsPort|ssl.*)", "",
     "the metrics port has no TLS; the admin server serves /metrics over HTTPS"},
    {"@(superUser|superUser.*|enforce.auth.schemes|version)", "*", NULL},
};

static const struct rule *rule_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(rules); i++) {
        if (fnmatch(rules[i].name, name, FNM_EXTMATCH) == 0)
            return &rules[i];
    }
    return NULL;
}

static void report_unknown(const struct property *p, const char *name)
{
    const char *unprefixed = strncmp(name, ZOOKEEPER_PREFIX, strlen(ZOOKEEPER_PREFIX)) == 0
                                 ? strchr(name, '.') + 1
                                 : name;
    for (size_t i = 0; i < key_count; i++) {
        if (strcasecmp(keys[i].name, unprefixed) == 0) {
            property_warn(p, "unknown key, ignored; did you mean %s?", keys[i].name);
            return;
        }
    }
    /* A word alone on its line may be a password that slipped off the line above. */
    if (p->value[0] == 0 && p->line > 0)
        log_warn("%s:%d: unknown key with no value, ignored", p->origin, p->line);
    else
        property_warn(p, "unknown key, ignored");
}

/* Java takes these as part of the value, which is rarely what was meant. */
static void warn_of_odd_text(const struct property *p, const char *name)
{
    const struct key *key = key_find(name);
    bool is_text =
        key != NULL ? key->type == KEY_TEXT : fnmatch("superUser?(.*)", name, FNM_EXTMATCH) == 0;
    if (!is_text || p->value[0] == 0 || key_is_secret(slice_text(name)))
        return;
    if (strchr("\"'~$", p->value[0]) != NULL || fnmatch("*[ \t]#*", p->value, 0) == 0)
        property_warn(p, "quotes, comments and variables are not special: the value is %s",
                      p->value);
}

static int check_entry(const struct property *p, const char *name, bool flag, struct error *error)
{
    const struct rule *rule = rule_find(name);
    if (rule != NULL && fnmatch(rule->accepted, p->value, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
        return property_error(p, error, "%s", rule->otherwise);

    warn_of_odd_text(p, name);
    const struct key *key = key_find(name);
    if (key != NULL && flag && key->place == KEY_IN_FILE)
        property_warn(p, "ignored; it works only in zoo.cfg");
    else if (key != NULL && flag && key->place == KEY_BARE_FLAG)
        property_warn(p, "ignored; the flag is -D%s", name);
    else if (key != NULL || rule != NULL || is_membership_key(p))
        return 0;
    else if (strncasecmp(name, "paddock.", strlen("paddock.")) == 0)
        return property_error(p, error, "Paddock has no such setting");
    else if (fnmatch("request_throttle*", name, 0) == 0)
        property_warn(p, "has no effect on Paddock; globalOutstandingLimit bounds the writes in "
                         "progress, and paddock.requestsPerSecondPerAddress slows a client");
    else if (key_is_tuning(name))
        log_info("%s: %s has no effect on Paddock", p->origin, p->key);
    else
        report_unknown(p, name);
    return 0;
}

/* Such a key looks right on the screen, and skipping it could drop a member or a safeguard. */
static int check_key_is_ascii(const struct property *p, struct error *error)
{
    for (const char *c = p->key; *c != 0; c++) {
        if ((uint8_t)*c > '~') {
            return error_set(error,
                             "%s:%d: the key holds a character that is not ASCII, perhaps "
                             "an invisible one such as a no-break space",
                             p->origin, p->line);
        }
    }
    return 0;
}

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/* Such a flag narrows or changes what the JVM's network and TLS code does, and nothing here. */
static bool is_ignored_java_flag(const char *flag)
{
    return matches("@(java.net|javax.net|jdk.tls).*", flag) && key_find(flag) == NULL &&
           !matches(JAVA_TRUST_STORE "?(Password|Type)", flag);
}

static int check_entries(const struct settings_sources *from, struct error *error)
{
    const char *name;
    size_t cursor = 0;
    for (const struct property *p; (p = sources_next(from, "", &cursor, &name)) != NULL;) {
        bool flag = name != p->key;
        if ((!flag && check_key_is_ascii(p, error) < 0) || check_entry(p, name, flag, error) < 0)
            return -1;
    }
    for (size_t i = 0; i < from->flags.count; i++) {
        const struct property *p = &from->flags.items[i];
        if (property_starts_with(p, "paddock.") && check_entry(p, p->key, false, error) < 0)
            return -1;
        if (!p->overridden && is_ignored_java_flag(p->key))
            property_warn(p, "has no effect on Paddock");
    }
    return 0;
}

bool sources_lack_flag(const struct settings_sources *from, const char *flag)
{
    bool prefixed = matches(ZOOKEEPER_PREFIX "*", flag);
    const char *name = flag + (prefixed ? strlen(ZOOKEEPER_PREFIX) : 0);
    const struct key *key = key_find(name);
    if (key != NULL)
        return key->place == (prefixed ? KEY_PROPERTY : KEY_BARE_FLAG) &&
               find_for_key(from, key) == NULL;
    return prefixed && rule_find(name) != NULL && sources_find(from, name) == NULL;
}

static void report_frame_limit(const struct settings *s, const struct property *p)
{
    struct error meanwhile = {""};
    if (!s->standalone)
        error_set(&meanwhile, "while a member is a ZooKeeper the limit stays %d, and ",
                  s->zookeeper_limits.max_frame_bytes);
    property_warn(p,
                  "ZooKeeper ignores this line, so %sgoing back to it will need "
                  "-Djute.maxbuffer=%d on every server",
                  meanwhile.text, s->client.max_frame_bytes);
}

void settings_report_flag_only_keys(const struct settings *s, const struct settings_sources *from)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        const struct property *p = find_for_key(from, key);
        if (key->place != KEY_BARE_FLAG || p == NULL || p->line == 0 || p->value[0] == 0 ||
            property_starts_with(p, "paddock.") ||
            (key->fallback != NULL && strcasecmp(p->value, key->fallback) == 0))
            continue;
        if (strcmp(key->name, "jute.maxbuffer") != 0)
            log_info("%s:%d: ZooKeeper ignores this line, so going back to it will need -D%s=%s",
                     p->origin, p->line, p->key, p->value);
        else if (s->client.max_frame_bytes != s->zookeeper_limits.max_frame_bytes)
            report_frame_limit(s, p);
    }
}

static int check_listener(const struct settings_sources *from, struct listen_address *address,
                          const char *host_key, const char *port_key, struct error *error)
{
    if (address->host != NULL && address->port == PORT_NONE)
        return property_error(sources_find(from, host_key), error, "needs %s too", port_key);
    if (host_is_wildcard(address->host))
        address->host = NULL;
    return 0;
}

static int check_timeouts(const struct settings *s, const struct settings_sources *from,
                          struct error *error)
{
    if (s->session.min_timeout_ms > s->session.max_timeout_ms) {
        const struct property *p = properties_find(&from->file, "minSessionTimeout");
        return property_error(p != NULL ? p : sources_find(from, "maxSessionTimeout"), error,
                              "the shortest session timeout, %d ms, is above the longest, %d ms",
                              s->session.min_timeout_ms, s->session.max_timeout_ms);
    }
    const struct {
        const char *name;
        int64_t ticks;
    } limits[] = {{"initLimit", s->quorum.init_limit_ticks},
                  {"syncLimit", s->quorum.sync_limit_ticks},
                  {"connectToLearnerMasterLimit", s->quorum.connect_to_leader_limit_ticks}};
    for (size_t i = 0; i < ARRAY_COUNT(limits); i++) {
        if (limits[i].ticks * s->tick_ms > INT32_MAX) {
            return property_error(sources_find(from, limits[i].name), error,
                                  "is too long: it counts ticks of %d ms", s->tick_ms);
        }
    }
    return 0;
}

int settings_apply_keys(struct settings *s, const struct settings_sources *from,
                        struct error *error)
{
    if (check_entries(from, error) < 0)
        return -1;

    /* These defaults follow from other keys. */
    s->session.min_timeout_ms = s->session.max_timeout_ms = -1;
    s->extra_txn_bytes = 0;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        const struct property *p = find_for_key(from, key);
        if (p != NULL && key_store(key, p, s, error) < 0)
            return -1;
    }
    const struct property *p = sources_find(from, "snapCount");
    s->storage.snap_count_is_set = p != NULL && p->value[0] != 0;
    if (properties_find(&from->flags, "jute.maxbuffer") != NULL)
        s->zookeeper_limits.max_frame_bytes = s->client.max_frame_bytes;
    p = properties_find(&from->file, "metricsProvider.className");
    s->metrics.prometheus = p != NULL && strcasecmp(p->value, PROMETHEUS_PROVIDER) == 0;

    if (s->storage.data_dir == NULL)
        return error_set(error, "%s: dataDir is not set", from->origin);
    if (check_listener(from, &s->client.plain, "clientPortAddress", "clientPort", error) < 0 ||
        check_listener(from, &s->client.secure, "secureClientPortAddress", "secureClientPort",
                       error) < 0)
        return -1;
    settings_derive(s);
    settings_record_sources(s, from);
    return check_timeouts(s, from, error);
}
