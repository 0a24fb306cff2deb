#include "core/settings/reload.h"

#include "core/settings/build.h"
#include "core/settings/keys.h"

#include <fnmatch.h>

struct part {
    size_t offset;
    size_t size;
    bool is_store;
};

#define PART(field) offsetof(struct settings, field), sizeof(((struct settings *)0)->field)

/* Whoever reads one of these asks settings_current, or is told of the reload. */
static const struct part reloadable[] = {
    {PART(log_level), false},
    {PART(client.max_connections), false},
    {PART(client.max_connections_per_address), false},
    {PART(client.outstanding_limit), false},
    {offsetof(struct settings, client.word_whitelist), sizeof(char *), false},
    {PART(rates), false},
    {PART(throttle), false},
    {PART(client_tls.key_store), true},
    {PART(client_tls.trust_store), true},
    {PART(quorum_tls.key_store), true},
    {PART(quorum_tls.trust_store), true},
    {PART(metrics.tls.key_store), true},
    {PART(metrics.tls.trust_store), true},
};

static void *field_of(const struct settings *s, const struct part *part)
{
    return (char *)s + part->offset;
}

static bool names_a_file(const struct settings *s, const struct part *store)
{
    return ((const struct tls_store *)field_of(s, store))->location != NULL;
}

/* NULL if the key needs a restart. So does a store that comes or goes, along with its port. */
static const struct part *part_to_reload(const struct key *key, const struct settings *now,
                                         const struct settings *fresh)
{
    for (const struct part *part = reloadable; part < reloadable + ARRAY_COUNT(reloadable);
         part++) {
        if (key->offset >= part->offset && key->offset < part->offset + part->size &&
            (!part->is_store || (names_a_file(now, part) && names_a_file(fresh, part))))
            return part;
    }
    return NULL;
}

static void keep_text(struct settings *owner, const char **text)
{
    if (*text != NULL)
        *text = settings_keep(owner, must_strdup(*text));
}

static void take_part(struct settings *merged, const struct settings *fresh,
                      const struct part *part)
{
    memcpy(field_of(merged, part), field_of(fresh, part), part->size);
    if (part->is_store) {
        struct tls_store *store = field_of(merged, part);
        keep_text(merged, &store->location);
        keep_text(merged, &store->password);
        keep_text(merged, &store->password_path);
    } else if (field_of(merged, part) == &merged->client.word_whitelist) {
        keep_text(merged, &merged->client.word_whitelist);
    }
}

static bool texts_differ(struct buffer *a, struct buffer *b)
{
    bool differ = !slice_equal(buffer_slice(a), buffer_slice(b));
    buffer_free(a);
    buffer_free(b);
    return differ;
}

static bool key_differs(const struct key *key, const struct settings *a, const struct settings *b)
{
    struct buffer in_a = {0}, in_b = {0};
    key_format(key, a, &in_a);
    key_format(key, b, &in_b);
    return texts_differ(&in_a, &in_b);
}

static bool is_named(const struct key *key, const char *pattern)
{
    return fnmatch(pattern, key->name, FNM_EXTMATCH) == 0;
}

/* A reconfig writes these itself, and they are in force already. */
static bool follows_reconfig(const struct key *key, const struct settings *fresh)
{
    if (!fresh->quorum.reconfig_enabled || fresh->standalone)
        return false;
    const struct member *me = membership_find(fresh->membership, fresh->my_id);
    bool is_in_line =
        me != NULL && ((me->client_port != PORT_NONE && is_named(key, "clientPort?(Address)")) ||
                       (me->secure_port != PORT_NONE && is_named(key, "secureClientPort*")));
    return is_in_line || is_named(key, "dynamicConfigFile");
}

static void add_name(struct buffer *list, const char *name)
{
    buffer_printf(list, "%s%s", list->size > 0 ? ", " : "", name);
}

static void compare_the_rest(const struct settings *now, const struct settings *fresh,
                             struct buffer *need_restart)
{
    struct buffer before = {0}, after = {0};
    settings_describe_providers(now, &before);
    settings_describe_providers(fresh, &after);
    if (texts_differ(&before, &after))
        add_name(need_restart, "the providers, super users or enforced schemes");
    if (now->my_id != fresh->my_id)
        add_name(need_restart, "myid");
    bool is_dynamic = now->quorum.reconfig_enabled && fresh->membership->version != 0;
    if (!is_dynamic && !membership_equal(now->membership, fresh->membership))
        add_name(need_restart, "the server lines");
}

const struct settings *settings_merge(struct settings *started, const struct settings *fresh,
                                      struct settings_changes *changes, struct error *error)
{
    const struct settings *now = settings_current(started);
    struct settings merged = *now;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (!key_differs(key, now, fresh) || follows_reconfig(key, fresh))
            continue;
        const struct part *part = part_to_reload(key, now, fresh);
        const char *cause = settings_fallback_cause(fresh, key->name);
        if (part != NULL && cause != NULL) {
            error_set(error, "%s", cause);
            return NULL;
        }
        if (part != NULL)
            take_part(&merged, fresh, part);
        add_name(part != NULL ? &changes->taken : &changes->need_restart, key->name);
    }
    compare_the_rest(now, fresh, &changes->need_restart);
    if (changes->taken.size == 0)
        return now;
    merged.reloaded = NULL;
    return memcpy(settings_keep(started, must_alloc(sizeof merged)), &merged, sizeof merged);
}

void settings_publish(struct settings *started, const struct settings *merged)
{
    if (merged != started)
        STORE_RELEASE(started->reloaded, merged);
}
