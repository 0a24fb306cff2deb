/* Finds the entry that decides each key, and stores its value. */
#include "core/settings/build.h"

#include "core/membership/parse.h"
#include "core/settings/keys.h"
#include "core/settings/untidy.h"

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

const struct property *sources_find_key(const struct settings_sources *from, const struct key *key)
{
    if (key->place == KEY_PROPERTY)
        return sources_find(from, key->name);
    const struct property *flag =
        key->place == KEY_BARE_FLAG ? properties_find(&from->flags, key->name) : NULL;
    return flag != NULL ? flag : properties_find(&from->file, key->name);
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
        const struct property *p = sources_find_key(from, key);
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

static int check_listener(struct settings *s, const struct settings_sources *from,
                          struct listen_address *address, const char *host_key,
                          const char *port_key, struct error *error)
{
    if (address->host != NULL && address->port == PORT_NONE) {
        property_error(sources_find(from, host_key), error, "needs %s too", port_key);
        if (settings_defer_refusal(s, host_key, error) < 0)
            return -1;
        address->host = NULL;
    }
    if (host_is_wildcard(address->host))
        address->host = NULL;
    return 0;
}

static int check_session_timeouts(const struct settings *s, const struct settings_sources *from,
                                  struct error *error)
{
    if (s->session.min_timeout_ms > s->session.max_timeout_ms) {
        const struct property *p = properties_find(&from->file, "minSessionTimeout");
        return property_error(p != NULL ? p : sources_find(from, "maxSessionTimeout"), error,
                              "the shortest session timeout, %d ms, is above the longest, %d ms",
                              s->session.min_timeout_ms, s->session.max_timeout_ms);
    }
    return 0;
}

/* Each must fit in 32 bits as milliseconds. */
static void bound_tick_limits(struct settings *s, const struct settings_sources *from)
{
    const struct {
        const char *name;
        int32_t *ticks;
    } limits[] = {{"initLimit", &s->quorum.init_limit_ticks},
                  {"syncLimit", &s->quorum.sync_limit_ticks},
                  {"connectToLearnerMasterLimit", &s->quorum.connect_to_leader_limit_ticks}};
    int32_t most = INT32_MAX / s->tick_ms;
    for (size_t i = 0; i < ARRAY_COUNT(limits); i++) {
        if (*limits[i].ticks <= most)
            continue;
        *limits[i].ticks = most;
        property_warn(sources_find(from, limits[i].name),
                      "lowered to %d, the most it can be: it counts ticks of %d ms", most,
                      s->tick_ms);
    }
}

static int apply_key(struct settings *s, const struct key *key, const struct property *p,
                     struct error *error)
{
    if (key_store(key, p, s, error) == 0)
        return 0;
    if (!key_fall_back(key, p, s))
        return settings_defer_refusal(s, key->name, error);
    struct buffer value = {0};
    if (key_format(key, s, &value) && key->fallback != NULL)
        log_warn("%s, so it counts as %.*s", error->text, SLICE_ARGS(buffer_slice(&value)));
    else
        log_warn("%s, so it is ignored", error->text);
    buffer_free(&value);
    settings_note_fallback(s, key->name, error);
    return 0;
}

/* ZooKeeper takes the flag alone, and only as a bare number. */
static void find_zookeepers_frame_limit(struct settings *s, const struct settings_sources *from)
{
    const struct property *flag = properties_find(&from->flags, "jute.maxbuffer");
    int64_t number;
    if (flag != NULL && text_to_integer(slice_text(flag->value), 0, &number))
        s->zookeeper_limits.max_frame_bytes = s->client.max_frame_bytes;
}

static int settle_metrics(struct settings *s, const struct settings_sources *from,
                          struct error *error)
{
    struct metrics_settings *metrics = &s->metrics;
    const struct property *p = properties_find(&from->file, "metricsProvider.className");
    metrics->prometheus = p != NULL && untidy_is(p->value, PROMETHEUS_PROVIDER);
    metrics->tls.client_auth = metrics->need_client_auth   ? TLS_CLIENT_AUTH_NEED
                               : metrics->want_client_auth ? TLS_CLIENT_AUTH_WANT
                                                           : TLS_CLIENT_AUTH_NONE;
    /* Whoever asks for TLS must not get a plain port as well, unasked. */
    p = properties_find(&from->file, "metricsProvider.httpPort");
    if (p == NULL && metrics->https_port != PORT_NONE)
        metrics->address.port = PORT_NONE;
    if (metrics->prometheus && metrics->address.port == PORT_NONE &&
        metrics->https_port == PORT_NONE)
        return property_error(p, error, "leaves the provider with no port");
    return 0;
}

static int refuse_missing_data_dir(const struct settings_sources *from, struct error *error)
{
    for (size_t i = 0; i < from->file.count; i++) {
        if (strcasecmp(from->file.items[i].key, "dataDir") == 0)
            return property_error(&from->file.items[i], error,
                                  "must be written dataDir: the case of every key counts");
    }
    return error_set(error, "%s: dataDir is not set", from->origin);
}

int settings_apply_keys(struct settings *s, const struct settings_sources *from,
                        struct error *error)
{
    if (settings_check_entries(s, from, error) < 0)
        return -1;

    /* These defaults follow from other keys. */
    s->session.min_timeout_ms = s->session.max_timeout_ms = -1;
    s->extra_txn_bytes = 0;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        const struct property *p = sources_find_key(from, key);
        if (p != NULL && apply_key(s, key, p, error) < 0)
            return -1;
    }
    const struct property *p = sources_find(from, "snapCount");
    s->storage.snap_count_is_set =
        p != NULL && p->value[0] != 0 && settings_fallback_cause(s, "snapCount") == NULL;
    find_zookeepers_frame_limit(s, from);
    bound_tick_limits(s, from);

    if (s->storage.data_dir == NULL)
        return refuse_missing_data_dir(from, error);
    if (check_listener(s, from, &s->client.plain, "clientPortAddress", "clientPort", error) < 0 ||
        check_listener(s, from, &s->client.secure, "secureClientPortAddress", "secureClientPort",
                       error) < 0 ||
        settle_metrics(s, from, error) < 0)
        return -1;
    settings_derive(s);
    settings_record_sources(s, from);
    return check_session_timeouts(s, from, error);
}
