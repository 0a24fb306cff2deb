/* Refuses or reports the entries that set no field. */
#include "core/membership/parse.h"
#include "core/settings/build.h"
#include "core/settings/keys.h"
#include "core/settings/untidy.h"

#include <fnmatch.h>

enum {
    LONGEST_KEY_BYTES = 128
};

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/* Keys with no field of their own, or with values that Paddock cannot honour. Names and values are
 * patterns; a value must match `accepted`, whatever its case. Any other is refused, or only
 * reported where neither safety nor access depends on it. */
static const struct rule {
    const char *name;
    const char *accepted;
    const char *otherwise;
    bool only_warns;
} rules[] = {
    {"electionAlg", "3", "there is only one election algorithm, 3", true},
    {"peerType", "@(participant|observer)",
     "is participant or observer, and the server line decides", true},
    {"oraclePath", "", "the quorum oracle is not supported yet", false},
    {"ssl.?(quorum.)ocsp", "?(false|no|off|0)", "OCSP is not supported yet", false},
    {"ssl.?(quorum.)@(key|trust)Store.type", "!(BCFKS)",
     "BCFKS stores are not supported yet; convert this one to PKCS12", false},
    {"ssl.?(quorum.)context.supplier.class", "", "Java classes cannot be loaded", false},
    {"ssl.authProvider", "?(x509)", "only x509 is supported, since Java classes cannot be loaded",
     false},
    {"authProvider.*", "!(" AUTH_PROVIDER("Key") ")", "the key scheme is not supported", false},
    {"authProvider.*", "?(" AUTH_PROVIDER("@(SASL|X509|Ensemble|Digest|IP)") ")",
     "Java classes cannot be loaded; the SASL, X509, Ensemble, Digest and IP providers of "
     "org.apache.zookeeper.server.auth are built in",
     false},
    {"audit.impl.class", "?(org.apache.zookeeper.audit.@(Slf4j|Log4j)AuditLogger)",
     "Java classes cannot be loaded; the audit log goes to paddock.audit.file or standard error",
     true},
    {"metricsProvider.className",
     "@(org.apache.zookeeper.metrics.impl.@(Default|Null)MetricsProvider|" PROMETHEUS_PROVIDER ")",
     "Java classes cannot be loaded; " PROMETHEUS_PROVIDER " is built in", true},
    {"@(superUser|superUser.*|enforce.auth.schemes|version)", "*", NULL, false},
};

static const struct rule *rule_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(rules); i++) {
        if (fnmatch(rules[i].name, name, FNM_EXTMATCH) == 0)
            return &rules[i];
    }
    return NULL;
}

static const char *name_in_any_case(const char *name)
{
    for (size_t i = 0; i < key_count; i++) {
        if (strcasecmp(keys[i].name, name) == 0)
            return keys[i].name;
    }
    return NULL;
}

static int refuse_unknown_own_key(const struct property *p, const char *name, struct error *error)
{
    const char *meant = name_in_any_case(name);
    if (meant != NULL)
        return property_error(p, error, "must be written %s: the case of every key counts", meant);
    return property_error(p, error, "Paddock has no such setting");
}

static void report_unknown(const struct property *p, const char *name)
{
    const char *unprefixed = strncmp(name, ZOOKEEPER_PREFIX, strlen(ZOOKEEPER_PREFIX)) == 0
                                 ? strchr(name, '.') + 1
                                 : name;
    const char *meant = name_in_any_case(unprefixed);
    if (meant != NULL) {
        property_warn(p, "unknown key, ignored; did you mean %s?", meant);
        return;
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
    /* Which folder these two mean depends on what is on the disk. */
    is_text &= !matches("data?(Log)Dir", name) || untidy_strip(p->value).size == strlen(p->value);
    if (!is_text || p->value[0] == 0 || key_is_secret(slice_text(name)))
        return;
    if (strchr("\"'~$", p->value[0]) != NULL || fnmatch("*[ \t]#*", p->value, 0) == 0)
        property_warn(p, "quotes, comments and variables are not special: the value is %s",
                      p->value);
}

static const struct rule *find_broken_rule(const char *name, struct slice value)
{
    char *text = slice_strdup(value);
    const struct rule *broken = NULL;
    for (size_t i = 0; broken == NULL && i < ARRAY_COUNT(rules); i++) {
        if (matches(rules[i].name, name) &&
            fnmatch(rules[i].accepted, text, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
            broken = &rules[i];
    }
    free(text);
    return broken;
}

static int check_entry(struct settings *s, const struct property *p, const char *name, bool flag,
                       struct error *error)
{
    struct slice plain = untidy_strip(p->value);
    const struct rule *rule = find_broken_rule(name, plain);
    if (rule != NULL && rule->only_warns) {
        property_warn(p, "ignored: %s", rule->otherwise);
        return 0;
    }
    if (rule != NULL) {
        property_error(p, error, "%s", rule->otherwise);
        return settings_defer_refusal(s, name, error);
    }
    if (plain.size != strlen(p->value) &&
        matches("@(authProvider.*|metricsProvider.className|enforce.auth.schemes)", name))
        untidy_warn(p, plain);

    rule = rule_find(name);
    warn_of_odd_text(p, name);
    const struct key *key = key_find(name);
    if (key != NULL && flag && key->place == KEY_IN_FILE)
        property_warn(p, "ignored; it works only in zoo.cfg");
    else if (key != NULL && flag && key->place == KEY_BARE_FLAG)
        property_warn(p, "ignored; the flag is -D%s", name);
    else if (key != NULL || rule != NULL || is_membership_key(p))
        return 0;
    else if (strncasecmp(name, "paddock.", strlen("paddock.")) == 0)
        return refuse_unknown_own_key(p, name, error);
    else if (fnmatch("request_throttle*", name, 0) == 0)
        property_warn(p, "has no effect on Paddock; globalOutstandingLimit bounds the writes in "
                         "progress, and paddock.requestsPerSecondPerAddress slows a client");
    else if (key_is_tuning(name))
        log_info("%s: %s has no effect on Paddock", p->origin, p->key);
    else
        report_unknown(p, name);
    return 0;
}

static bool is_ascii(const char *text)
{
    while (*text != 0 && (uint8_t)*text <= '~')
        text++;
    return *text == 0;
}

static bool is_needed(const struct property *p)
{
    return is_membership_key(p) ||
           ((key_find(p->key) != NULL || rule_find(p->key) != NULL) && !key_is_harmless(p->key));
}

/* Most are prose. But with an invisible character in it a key looks right on the screen, and
 * skipping it could drop a member or a safeguard. */
static int check_foreign_key(const struct property *p, struct error *error)
{
    char ascii[LONGEST_KEY_BYTES] = "";
    const struct property seen = {.key = ascii};
    bool needed = false;
    size_t size = 0;
    for (const char *c = p->key; *c != 0 && size + 1 < sizeof ascii; c++) {
        if ((uint8_t)*c <= '~')
            ascii[size++] = *c;
        else if (size > 0 && c[-1] == ascii[size - 1])
            needed |= is_needed(&seen); /* the character may stand for the separator */
    }
    needed |= is_needed(&seen);
    error_set(error,
              "%s:%d: the key holds a character that is not ASCII, perhaps an invisible one such "
              "as a no-break space",
              p->origin, p->line);
    if (!needed)
        log_warn("%s; the line is ignored", error->text);
    return needed ? -1 : 0;
}

/* Such a flag narrows or changes what the JVM's network and TLS code does, and nothing here. */
static bool is_ignored_java_flag(const char *flag)
{
    return matches("@(java.net|javax.net|jdk.tls).*", flag) && key_find(flag) == NULL &&
           !matches(JAVA_TRUST_STORE "?(Password|Type)", flag);
}

int settings_check_entries(struct settings *s, const struct settings_sources *from,
                           struct error *error)
{
    const char *name;
    size_t cursor = 0;
    for (const struct property *p; (p = sources_next(from, "", &cursor, &name)) != NULL;) {
        bool flag = name != p->key;
        if (!flag && !is_ascii(p->key) ? check_foreign_key(p, error) < 0
                                       : check_entry(s, p, name, flag, error) < 0)
            return -1;
    }
    for (size_t i = 0; i < from->flags.count; i++) {
        const struct property *p = &from->flags.items[i];
        if (property_starts_with(p, "paddock.") && check_entry(s, p, p->key, false, error) < 0)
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
               sources_find_key(from, key) == NULL;
    return prefixed && rule_find(name) != NULL && sources_find(from, name) == NULL;
}

void sources_tidy_members(struct properties *set)
{
    for (struct property *p = set->items; p < set->items + set->count; p++) {
        if (is_membership_key(p))
            untidy_replace(p);
    }
}
