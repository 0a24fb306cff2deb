/* A rule is DEFAULT, or RULE:[count:format](filter)s/from/to/g with the last three optional. The
 * format has $0 for the realm, $1 for the name and $2 for the host. */
#include "io/security/sasl/principal.h"

#include "core/base/buffer.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <ctype.h>
#include <krb5.h>
#include <pcre2.h>

enum {
    MOST_NAME_BYTES = 1024
};

struct rule {
    long component_count; /* 0 for DEFAULT */
    struct slice format;
    pcre2_code *filter;
    pcre2_code *from;
    struct slice to;
    bool every_match;
};

struct name_map {
    char *text;
    struct rule *rules;
    size_t rule_count;
    char *default_realm;
    bool remove_host;
    bool remove_realm;
};

/* Takes the text up to one of `ends` or the end, leaving that character. */
static struct slice take_until(const char **next, const char *ends)
{
    struct slice taken = slice_of(*next, strcspn(*next, ends));
    *next += taken.size;
    return taken;
}

static bool take_if(const char **next, const char *prefix)
{
    bool found = slice_starts_with(slice_text(*next), slice_text(prefix));
    *next += found ? strlen(prefix) : 0;
    return found;
}

bool principal_parse(const char *text, struct principal *out)
{
    out->name = take_until(&text, "/@");
    out->host = take_if(&text, "/") ? take_until(&text, "/@") : SLICE_NULL;
    out->realm = take_if(&text, "@") ? take_until(&text, "/@") : SLICE_NULL;
    return *text == 0;
}

static pcre2_code *take_pattern(const char **next, const char *end, uint32_t options)
{
    struct slice pattern = take_until(next, end);
    int code;
    PCRE2_SIZE offset;
    if (!take_if(next, end))
        return NULL;
    return pcre2_compile(pattern.data, pattern.size, options, &code, &offset, NULL);
}

static bool format_fits(const struct rule *rule)
{
    const uint8_t *format = rule->format.data;
    for (size_t i = 0; i < rule->format.size; i++) {
        if (format[i] == '$' && (!isdigit(format[i + 1]) || isdigit(format[i + 2]) ||
                                 format[i + 1] - '0' > rule->component_count))
            return false;
    }
    return true;
}

static bool take_rule(const char **next, struct rule *rule)
{
    if (take_if(next, "DEFAULT"))
        return true;
    if (!take_if(next, "RULE:["))
        return false;
    rule->component_count = strtol(*next, (char **)next, 10);
    if (rule->component_count < 1 || !take_if(next, ":"))
        return false;
    rule->format = take_until(next, "]");
    if (!take_if(next, "]") || !format_fits(rule))
        return false;
    if (take_if(next, "(") &&
        (rule->filter = take_pattern(next, ")", PCRE2_ANCHORED | PCRE2_ENDANCHORED)) == NULL)
        return false;
    if (!take_if(next, "s/"))
        return true;
    rule->from = take_pattern(next, "/", 0);
    rule->to = take_until(next, "/");
    bool whole = rule->from != NULL && take_if(next, "/");
    rule->every_match = take_if(next, "g");
    return whole;
}

static char *configured_realm(void)
{
    krb5_context kerberos;
    char *realm = NULL;
    if (krb5_init_context(&kerberos) != 0)
        return must_strdup("");
    char *copy = must_strdup(krb5_get_default_realm(kerberos, &realm) == 0 ? realm : "");
    krb5_free_default_realm(kerberos, realm);
    krb5_free_context(kerberos);
    return copy;
}

struct name_map *name_map_make(struct name_map_options options, struct error *error)
{
    struct name_map *map = must_alloc(sizeof *map);
    *map = (struct name_map){
        .text = must_strdup(options.rules != NULL ? options.rules : "DEFAULT"),
        .default_realm =
            options.default_realm != NULL ? must_strdup(options.default_realm) : configured_realm(),
        .remove_host = options.remove_host,
        .remove_realm = options.remove_realm,
    };
    for (const char *next = map->text; *(next += strspn(next, " \t\r\n")) != 0;) {
        const char *start = next;
        map->rules = must_realloc(map->rules, (map->rule_count + 1) * sizeof *map->rules);
        struct rule *rule = &map->rules[map->rule_count++];
        *rule = (struct rule){0};
        if (!take_rule(&next, rule)) {
            error_set(error, "security.auth_to_local: the rule is malformed at %s", start);
            name_map_free(map);
            return NULL;
        }
    }
    return map;
}

void name_map_free(struct name_map *map)
{
    if (map == NULL)
        return;
    for (size_t i = 0; i < map->rule_count; i++) {
        pcre2_code_free(map->rules[i].filter);
        pcre2_code_free(map->rules[i].from);
    }
    free(map->rules);
    free(map->text);
    free(map->default_realm);
    free(map);
}

static bool passes_filter(const struct rule *rule, struct slice name)
{
    if (rule->filter == NULL)
        return true;
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    bool passes = pcre2_match(rule->filter, name.data, name.size, 0, 0, match, NULL) >= 0;
    pcre2_match_data_free(match);
    return passes;
}

static bool substitute(const struct rule *rule, struct buffer *name)
{
    if (rule->from == NULL)
        return true;
    uint8_t result[MOST_NAME_BYTES];
    PCRE2_SIZE size = sizeof result;
    uint32_t options = PCRE2_SUBSTITUTE_EXTENDED | PCRE2_SUBSTITUTE_UNSET_EMPTY |
                       (rule->every_match ? PCRE2_SUBSTITUTE_GLOBAL : 0);
    if (pcre2_substitute(rule->from, buffer_slice(name).data, name->size, 0, options, NULL, NULL,
                         rule->to.data, rule->to.size, result, &size) < 0)
        return false;
    name->size = 0;
    buffer_append(name, slice_of(result, size));
    return true;
}

static bool apply_rule(const struct name_map *map, const struct rule *rule, struct principal who,
                       struct buffer *out)
{
    out->size = 0;
    if (rule->component_count == 0) {
        buffer_append(out, who.name);
        return slice_is(who.realm, map->default_realm);
    }
    if (rule->component_count != (slice_is_null(who.host) ? 1 : 2))
        return false;
    const struct slice parts[] = {who.realm, who.name, who.host};
    for (size_t i = 0; i < rule->format.size; i++) {
        const uint8_t *at = &rule->format.data[i];
        buffer_append(out, *at == '$' ? parts[rule->format.data[++i] - '0'] : slice_of(at, 1));
    }
    return passes_filter(rule, buffer_slice(out)) && substitute(rule, out);
}

char *name_map_apply(const struct name_map *map, const char *authenticated)
{
    struct principal who;
    struct buffer name = {0};
    bool mapped = false;
    if (principal_parse(authenticated, &who) && !slice_is_null(who.realm)) {
        for (size_t i = 0; i < map->rule_count && !mapped; i++)
            mapped = apply_rule(map, &map->rules[i], who, &name);
    }
    *buffer_reserve(&name, 1) = 0;
    if (!mapped || strpbrk((char *)name.data, "/@") != NULL) {
        buffer_free(&name);
        return must_strdup(authenticated);
    }
    if (!map->remove_host && !slice_is_null(who.host))
        buffer_printf(&name, "/%.*s", SLICE_ARGS(who.host));
    if (!map->remove_realm)
        buffer_printf(&name, "@%.*s", SLICE_ARGS(who.realm));
    return (char *)name.data;
}
