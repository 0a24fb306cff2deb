#include "core/settings/build.h"
#include "core/settings/keys.h"

void *settings_keep(struct settings *s, void *allocation)
{
    struct settings_memory *memory = s->memory;
    memory->allocations = must_realloc(memory->allocations, (memory->count + 1) * sizeof(void *));
    memory->allocations[memory->count++] = allocation;
    return allocation;
}

/* `extra_bytes` is 0 when it is not set. */
static size_t txn_limit_bytes(int32_t frame_bytes, int32_t extra_bytes)
{
    size_t extra = (size_t)(extra_bytes != 0 ? extra_bytes : GREATER(frame_bytes, 1024));
    return LESSER((size_t)frame_bytes + extra, (size_t)INT32_MAX);
}

void settings_derive(struct settings *s)
{
    if (s->storage.data_log_dir == NULL)
        s->storage.data_log_dir = s->storage.data_dir;
    if (s->session.min_timeout_ms < 0)
        s->session.min_timeout_ms = 2 * s->tick_ms;
    if (s->session.max_timeout_ms < 0)
        s->session.max_timeout_ms = 20 * s->tick_ms;
    if (s->quorum.connect_to_leader_limit_ticks == 0)
        s->quorum.connect_to_leader_limit_ticks = s->quorum.init_limit_ticks;
    struct zookeeper_limits *theirs = &s->zookeeper_limits;
    theirs->max_txn_bytes = txn_limit_bytes(theirs->max_frame_bytes, s->extra_txn_bytes);
    s->prepare.max_txn_bytes = txn_limit_bytes(s->client.max_frame_bytes, s->extra_txn_bytes);
    if (s->extra_txn_bytes == 0)
        s->extra_txn_bytes = GREATER(s->client.max_frame_bytes, 1024);
    s->prepare.access = s->access;
}

struct settings *settings_defaults(void)
{
    static const char *const no_names[] = {NULL};
    struct settings *s = must_alloc(sizeof *s);
    *s = (struct settings){
        .standalone = true,
        .client = {.plain.port = PORT_NONE, .secure.port = PORT_NONE},
        .storage.purge_interval_ms = PURGE_TO_BUDGET,
        .client_tls.key_prefix = "ssl.",
        .quorum_tls.key_prefix = "ssl.quorum.",
        .metrics = {.https_port = PORT_NONE,
                    .tls = {.key_prefix = "metricsProvider.ssl.", .reload = true}},
        .sasl.super_users = no_names,
        .auth.enforced_schemes = no_names,
        .initial_config_text = "",
        .memory = must_zalloc(sizeof *s->memory),
    };
    s->membership = settings_keep(s, membership_of_one(0));
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (key->fallback == NULL)
            continue;
        struct property p = {
            .key = (char *)key->name, .value = (char *)key->fallback, .origin = "defaults"};
        struct error error;
        int result = key_store(key, &p, s, &error);
        ASSERT(result == 0);
    }
    s->zookeeper_limits.max_frame_bytes = s->client.max_frame_bytes;
    settings_derive(s);
    return s;
}

void settings_free(struct settings *s)
{
    if (s == NULL)
        return;
    for (size_t i = 0; i < s->memory->count; i++)
        free(s->memory->allocations[i]);
    free(s->memory->allocations);
    free(s->memory->unread);
    free(s->memory);
    free(s);
}

bool settings_word_allowed(const struct settings *s, const char *word)
{
    if (strcmp(word, "srvr") == 0 || (s->quorum.read_only_mode && strcmp(word, "isro") == 0))
        return true;
    struct slice rest = slice_text(settings_current(s)->client.word_whitelist), listed;
    while (text_next_part(&rest, ',', &listed)) {
        if (slice_is(listed, "*") || slice_is(listed, word))
            return true;
    }
    return false;
}

struct listen_address settings_metrics_https_address(const struct settings *s)
{
    const struct metrics_settings *metrics = &s->metrics;
    bool is_apart = settings_metrics_use_tls(s) && metrics->https_port != metrics->address.port;
    return (struct listen_address){metrics->address.host,
                                   is_apart ? metrics->https_port : PORT_NONE};
}

int64_t settings_purge_interval_hours(const struct settings *s)
{
    int64_t interval_ms = s->storage.purge_interval_ms;
    return interval_ms > 0 ? (interval_ms - 1) / MS_PER_HOUR + 1 : interval_ms;
}

const char *settings_property(const struct settings *s, const char *name)
{
    for (size_t i = 0; i < s->system_property_count; i++) {
        if (strcmp(s->system_properties[i].name, name) == 0)
            return s->memory->property_values[i];
    }
    return NULL;
}
