/* Reads and writes the value of one key. */
#include "core/membership/parse.h"
#include "core/settings/build.h"
#include "core/settings/keys.h"

#include <inttypes.h>

static int bad_value(const struct property *p, const char *expected, struct error *error)
{
    if (p->value[0] == 0)
        return property_error(p, error, "has no value; expected %s", expected);
    const char *hint = strpbrk(p->value, "#!") != NULL    ? " (a comment needs a line of its own)"
                       : strpbrk(p->value, "\"'") != NULL ? " (leave out the quotes)"
                                                          : "";
    return property_error(p, error, "'%.100s' is not %s%s", p->value, expected, hint);
}

static int store_number(const struct key *key, const struct property *p, void *field,
                        struct error *error)
{
    /* Java reads the numbers of system properties with C's prefixes: 0xfffff is common. */
    int64_t number;
    if (!text_to_integer(slice_text(p->value), key->place == KEY_IN_FILE ? 10 : 0, &number))
        return bad_value(p, "a whole number", error);
    if (number < key->least && key->raised) {
        if (key->least > 0)
            property_warn(p, "raised to %" PRId64 ", the least it can be", key->least);
        number = key->least;
    }
    if (number < key->least || number > key->most) {
        return property_error(p, error, "%" PRId64 " is not between %" PRId64 " and %" PRId64,
                              number, key->least, key->most);
    }
    if (key->type == KEY_INT32)
        *(int32_t *)field = (int32_t)number;
    else
        *(int64_t *)field = key->type == KEY_KILOBYTES ? number * 1024 : number;
    return 0;
}

static int store_fraction(const struct property *p, double *field, struct error *error)
{
    char *end;
    double number = strtod(p->value, &end);
    if (end == p->value || *end != 0 || !(number >= 0 && number <= 1))
        return bad_value(p, "a number from 0 to 1", error);
    *field = number;
    return 0;
}

static int store_choice(const struct key *key, const struct property *p, int *field,
                        struct error *error)
{
    struct error expected = {"one of:"};
    for (int i = 0; key->choices[i] != NULL; i++) {
        if (strcasecmp(p->value, key->choices[i]) == 0) {
            *field = i;
            return 0;
        }
        if (key->choices[i][0] != 0)
            error_set(&expected, "%s %s", expected.text, key->choices[i]);
    }
    return bad_value(p, expected.text, error);
}

static void store_yes_no(const struct property *p, bool *field)
{
    if (strcmp(p->value, "yes") == 0 || strcmp(p->value, "no") == 0)
        *field = p->value[0] == 'y';
    else
        property_warn(p, "takes only yes or no, so '%.100s' counts as %s", p->value,
                      *field ? "yes" : "no");
}

int key_store(const struct key *key, const struct property *p, struct settings *s,
              struct error *error)
{
    void *field = (char *)s + key->offset;
    /* Templates leave optional keys empty, and ZooKeeper lets that pass for its properties. */
    if (p->value[0] == 0 && key->place != KEY_IN_FILE)
        return 0;

    char host[HOST_NAME_BYTES];
    switch (key->type) {
    case KEY_BOOL:
        if (strcasecmp(p->value, "true") != 0 && strcasecmp(p->value, "false") != 0)
            return bad_value(p, "true or false", error);
        *(bool *)field = strcasecmp(p->value, "true") == 0;
        return 0;
    case KEY_YES_NO:
        store_yes_no(p, field);
        return 0;
    case KEY_INT32:
    case KEY_INT64:
    case KEY_KILOBYTES:
        return store_number(key, p, field, error);
    case KEY_FRACTION:
        return store_fraction(p, field, error);
    case KEY_TEXT:
        if (p->value[0] == 0)
            return property_error(p, error, "has no value");
        if (strstr(p->value, NO_BREAK_SPACE) != NULL)
            property_warn(p, "holds a no-break space (U+00A0), which only looks like a blank");
        *(const char **)field = settings_keep(s, must_strdup(p->value));
        return 0;
    case KEY_HOST:
        if (!host_normalize(slice_text(p->value), host))
            return bad_value(p, "a host name or an address", error);
        *(const char **)field = settings_keep(s, must_strdup(host));
        return 0;
    case KEY_CHOICE:
        return store_choice(key, p, field, error);
    }
    UNREACHABLE();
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
