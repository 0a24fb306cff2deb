#include "core/settings/java_flags.h"

#include <ctype.h>

/* Moves the next word from `*rest` to `word`. False if a quote is left open. */
static bool take_word(const char **rest, enum java_options_syntax syntax, struct buffer *word)
{
    char quote = 0;
    word->size = 0;
    for (; **rest != 0 && (quote != 0 || !isspace((uint8_t) * *rest)); (*rest)++) {
        char c = **rest;
        if (c == quote)
            quote = 0;
        else if (quote == 0 && syntax == JAVA_OPTIONS_QUOTED && (c == '"' || c == '\''))
            quote = c;
        else
            *buffer_extend(word, 1) = (uint8_t)c;
    }
    return quote == 0;
}

static int add_word(struct properties *set, struct slice word, const char *origin,
                    struct error *error)
{
    if (slice_starts_with(word, slice_text("@")) ||
        slice_starts_with(word, slice_text("-XX:VMOptionsFile="))) {
        return error_set(error,
                         "%s: %.*s: a file of options is not read; give its -D flags in its place",
                         origin, SLICE_ARGS(word));
    }
    if (slice_starts_with(word, slice_text("\"-D")) || slice_starts_with(word, slice_text("'-D")))
        return error_set(error, "%s: a -D flag is in quotes; leave them out", origin);
    if (slice_starts_with(word, slice_text("-D"))) {
        struct slice value = slice_from(word, 2), key;
        if (text_next_part(&value, '=', &key))
            properties_add(set, key, value, origin);
    }
    return 0;
}

int java_flags_add(struct properties *set, const char *options, enum java_options_syntax syntax,
                   const char *origin, struct error *error)
{
    struct buffer word = {0};
    int result = 0;
    while (result == 0 && *options != 0) {
        if (isspace((uint8_t)*options))
            options++;
        else if (take_word(&options, syntax, &word))
            result = add_word(set, buffer_slice(&word), origin, error);
        else
            result = error_set(error, "%s: a quote is not closed", origin);
    }
    buffer_free(&word);
    return result;
}

/* The longest start of `text` that has only letters, digits and `others`. */
static struct slice leading_name(struct slice text, const char *others)
{
    size_t size = 0;
    while (size < text.size &&
           (isalnum(text.data[size]) || (text.data[size] != 0 && strchr(others, text.data[size]))))
        size++;
    return slice_of(text.data, size);
}

/* Steps through a line up to its comment. `*assigned` is the variable that was last assigned to,
 * since a value may run over several lines. */
static void find_in_line(struct properties *set, struct slice line, struct slice *assigned,
                         const char *variable, struct property place)
{
    for (size_t at = 0; at < line.size; at++) {
        if (at > 0 && !isblank(line.data[at - 1]) && strchr("\"'=", line.data[at - 1]) == NULL)
            continue;
        struct slice rest = slice_from(line, at), name = leading_name(rest, "_");
        if (rest.data[0] == '#' && (at == 0 || isblank(line.data[at - 1])))
            return;
        struct slice after = slice_from(rest, name.size);
        if (name.size > 0 && isupper(name.data[0]) &&
            (slice_starts_with(after, slice_text("=")) ||
             slice_starts_with(after, slice_text("+="))) &&
            (at == 0 || isblank(line.data[at - 1])))
            *assigned = name;
        bool counts = variable != NULL ? slice_is(*assigned, variable)
                                       : !slice_is(*assigned, "CLIENT_JVMFLAGS");
        if (counts && slice_starts_with(rest, slice_text("-D")) && set->count < PROPERTIES_MAX) {
            struct slice key = leading_name(slice_from(rest, 2), "._-");
            properties_add(set, key, slice_text(""), place.origin)->line = place.line;
        }
    }
}

void java_flags_find_in_script(struct properties *set, struct slice script, const char *variable,
                               const char *origin)
{
    struct slice line, assigned = slice_text("");
    struct property place = {.origin = origin, .line = 1};
    for (; text_next_part(&script, '\n', &line); place.line++)
        find_in_line(set, line, &assigned, variable, place);
}
