/* file    = { name "{" { module } "}" ";" }
 * module  = class flag { option "=" value } ";"
 * Any of the words may be quoted. Comments are Java's. */
#include "io/security/sasl/jaas.h"

#include "io/security/tls/secret.h"

#include <ctype.h>

/* Any other token is a character that stands for itself. */
enum {
    TOKEN_END = -1,
    TOKEN_TEXT = -2,
    TOKEN_OPEN_QUOTE = -3,
    TOKEN_OPEN_COMMENT = -4,
};

struct parser {
    struct slice rest;
    int line;
    int token;
    int token_line;
    struct buffer text; /* of a TOKEN_TEXT */
    jaas_property *property;
    const void *context;
    struct error *error;
};

static int peek(const struct parser *p)
{
    return p->rest.size > 0 ? p->rest.data[0] : TOKEN_END;
}

static int take(struct parser *p)
{
    int c = peek(p);
    p->line += c == '\n';
    p->rest = slice_from(p->rest, c != TOKEN_END);
    return c;
}

static bool take_if(struct parser *p, const char *text)
{
    bool found = slice_starts_with(p->rest, slice_text(text));
    if (found)
        p->rest = slice_from(p->rest, strlen(text));
    return found;
}

static bool ends_line(int c)
{
    return c == '\n' || c == '\r' || c == TOKEN_END;
}

static bool is_word_character(int c)
{
    return c > 0 && (isalnum(c) || c >= 0x80 || strchr("$_-*.", c) != NULL);
}

static int take_escape(struct parser *p)
{
    static const char letters[] = "abfnrtv";
    int c = take(p);
    if (c >= '0' && c <= '7') {
        int value = c - '0';
        for (int more = c <= '3' ? 2 : 1; more > 0 && peek(p) >= '0' && peek(p) <= '7'; more--)
            value = value * 8 + take(p) - '0';
        return value;
    }
    const char *letter = c > 0 ? strchr(letters, c) : NULL;
    return letter != NULL ? "\a\b\f\n\r\t\v"[letter - letters] : c;
}

static int take_quoted(struct parser *p, int quote)
{
    while (!ends_line(peek(p))) {
        int c = take(p);
        if (c == quote)
            return TOKEN_TEXT;
        c = c == '\\' ? take_escape(p) : c;
        /* A NUL would cut a password short. */
        if (c == 0)
            return c;
        *buffer_extend(&p->text, 1) = (uint8_t)c;
    }
    return TOKEN_OPEN_QUOTE;
}

static int scan(struct parser *p)
{
    for (;;) {
        p->token_line = p->line;
        if (take_if(p, "/*")) {
            while (!take_if(p, "*/")) {
                if (take(p) == TOKEN_END)
                    return TOKEN_OPEN_COMMENT;
            }
        } else if (take_if(p, "//")) {
            while (!ends_line(peek(p)))
                take(p);
        } else if (peek(p) != TOKEN_END && peek(p) <= ' ') {
            take(p);
        } else {
            break;
        }
    }
    if (peek(p) == '"' || peek(p) == '\'')
        return take_quoted(p, take(p));
    if (!is_word_character(peek(p)))
        return take(p);
    while (is_word_character(peek(p)))
        *buffer_extend(&p->text, 1) = (uint8_t)take(p);
    return TOKEN_TEXT;
}

/* Returns the token's text. */
static const char *advance(struct parser *p)
{
    p->text.size = 0;
    p->token = scan(p);
    *buffer_reserve(&p->text, 1) = 0;
    return (const char *)p->text.data;
}

static int expected(struct parser *p, const char *what)
{
    if (p->token == TOKEN_OPEN_QUOTE || p->token == TOKEN_OPEN_COMMENT)
        return error_set(p->error, "line %d: a %s is not closed", p->token_line,
                         p->token == TOKEN_OPEN_QUOTE ? "quote" : "comment");
    return error_set(p->error, "line %d: expected %s%s", p->token_line, what,
                     p->token == TOKEN_END ? ", but the file ends" : "");
}

static int expect(struct parser *p, int token, const char *what)
{
    advance(p);
    return p->token == token ? 0 : expected(p, what);
}

static int expand(struct parser *p, const char *text, bool wanted, struct buffer *out)
{
    const char *start;
    const char *end;
    while (wanted && (start = strstr(text, "${")) != NULL && (end = strchr(start, '}')) != NULL) {
        char *name = slice_strdup(slice_of(start + 2, (size_t)(end - start - 2)));
        const char *value = strcmp(name, "/") == 0 ? "/"
                            : p->property != NULL  ? p->property(p->context, name)
                                                   : NULL;
        free(name);
        if (value == NULL)
            return error_set(p->error, "line %d: a ${...} names a property that is not set",
                             p->token_line);
        buffer_printf(out, "%.*s%s", (int)(start - text), text, value);
        text = end + 1;
    }
    buffer_printf(out, "%s", text);
    return 0;
}

static bool is_flag(const char *word)
{
    return strcasecmp(word, "required") == 0 || strcasecmp(word, "requisite") == 0 ||
           strcasecmp(word, "sufficient") == 0 || strcasecmp(word, "optional") == 0;
}

/* Makes room for one more, doubling at each power of two. */
static void *grown(void *array, size_t count, size_t item_bytes)
{
    if ((count & (count - 1)) != 0)
        return array;
    return must_realloc(array, GREATER(count * 2, 1) * item_bytes);
}

/* The class is the current token. */
static int parse_module(struct parser *p, bool wanted, struct jaas_section *section)
{
    section->modules = grown(section->modules, section->module_count, sizeof *section->modules);
    struct jaas_module *module = &section->modules[section->module_count++];
    *module = (struct jaas_module){.class_name = slice_strdup(buffer_slice(&p->text))};
    if (!is_flag(advance(p)) || p->token != TOKEN_TEXT)
        return expected(p, "required, requisite, sufficient or optional");

    for (advance(p); p->token == TOKEN_TEXT; advance(p)) {
        module->options = grown(module->options, module->option_count, sizeof *module->options);
        struct jaas_option *option = &module->options[module->option_count++];
        *option = (struct jaas_option){.name = slice_strdup(buffer_slice(&p->text))};
        struct buffer value = {0};
        if (expect(p, '=', "'=' after an option's name") != 0 ||
            expect(p, TOKEN_TEXT, "a value, in quotes") != 0 ||
            expand(p, (const char *)p->text.data, wanted, &value) != 0) {
            secret_free(&value);
            return -1;
        }
        option->value = (char *)value.data;
    }
    return p->token == ';' ? 0 : expected(p, "an option, or the ';' that ends them");
}

static int parse_section(struct parser *p, bool wanted, struct jaas_section *section)
{
    if (expect(p, '{', "'{' after a section's name") != 0)
        return -1;
    for (advance(p); p->token == TOKEN_TEXT; advance(p)) {
        if (parse_module(p, wanted, section) != 0)
            return -1;
    }
    return p->token == '}' ? expect(p, ';', "';' after '}'") : expected(p, "a login module or '}'");
}

static int parse_file(struct parser *p, const char *section_name, struct jaas_section *out)
{
    bool seen = false;
    for (advance(p); p->token == TOKEN_TEXT; advance(p)) {
        bool wanted = slice_is(buffer_slice(&p->text), section_name);
        if (wanted && seen)
            return error_set(p->error, "line %d: a second section named %s", p->token_line,
                             section_name);
        seen |= wanted;
        struct jaas_section other = {0};
        int result = parse_section(p, wanted, wanted ? out : &other);
        jaas_section_free(&other);
        if (result != 0)
            return -1;
    }
    return p->token == TOKEN_END ? 0 : expected(p, "a section's name");
}

int jaas_parse(struct slice text, const char *section_name, jaas_property *property,
               const void *context, struct jaas_section *out, struct error *error)
{
    struct parser p = {
        .rest = text, .line = 1, .property = property, .context = context, .error = error};
    take_if(&p, "\xef\xbb\xbf");
    *out = (struct jaas_section){0};
    int result = parse_file(&p, section_name, out);
    if (result != 0)
        jaas_section_free(out);
    secret_free(&p.text);
    return result;
}

void jaas_section_free(struct jaas_section *section)
{
    for (size_t m = 0; m < section->module_count; m++) {
        struct jaas_module *module = &section->modules[m];
        for (size_t i = 0; i < module->option_count; i++) {
            struct jaas_option *option = &module->options[i];
            if (option->value != NULL)
                explicit_bzero(option->value, strlen(option->value));
            free(option->name);
            free(option->value);
        }
        free(module->options);
        free(module->class_name);
    }
    free(section->modules);
    *section = (struct jaas_section){0};
}

const char *jaas_value(const struct jaas_module *module, const char *name)
{
    for (size_t i = module->option_count; i-- > 0;) {
        if (strcmp(module->options[i].name, name) == 0)
            return module->options[i].value;
    }
    return NULL;
}
