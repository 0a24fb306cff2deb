#include "core/settings/untidy.h"

#include <ctype.h>

static bool ends_with(struct slice text, const char *end)
{
    size_t size = strlen(end);
    return text.size >= size && slice_is(slice_from(text, text.size - size), end);
}

/* No-break spaces come with text that is pasted from a web page. */
static struct slice trim(struct slice text)
{
    for (;;) {
        text = text_trim(text);
        if (slice_starts_with(text, slice_text(NO_BREAK_SPACE)))
            text = slice_from(text, strlen(NO_BREAK_SPACE));
        else if (ends_with(text, NO_BREAK_SPACE))
            text.size -= strlen(NO_BREAK_SPACE);
        else
            return text;
    }
}

static struct slice before_comment(struct slice text)
{
    for (size_t i = 1; i < text.size; i++) {
        struct slice before = slice_of(text.data, i);
        bool starts = text.data[i] == '#' || text.data[i] == '!' ||
                      slice_starts_with(slice_from(text, i), slice_text("//"));
        if (starts && (isblank(text.data[i - 1]) || ends_with(before, NO_BREAK_SPACE))) {
            text = trim(before);
            break;
        }
    }
    text.size -= ends_with(text, ";") || ends_with(text, ",");
    return trim(text);
}

struct slice untidy_strip(const char *value)
{
    static const char *const quotes[][2] = {{"\"", "\""}, {"'", "'"}, {"\u201C", "\u201D"}};
    struct slice text = trim(slice_text(value));
    for (size_t i = 0; i < ARRAY_COUNT(quotes); i++) {
        if (!slice_starts_with(text, slice_text(quotes[i][0])))
            continue;
        const char *start = (const char *)text.data + strlen(quotes[i][0]);
        const char *end = strstr(start, quotes[i][1]);
        if (end != NULL && slice_is(before_comment(slice_text(end)), quotes[i][1]))
            return trim(slice_of(start, (size_t)(end - start)));
    }
    return before_comment(text);
}

static bool is_word(struct slice text, const char *word)
{
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

bool untidy_is(const char *value, const char *word)
{
    return is_word(untidy_strip(value), word);
}

bool untidy_bool(const char *value, bool *out)
{
    static const char *const words[] = {"false", "true", "no", "yes",      "off",
                                        "on",    "0",    "1",  "disabled", "enabled"};
    for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
        if (untidy_is(value, words[i])) {
            *out = i % 2 == 1;
            return true;
        }
    }
    return false;
}

static size_t count_digits(struct slice text)
{
    size_t count = 0;
    while (count < text.size && isdigit(text.data[count]))
        count++;
    return count;
}

/* Digits, perhaps in groups of three. A point is never taken: 2.000 is two or two thousand. */
static bool take_digits(struct slice *text, int64_t *out)
{
    size_t count = count_digits(*text);
    if (!text_to_integer(slice_of(text->data, count), 10, out))
        return false;
    bool may_group = count <= 3 && *out != 0;
    *text = slice_from(*text, count);
    while (may_group && text->size > 0 && strchr(",_' ", text->data[0]) != NULL &&
           count_digits(slice_from(*text, 1)) == 3) {
        int64_t group;
        text_to_integer(slice_of(text->data + 1, 3), 10, &group);
        if (*out >= INT64_MAX / 1000)
            return false;
        *out = *out * 1000 + group;
        *text = slice_from(*text, 4);
    }
    return true;
}

/* 0 for a suffix that is not of this kind. */
static int64_t factor_of(struct slice suffix, enum suffix_kind kind)
{
    static const struct {
        enum suffix_kind kind;
        const char *names[3];
        int64_t factor;
    } suffixes[] = {
        {SUFFIX_COUNT, {"k"}, 1000},
        {SUFFIX_SIZE, {"B"}, 1},
        {SUFFIX_SIZE, {"K", "KB", "KiB"}, 1 << 10},
        {SUFFIX_SIZE, {"M", "MB", "MiB"}, 1 << 20},
        {SUFFIX_SIZE, {"G", "GB", "GiB"}, 1 << 30},
        {SUFFIX_TIME, {"ms"}, 1},
        {SUFFIX_TIME, {"s", "sec"}, 1000},
        {SUFFIX_TIME, {"m", "min"}, 60000},
        {SUFFIX_TIME, {"h"}, 3600000},
        {SUFFIX_TIME, {"d"}, 86400000},
    };
    for (size_t i = 0; i < ARRAY_COUNT(suffixes); i++) {
        for (size_t n = 0; n < ARRAY_COUNT(suffixes[i].names) && suffixes[i].names[n]; n++) {
            if (suffixes[i].kind == kind && is_word(suffix, suffixes[i].names[n]))
                return suffixes[i].factor;
        }
    }
    return 0;
}

bool untidy_number(struct slice stripped, enum suffix_kind kind, int64_t scale, int64_t *out)
{
    bool negative = slice_starts_with(stripped, slice_text("-"));
    struct slice rest = slice_from(stripped, negative);
    if (!take_digits(&rest, out))
        return false;
    rest = trim(rest);
    int64_t factor = rest.size == 0 ? scale : factor_of(rest, kind);
    return factor != 0 && !__builtin_mul_overflow(*out, negative ? -factor : factor, out);
}

void untidy_warn(const struct property *p, struct slice meaning)
{
    property_warn(p, "'%.100s' is read as %.*s; write just that%s", p->value, SLICE_ARGS(meaning),
                  property_starts_with(p, "paddock.") ? ""
                                                      : ", since ZooKeeper may not read it so");
}

void untidy_replace(struct property *p)
{
    struct slice stripped = untidy_strip(p->value);
    if (stripped.size == strlen(p->value))
        return;
    untidy_warn(p, stripped);
    char *value = slice_strdup(stripped);
    free(p->value);
    p->value = value;
}
