#include "tools/paddock/cli/commands.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MOST_OPTIONS = 32,
    FIRST_LONG_CODE = 256,
};

/* The options that may appear at one place, as getopt wants them. */
struct grammar {
    const struct option_spec *specs[MOST_OPTIONS];
    struct option longs[MOST_OPTIONS + 1];
    char shorts[2 * MOST_OPTIONS + 3];
    int count;
};

static void grammar_add(struct grammar *grammar, const struct option_spec *spec)
{
    for (; spec != NULL && spec->name != NULL; spec++) {
        ASSERT(grammar->count < MOST_OPTIONS);
        int index = grammar->count++;
        grammar->specs[index] = spec;
        grammar->longs[index] =
            (struct option){spec->name, spec->kind != VALUE_NONE, NULL, FIRST_LONG_CODE + index};
        if (spec->letter != 0) {
            char *end = strchr(grammar->shorts, 0);
            end[0] = spec->letter;
            end[1] = spec->kind != VALUE_NONE ? ':' : 0;
        }
    }
}

static const struct option_spec *grammar_find(const struct grammar *grammar, int code)
{
    for (int i = 0; code != 0 && i < grammar->count; i++) {
        if (code == FIRST_LONG_CODE + i || code == grammar->specs[i]->letter)
            return grammar->specs[i];
    }
    return NULL;
}

bool parse_count(const char *text, int base, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoll(text, &end, base);
    return isxdigit((unsigned char)text[0]) && *end == 0 && errno == 0;
}

bool parse_duration(const char *text, double bare_unit_ms, int64_t *out_ms)
{
    const struct {
        const char *suffix;
        double ms;
    } units[] = {{"", bare_unit_ms}, {"ms", 1},     {"s", 1e3},
                 {"m", 60e3},        {"h", 3600e3}, {"d", 86400e3}};
    const double longest_ms = 0x1p40;
    char *end;
    double amount = strtod(text, &end);
    for (size_t i = 0; end > text && i < ARRAY_COUNT(units); i++) {
        if (strcmp(end, units[i].suffix) == 0 && amount >= 0 && amount * units[i].ms < longest_ms) {
            *out_ms = (int64_t)(amount * units[i].ms);
            return true;
        }
    }
    return false;
}

static int parse_value(struct given_option *given, struct error *error)
{
    const char *text = given->text;
    const char *wanted = NULL;
    switch (given->spec->kind) {
    case VALUE_NONE:
    case VALUE_TEXT:
        break;
    case VALUE_COUNT:
        if (!parse_count(text, 10, &given->number))
            wanted = "a whole number";
        break;
    case VALUE_VERSION:
        if (!parse_count(text + (text[0] == '-'), 10, &given->number) || given->number > INT32_MAX)
            wanted = "a version number";
        given->number *= text[0] == '-' ? -1 : 1;
        break;
    case VALUE_SECONDS:
    case VALUE_MILLISECONDS:
        if (!parse_duration(text, given->spec->kind == VALUE_SECONDS ? 1000 : 1, &given->number))
            wanted = "a duration, such as 500ms, 30s or 5m";
        break;
    }
    if (wanted != NULL)
        return error_set(error, "--%s takes %s, not \"%s\"", given->spec->name, wanted, text);
    return 0;
}

/* Quotes no value: it could be a password. */
static int reject_option(const struct grammar *grammar, int code, const char *word,
                         struct error *error)
{
    const struct option_spec *spec = grammar_find(grammar, optopt);
    if (spec != NULL)
        return error_set(error, "--%s %s value", spec->name, code == ':' ? "needs a" : "takes no");
    if (optopt != 0)
        return error_set(error, "unknown option -%c; put -- before data that starts with a dash",
                         optopt);
    return error_set(error, "unknown option %.*s", (int)strcspn(word, "="), word);
}

/* With no command yet, stops at the first operand. Returns that operand's index, or -1. */
static int parse_options(struct call *call, int count, char **words, struct error *error)
{
    const struct command *command = call->command;
    struct grammar grammar = {0};
    strcpy(grammar.shorts, command == NULL ? "+:" : ":");
    grammar_add(&grammar, command != NULL ? command->options : NULL);
    grammar_add(&grammar, output_options);
    grammar_add(&grammar, call->tool->in_shell ? NULL : connection_options);
    bool single_dashes = command == NULL || (command->traits & SINGLE_DASHES) != 0;

    optind = opterr = 0;
    for (;;) {
        optopt = 0;
        int code = (single_dashes ? getopt_long_only : getopt_long)(count, words, grammar.shorts,
                                                                    grammar.longs, NULL);
        if (code == -1)
            return optind;
        const struct option_spec *spec = grammar_find(&grammar, code);
        if (spec == NULL)
            return reject_option(&grammar, code, words[optind - 1], error);
        if (call->given_count == MOST_GIVEN_OPTIONS)
            return error_set(error, "more than %d options", MOST_GIVEN_OPTIONS);
        struct given_option *given = &call->given[call->given_count++];
        *given = (struct given_option){spec, optarg, 0};
        if (parse_value(given, error) < 0)
            return -1;
    }
}

int call_parse(struct tool *tool, int count, char **words, struct call *call, struct error *error)
{
    *call = (struct call){.tool = tool};
    int at = parse_options(call, count, words, error);
    if (at < 0 || at == count)
        return LESSER(at, 0);
    call->command = command_find(words[at]);
    if (call->command == NULL)
        return error_set(error, "unknown command \"%s\"", words[at]);
    words += at;
    count -= at;

    for (int i = 1; (call->command->traits & TAKES_PROGRAM) != 0 && i < count; i++) {
        if (strcmp(words[i], "--") == 0) {
            call->program = &words[i + 1];
            count = i;
        }
    }
    at = parse_options(call, count, words, error);
    if (at < 0)
        return -1;
    call->operands = &words[at];
    call->operand_count = count - at;
    return 0;
}

static const struct given_option *find_given(const struct call *call, const char *name)
{
    for (int i = call->given_count - 1; i >= 0; i--) {
        if (strcmp(call->given[i].spec->name, name) == 0)
            return &call->given[i];
    }
    return NULL;
}

bool option_given(const struct call *call, const char *name)
{
    return find_given(call, name) != NULL;
}

char *option_text(const struct call *call, const char *name)
{
    const struct given_option *given = find_given(call, name);
    return given != NULL ? given->text : NULL;
}

int64_t option_number(const struct call *call, const char *name, int64_t otherwise)
{
    const struct given_option *given = find_given(call, name);
    return given != NULL ? given->number : otherwise;
}

int call_misused(const struct call *call, const char *format, ...)
{
    struct error problem;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem.text, sizeof problem.text, format, arguments);
    va_end(arguments);
    complain("%s (see \"%shelp%s%s\")", problem.text, call->tool->in_shell ? "" : "paddock ",
             call->command != NULL ? " " : "", call->command != NULL ? call->command->name : "");
    return STATUS_USAGE;
}
