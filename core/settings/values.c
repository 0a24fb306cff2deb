/* Reads and writes the value of one key. */
#include "core/membership/parse.h"
#include "core/settings/build.h"
#include "core/settings/keys.h"
#include "core/settings/untidy.h"

#include <fnmatch.h>
#include <inttypes.h>

enum {
    SHORTEST_PURGE_INTERVAL_MS = 1000
};

/* One value on its way to its field. */
struct value {
    const struct key *key;
    const struct property *p;
    struct slice plain; /* without quotes and comment */
    bool is_untidy;     /* ZooKeeper would not read it as it is read here */
    void *field;
};

static int bad_value(const struct value *v, const char *expected, struct error *error)
{
    if (v->p->value[0] == 0)
        return property_error(v->p, error, "has no value; expected %s", expected);
    return property_error(v->p, error, "'%.100s' is not %s", v->p->value, expected);
}

/* In bytes or milliseconds, where the field counts those and the key does not. */
static bool read_number(struct value *v, int64_t *number)
{
    static const enum suffix_kind suffixes[] = {[UNIT_NONE] = SUFFIX_COUNT,
                                                [UNIT_MS] = SUFFIX_TIME,
                                                [UNIT_BYTES] = SUFFIX_SIZE,
                                                [UNIT_PORT] = SUFFIX_NONE};
    const struct key *key = v->key;
    int64_t scale = key->type == KEY_KILOBYTES ? 1024 : key->type == KEY_HOURS ? MS_PER_HOUR : 1;
    /* Java reads the numbers of system properties with C's prefixes: 0xfffff is common. */
    if (text_to_integer(v->plain, key->place == KEY_IN_FILE ? 10 : 0, number))
        return !__builtin_mul_overflow(*number, scale, number);
    v->is_untidy = true;
    enum suffix_kind kind = key->type == KEY_KILOBYTES ? SUFFIX_SIZE
                            : key->type == KEY_HOURS   ? SUFFIX_TIME
                                                       : suffixes[key->unit];
    if (!untidy_number(v->plain, kind, scale, number))
        return false;
    /* These units are the key's own syntax. */
    v->is_untidy = key->type != KEY_HOURS || v->plain.size != strlen(v->p->value);
    return true;
}

static int store_number(struct value *v, struct error *error)
{
    const struct key *key = v->key;
    int64_t number;
    if (!read_number(v, &number) || (v->is_untidy && key->caution == CAUTION_ZOOKEEPER))
        return bad_value(v,
                         key->type == KEY_HOURS ? "hours, or a whole number with ms, s, m, h or d"
                                                : "a whole number",
                         error);
    /* Rounded up, since 0 often means that there is no limit. */
    if (key->type == KEY_KILOBYTES)
        number = number / 1024 + (number % 1024 > 0);
    if (key->type == KEY_HOURS && number > 0 && number < SHORTEST_PURGE_INTERVAL_MS) {
        property_warn(v->p, "raised to 1s, the least it can be");
        number = SHORTEST_PURGE_INTERVAL_MS;
    }
    if (number < key->least && key->raised) {
        if (key->least > 0)
            property_warn(v->p, "raised to %" PRId64 ", the least it can be", key->least);
        number = key->least;
    }
    if (number < key->least || number > key->most) {
        return property_error(v->p, error, "%" PRId64 " is not between %" PRId64 " and %" PRId64,
                              number, key->least, key->most);
    }
    if (key->type == KEY_INT32)
        *(int32_t *)v->field = (int32_t)number;
    else
        *(int64_t *)v->field = key->type == KEY_KILOBYTES ? number * 1024 : number;
    return 0;
}

static int store_fraction(struct value *v, struct error *error)
{
    char *text = slice_strdup(v->plain), *comma = strchr(text, ','), *end;
    if (comma != NULL) {
        *comma = '.';
        v->is_untidy = true;
    }
    double number = strtod(text, &end);
    bool valid = end != text && *end == 0 && number >= 0 && number <= 1;
    free(text);
    if (!valid)
        return bad_value(v, "a number from 0 to 1", error);
    *(double *)v->field = number;
    return 0;
}

static int store_choice(struct value *v, struct error *error)
{
    static const char *const synonyms[][2] = {
        {"gzip", "gz"}, {"p12", "PKCS12"}, {"warning", "warn"}};
    const char *const *choices = v->key->choices;
    const char *written = v->p->value;
    for (size_t i = 0; i < ARRAY_COUNT(synonyms); i++) {
        if (untidy_is(written, synonyms[i][0])) {
            written = synonyms[i][1];
            v->is_untidy = true;
        }
    }
    struct error expected = {"one of:"};
    for (int i = 0; choices[i] != NULL; i++) {
        if (untidy_is(written, choices[i])) {
            *(int *)v->field = i;
            return 0;
        }
        if (choices[i][0] != 0)
            error_set(&expected, "%s %s", expected.text, choices[i]);
    }
    return bad_value(v, expected.text, error);
}

static int store_bool(struct value *v, struct error *error)
{
    bool on;
    if (!untidy_bool(v->p->value, &on))
        return bad_value(v, "true or false", error);
    v->is_untidy = strcasecmp(v->p->value, on ? "true" : "false") != 0;
    if (v->is_untidy && on && v->key->caution == CAUTION_SAFEGUARD)
        return property_error(v->p, error, "'%.100s' is false to ZooKeeper; write true or false",
                              v->p->value);
    if (v->is_untidy && on && v->key->caution == CAUTION_ZOOKEEPER)
        return property_error(v->p, error, "'%.100s' is false to ZooKeeper", v->p->value);
    *(bool *)v->field = on;
    return 0;
}

static void store_yes_no(struct value *v)
{
    const char *text = v->p->value;
    bool *field = v->field;
    v->is_untidy = false;
    if (strcmp(text, "yes") == 0 || strcmp(text, "no") == 0)
        *field = text[0] == 'y';
    else
        property_warn(v->p, "takes only yes or no, so '%.100s' counts as %s", text,
                      *field ? "yes" : "no");
}

static int store_text(struct value *v, struct settings *s, struct error *error)
{
    const struct property *p = v->p;
    if (v->key->type == KEY_TEXT || v->plain.size == 0) {
        v->plain = slice_text(p->value);
        v->is_untidy = false;
    }
    /* An empty folder is the root to Java, and with no dynamic file a member would run alone. */
    if (p->value[0] == 0 && fnmatch("@(data*Dir|dynamicConfigFile)", p->key, FNM_EXTMATCH) == 0)
        return property_error(p, error, "has no value");
    if (strstr(p->value, NO_BREAK_SPACE) != NULL && !v->is_untidy)
        property_warn(p, "holds a no-break space (U+00A0), which only looks like a blank");
    if (p->value[0] != 0)
        *(const char **)v->field = settings_keep(s, slice_strdup(v->plain));
    return 0;
}

static int store_host(struct value *v, struct settings *s, struct error *error)
{
    char host[HOST_NAME_BYTES];
    if (v->p->value[0] == 0) {
        property_warn(v->p, "has no value, which is the loopback address to ZooKeeper and here");
        v->plain = slice_text("127.0.0.1");
    }
    if (!host_normalize(v->plain, host))
        return bad_value(v, "a host name or an address", error);
    *(const char **)v->field = settings_keep(s, must_strdup(host));
    return 0;
}

static int store(struct value *v, struct settings *s, struct error *error)
{
    switch (v->key->type) {
    case KEY_BOOL:
        return store_bool(v, error);
    case KEY_YES_NO:
        store_yes_no(v);
        return 0;
    case KEY_INT32:
    case KEY_INT64:
    case KEY_KILOBYTES:
    case KEY_HOURS:
        return store_number(v, error);
    case KEY_FRACTION:
        return store_fraction(v, error);
    case KEY_TEXT:
    case KEY_WORDS:
        return store_text(v, s, error);
    case KEY_HOST:
        return store_host(v, s, error);
    case KEY_CHOICE:
        return store_choice(v, error);
    }
    UNREACHABLE();
}

int key_store(const struct key *key, const struct property *p, struct settings *s,
              struct error *error)
{
    /* Templates leave optional keys empty, and ZooKeeper lets that pass for its properties. */
    if (p->value[0] == 0 && key->place != KEY_IN_FILE)
        return 0;
    struct value v = {key, p, untidy_strip(p->value), .field = (char *)s + key->offset};
    v.is_untidy = v.plain.size != strlen(p->value);
    if (store(&v, s, error) < 0)
        return -1;
    if (v.is_untidy) {
        struct buffer stored = {0};
        key_format(key, s, &stored);
        untidy_warn(p, buffer_slice(&stored));
        buffer_free(&stored);
    }
    return 0;
}

bool key_fall_back(const struct key *key, const struct property *p, struct settings *s)
{
    /* No ZooKeeper has run on a bad value of these, so nothing says what to take in its place. */
    if (key->place == KEY_IN_FILE || property_starts_with(p, "paddock."))
        return false;
    if (key->caution == CAUTION_DEFAULT || key->caution == CAUTION_SAFEGUARD)
        return key->caution == CAUTION_DEFAULT;
    if (key->type == KEY_BOOL)
        *(bool *)((char *)s + key->offset) = false;
    /* A port such as -1 is an attempt to close it, which the default would undo. */
    int64_t number;
    if (key->unit == UNIT_PORT && text_to_integer(untidy_strip(p->value), 0, &number))
        return false;
    return key->type != KEY_HOST && key->type != KEY_CHOICE;
}

static void format_hours(int64_t ms, struct buffer *out)
{
    if (ms % MS_PER_HOUR == 0)
        buffer_printf(out, "%" PRId64, ms / MS_PER_HOUR);
    else if (ms % 60000 == 0)
        buffer_printf(out, "%" PRId64 "m", ms / 60000);
    else if (ms % 1000 == 0)
        buffer_printf(out, "%" PRId64 "s", ms / 1000);
    else
        buffer_printf(out, "%" PRId64 "ms", ms);
}

bool key_format(const struct key *key, const struct settings *s, struct buffer *out)
{
    const void *field = (const char *)s + key->offset;
    const char *text = NULL;
    switch (key->type) {
    case KEY_INT32:
        buffer_printf(out, "%d", *(const int32_t *)field);
        return *(const int32_t *)field >= key->least;
    case KEY_INT64:
    case KEY_KILOBYTES:
        buffer_printf(out, "%" PRId64,
                      *(const int64_t *)field / (key->type == KEY_KILOBYTES ? 1024 : 1));
        return true;
    case KEY_HOURS:
        format_hours(*(const int64_t *)field, out);
        return *(const int64_t *)field >= 0;
    case KEY_FRACTION:
        buffer_printf(out, "%.15g", *(const double *)field);
        return true;
    case KEY_BOOL:
        text = *(const bool *)field ? "true" : "false";
        break;
    case KEY_YES_NO:
        text = *(const bool *)field ? "yes" : "no";
        break;
    case KEY_TEXT:
    case KEY_WORDS:
    case KEY_HOST:
        text = *(const char *const *)field;
        break;
    case KEY_CHOICE:
        text = key->choices[*(const int *)field];
        break;
    }
    if (text == NULL || text[0] == 0)
        return false;
    properties_escape(text, out);
    return true;
}
