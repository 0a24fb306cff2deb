/* The settings as text for people, with secrets masked. */
#include "core/membership/parse.h"
#include "core/settings/build.h"
#include "core/settings/keys.h"

#include <inttypes.h>

#define MASK "********"

/* An old password is often left behind in a comment. */
static void append_masked_comments(struct slice text, struct buffer *out)
{
    while (text.size > 0) {
        size_t size = 0;
        while (size < text.size && text.data[size] != '\n' && text.data[size] != '\r')
            size++;
        const uint8_t *equals = memchr(text.data, '=', size);
        struct slice key = slice_of(text.data, equals != NULL ? (size_t)(equals - text.data) : 0);
        if (key_is_secret(key))
            buffer_printf(out, "%.*s=" MASK, SLICE_ARGS(key));
        else
            buffer_append(out, slice_of(text.data, size));
        size_t ending = size < text.size ? 1 : 0;
        buffer_append(out, slice_of(text.data + size, ending));
        text = slice_from(text, size + ending);
    }
}

static char *masked_text(const struct properties *file)
{
    struct slice text = buffer_slice(&file->text);
    struct buffer out = {0};
    size_t at = 0;
    for (size_t i = 0; i < file->count; i++) {
        const struct property *p = &file->items[i];
        if (p->line == 0)
            continue;
        append_masked_comments(slice_of(text.data + at, p->start - at), &out);
        if (key_is_secret(slice_text(p->key)))
            buffer_printf(&out, "%s=" MASK "\n", p->key);
        else
            buffer_append(&out, slice_of(text.data + p->start, p->end - p->start));
        at = p->end;
    }
    append_masked_comments(slice_from(text, at), &out);
    *buffer_extend(&out, 1) = 0;
    return (char *)out.data;
}

/* As in ZooKeeper, a key of zoo.cfg that is not the file's own becomes a system property. */
static void add_file_property(struct properties *all, const struct settings_sources *from,
                              const struct property *p)
{
    const struct key *key = key_find(p->key);
    if (is_membership_key(p) || (key != NULL && key->place == KEY_IN_FILE))
        return;
    bool bare = key != NULL && key->place == KEY_BARE_FLAG;
    if (bare && properties_find(&from->flags, p->key) != NULL)
        return;
    char *name = must_format("%s%s", bare ? "" : ZOOKEEPER_PREFIX, p->key);
    properties_add(all, slice_text(name), slice_text(p->value), p->origin);
    free(name);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct property *)a)->key, ((const struct property *)b)->key);
}

void settings_record_sources(struct settings *s, const struct settings_sources *from)
{
    s->initial_config_text = settings_keep(s, masked_text(&from->file));

    struct properties all = {0};
    for (size_t i = 0; i < from->flags.count; i++) {
        const struct property *p = &from->flags.items[i];
        properties_add(&all, slice_text(p->key), slice_text(p->value), p->origin);
    }
    for (size_t i = 0; i < from->file.count; i++)
        add_file_property(&all, from, &from->file.items[i]);
    if (all.count == 0)
        return;
    qsort(all.items, all.count, sizeof *all.items, compare_keys);

    struct system_property *shown = settings_keep(s, must_alloc(all.count * sizeof *shown));
    s->system_properties = shown;
    s->memory->property_values = settings_keep(s, must_alloc(all.count * sizeof(char *)));
    for (const struct property *p = all.items; p < all.items + all.count; p++) {
        if (p->overridden)
            continue;
        const char *value = settings_keep(s, must_strdup(p->value));
        s->memory->property_values[s->system_property_count] = value;
        shown[s->system_property_count++] = (struct system_property){
            .name = settings_keep(s, must_strdup(p->key)),
            .value = key_is_secret(slice_text(p->key)) ? MASK : value,
        };
    }
    properties_free(&all);
}

void settings_describe_providers(const struct settings *s, struct buffer *out)
{
    if (s->access.sasl_scheme)
        buffer_printf(out, "authProvider.sasl=" AUTH_PROVIDER("SASL") "\n");
    if (s->access.x509_scheme)
        buffer_printf(out, "authProvider.x509=" AUTH_PROVIDER("X509") "\n");
    if (s->auth.ensemble_scheme)
        buffer_printf(out, "authProvider.ensemble=" AUTH_PROVIDER("Ensemble") "\n");
    if (s->metrics.prometheus)
        buffer_printf(out, "metricsProvider.className=" PROMETHEUS_PROVIDER "\n");
    for (size_t i = 0; s->sasl.super_users[i] != NULL; i++) {
        buffer_printf(out, "superUser.%zu=", i + 1);
        properties_escape(s->sasl.super_users[i], out);
        buffer_printf(out, "\n");
    }
    for (const char *const *scheme = s->auth.enforced_schemes; *scheme != NULL; scheme++) {
        buffer_printf(out, "%s%s%s",
                      scheme == s->auth.enforced_schemes ? "enforce.auth.schemes=" : "", *scheme,
                      scheme[1] != NULL ? "," : "\n");
    }
}

void settings_describe(const struct settings *s, struct buffer *out)
{
    if (s->standalone)
        buffer_printf(out, "# standalone\n");
    else
        buffer_printf(out, "# myid %" PRId64 "\n", s->my_id);

    struct buffer value = {0};
    for (const struct key *key = keys; key < keys + key_count; key++) {
        value.size = 0;
        if (!key_format(key, s, &value))
            continue;
        bool secret = key_is_secret(slice_text(key->name));
        struct slice shown = secret ? slice_text(MASK) : buffer_slice(&value);
        buffer_printf(out, "%s=%.*s\n", key->name, SLICE_ARGS(shown));
    }
    buffer_free(&value);
    settings_describe_providers(s, out);
    if (!s->standalone) {
        membership_format(s->membership, out);
        buffer_printf(out, "\n");
    }
}
