#include "core/base/properties.h"

#include "core/base/log.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <uniconv.h>
#include <unistr.h>

static bool append_converted(struct buffer *out, const char *encoding, struct slice bytes)
{
    size_t size = 0;
    uint8_t *utf8 = u8_conv_from_encoding(encoding, iconveh_error, (const char *)bytes.data,
                                          bytes.size, NULL, NULL, &size);
    if (utf8 == NULL)
        return false;
    buffer_append(out, slice_of(utf8, size));
    free(utf8);
    return true;
}

int text_decode(struct slice bytes, const char *origin, struct buffer *out, struct error *error)
{
    if (slice_starts_with(bytes, slice_text("\xFF\xFE")) ||
        slice_starts_with(bytes, slice_text("\xFE\xFF"))) {
        if (!append_converted(out, "UTF-16", bytes))
            return error_set(error, "%s: starts like UTF-16 but is not; save it as UTF-8", origin);
    } else {
        bool marked = slice_starts_with(bytes, slice_text("\xEF\xBB\xBF"));
        buffer_append(out, slice_from(bytes, marked ? 3 : 0));
    }
    if (memchr(buffer_slice(out).data, 0, out->size) != NULL)
        return error_set(error, "%s: holds NUL bytes; save it as UTF-8 text", origin);
    return 0;
}

struct slice text_trim(struct slice text)
{
    while (text.size > 0 && text.data[0] <= ' ')
        text = slice_from(text, 1);
    while (text.size > 0 && text.data[text.size - 1] <= ' ')
        text.size--;
    return text;
}

/* Lists pasted from a web page come with no-break spaces after their commas. */
static struct slice trim_part(struct slice part)
{
    part = text_trim(part);
    while (slice_starts_with(part, slice_text(NO_BREAK_SPACE)))
        part = text_trim(slice_from(part, strlen(NO_BREAK_SPACE)));
    return part;
}

bool text_next_part(struct slice *rest, char separator, struct slice *part)
{
    if (rest->size == 0)
        return false;
    const uint8_t *found = memchr(rest->data, separator, rest->size);
    size_t size = found != NULL ? (size_t)(found - rest->data) : rest->size;
    *part = trim_part(slice_of(rest->data, size));
    *rest = slice_from(*rest, found != NULL ? size + 1 : size);
    return true;
}

bool text_to_integer(struct slice text, int base, int64_t *out)
{
    char digits[32];
    if (text.size == 0 || text.size >= sizeof digits)
        return false;
    *slice_copy(digits, text) = 0;
    char *end;
    errno = 0;
    *out = strtoll(digits, &end, base);
    return errno == 0 && end == digits + text.size;
}

struct property *properties_add(struct properties *set, struct slice key, struct slice value,
                                const char *origin)
{
    struct property added = {.key = slice_strdup(text_trim(key)),
                             .value = slice_strdup(text_trim(value)),
                             .origin = origin};
    const struct property *earlier = properties_find(set, added.key);
    if (earlier != NULL)
        set->items[earlier - set->items].overridden = true;
    set->items = must_realloc(set->items, (set->count + 1) * sizeof added);
    set->items[set->count] = added;
    return &set->items[set->count++];
}

struct scanner {
    struct slice text;
    size_t at;
    int line;
};

static bool is_blank(uint8_t c)
{
    return c == ' ' || c == '\t' || c == '\f';
}

static struct slice skip_blanks(struct slice text)
{
    while (text.size > 0 && is_blank(text.data[0]))
        text = slice_from(text, 1);
    return text;
}

/* Without its indentation and its line ending. */
static struct slice next_line(struct scanner *s)
{
    struct slice rest = slice_from(s->text, s->at);
    size_t size = 0;
    while (size < rest.size && rest.data[size] != '\n' && rest.data[size] != '\r')
        size++;
    bool crlf = slice_starts_with(slice_from(rest, size), slice_text("\r\n"));
    s->at += LESSER(size + (crlf ? 2 : 1), rest.size);
    s->line++;
    return skip_blanks(slice_of(rest.data, size));
}

static bool is_continued(struct slice line)
{
    size_t backslashes = 0;
    while (backslashes < line.size && line.data[line.size - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

/* Gathers an entry that starts with `line`, as UTF-8. */
static void join_lines(struct scanner *s, struct slice line, struct buffer *entry)
{
    entry->size = 0;
    for (; is_continued(line); line = next_line(s))
        buffer_append(entry, slice_of(line.data, line.size - 1));
    buffer_append(entry, line);
    if (u8_check(entry->data, entry->size) != NULL) {
        struct buffer latin1 = *entry;
        *entry = (struct buffer){0};
        bool converted = append_converted(entry, "ISO-8859-1", buffer_slice(&latin1));
        ASSERT(converted);
        buffer_free(&latin1);
    }
}

static bool take_utf16_unit(struct slice *text, uint16_t *unit)
{
    if (text->size < 6 || !slice_starts_with(*text, slice_text("\\u")))
        return false;
    int64_t value;
    for (size_t i = 2; i < 6; i++) {
        if (!isxdigit(text->data[i]))
            return false;
    }
    if (!text_to_integer(slice_of(text->data + 2, 4), 16, &value))
        return false;
    *unit = (uint16_t)value;
    *text = slice_from(*text, 6);
    return true;
}

static bool take_unicode_escape(struct slice *text, struct buffer *out)
{
    uint16_t units[2];
    if (!take_utf16_unit(text, &units[0]))
        return false;
    bool pair = (units[0] & 0xFC00) == 0xD800 && take_utf16_unit(text, &units[1]);
    ucs4_t character;
    if (u16_mbtoucr(&character, units, pair ? 2 : 1) < 0 || character == 0)
        return false;
    uint8_t *room = buffer_reserve(out, 4);
    out->size += (size_t)u8_uctomb(room, character, 4);
    return true;
}

/* Unescapes all of `text`, or for a key only up to its separator. */
static bool take_unescaped(struct slice *text, bool key, struct buffer *out)
{
    out->size = 0;
    while (text->size > 0) {
        uint8_t c = text->data[0];
        if (key && (c == '=' || c == ':' || is_blank(c)))
            break;
        if (c == '\\' && text->size > 1) {
            c = text->data[1];
            if (c == 'u') {
                if (!take_unicode_escape(text, out))
                    return false;
                continue;
            }
            c = c == 't' ? '\t' : c == 'n' ? '\n' : c == 'r' ? '\r' : c == 'f' ? '\f' : c;
            *text = slice_from(*text, 1);
        }
        *buffer_extend(out, 1) = c;
        *text = slice_from(*text, 1);
    }
    return true;
}

static bool split_entry(struct slice entry, struct buffer *key, struct buffer *value)
{
    if (!take_unescaped(&entry, true, key))
        return false;
    entry = skip_blanks(entry);
    if (entry.size > 0 && (entry.data[0] == '=' || entry.data[0] == ':'))
        entry = slice_from(entry, 1);
    return take_unescaped(&entry, false, value);
}

int properties_parse(struct properties *set, struct slice bytes, const char *origin,
                     struct error *error)
{
    int result = text_decode(bytes, origin, &set->text, error);
    struct scanner s = {.text = buffer_slice(&set->text)};
    struct buffer entry = {0}, key = {0}, value = {0};
    while (result == 0 && s.at < s.text.size) {
        size_t start = s.at;
        struct slice line = next_line(&s);
        int number = s.line;
        if (line.size == 0 || slice_is(line, "\\") || line.data[0] == '#' || line.data[0] == '!')
            continue;
        join_lines(&s, line, &entry);
        if (text_trim(buffer_slice(&entry)).size == 0)
            continue;
        if (set->count == PROPERTIES_MAX) {
            result = error_set(error, "%s:%d: more than %d keys", origin, number, PROPERTIES_MAX);
        } else if (!split_entry(buffer_slice(&entry), &key, &value)) {
            result = error_set(error, "%s:%d: bad \\uXXXX escape; write a plain backslash as \\\\",
                               origin, number);
        } else {
            struct property *p =
                properties_add(set, buffer_slice(&key), buffer_slice(&value), origin);
            p->line = number;
            p->start = start;
            p->end = s.at;
        }
    }
    buffer_free(&entry);
    buffer_free(&key);
    buffer_free(&value);
    return result;
}

void properties_free(struct properties *set)
{
    for (size_t i = 0; i < set->count; i++) {
        free(set->items[i].key);
        free(set->items[i].value);
    }
    free(set->items);
    buffer_free(&set->text);
    *set = (struct properties){0};
}

const struct property *properties_find(const struct properties *set, const char *key)
{
    for (size_t i = set->count; i-- > 0;) {
        if (strcmp(set->items[i].key, key) == 0)
            return &set->items[i];
    }
    return NULL;
}

bool property_starts_with(const struct property *p, const char *prefix)
{
    return strncmp(p->key, prefix, strlen(prefix)) == 0;
}

void properties_escape(const char *value, struct buffer *out)
{
    struct slice rest = slice_text(value);
    while (rest.size > 0) {
        ucs4_t c;
        rest = slice_from(rest, (size_t)u8_mbtouc(&c, rest.data, rest.size));
        if (c >= ' ' && c <= '~') {
            buffer_printf(out, c == '\\' ? "\\%c" : "%c", (char)c);
            continue;
        }
        uint16_t units[2];
        int count = u16_uctomb(units, c, 2);
        for (int i = 0; i < count; i++)
            buffer_printf(out, "\\u%04X", units[i]);
    }
}

static int describe(const struct property *p, struct error *error, const char *format,
                    va_list arguments)
{
    char message[sizeof error->text];
    vsnprintf(message, sizeof message, format, arguments);
    if (p->line == 0)
        return error_set(error, "%s: %.100s: %s", p->origin, p->key, message);
    return error_set(error, "%s:%d: %.100s: %s", p->origin, p->line, p->key, message);
}

int property_error(const struct property *p, struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(p, error, format, arguments);
    va_end(arguments);
    return -1;
}

void property_warn(const struct property *p, const char *format, ...)
{
    struct error warning;
    va_list arguments;
    va_start(arguments, format);
    describe(p, &warning, format, arguments);
    va_end(arguments);
    log_warn("%s", warning.text);
}
