/* Completes commands, options and nodes' paths, for the shell and for bash. */
#include "core/base/log.h"
#include "io/operate/status/session_order.h"
#include "io/os/clock.h"
#include "tools/paddock/cli/commands.h"

enum {
    LOOKUP_TIMEOUT_MS = 2000
};

struct completion {
    const char *word;
    struct names *candidates;
};

/* Takes over `text`. What is not printable is left out: it would land on the command line. */
static void offer(const struct completion *completion, char *text)
{
    struct buffer printable = {0};
    escape_text(slice_text(text), "", &printable);
    if (slice_starts_with(slice_text(text), slice_text(completion->word)) &&
        slice_is(buffer_slice(&printable), text))
        names_add(completion->candidates, slice_text(text));
    buffer_free(&printable);
    free(text);
}

static void offer_commands(const struct completion *completion, bool in_shell)
{
    for (const struct command_group *group = command_groups; group->title != NULL; group++) {
        for (const struct command *const *each = group->commands; *each != NULL; each++) {
            if (command_is_offered(*each, in_shell) && ((*each)->traits & UNLISTED) == 0)
                offer(completion, must_strdup((*each)->name));
        }
    }
}

static void offer_options(const struct completion *completion, const struct option_spec *spec)
{
    for (; spec != NULL && spec->name != NULL; spec++)
        offer(completion, must_format("--%s", spec->name));
}

static void offer_paths(const struct completion *completion, struct client *client)
{
    const char *slash = strrchr(completion->word, '/');
    size_t parent_bytes = slash != NULL ? (size_t)(slash - completion->word) : 0;
    char *parent = parent_bytes > 0 ? slice_strdup(slice_of(completion->word, parent_bytes))
                                    : must_strdup("/");
    client_set_deadline(client, clock_now_ms() + LOOKUP_TIMEOUT_MS);

    struct names children = {0};
    client_children(client, parent, false, &children, NULL);
    for (size_t i = 0; i < children.count; i++)
        offer(completion, path_below(parent, children.items[i]));

    struct zk_stat stat;
    char **only = completion->candidates->count == 1 ? &completion->candidates->items[0] : NULL;
    if (only != NULL && client_exists(client, *only, false, &stat) == ZK_OK &&
        stat.child_count > 0) {
        char *opened = path_below(*only, "");
        free(*only);
        *only = opened;
    }
    client_set_deadline(client, INT64_MAX);
    names_free(&children);
    free(parent);
}

/* `words` are those before the one to complete. */
static void complete_word(struct tool *tool, struct names *words,
                          const struct completion *completion)
{
    if (strcmp(words->items[words->count - 1], "--sort") == 0) {
        for (size_t i = 0; i < ORDER_COUNT; i++)
            offer(completion, must_strdup(session_order_names[i]));
        return;
    }
    struct call call;
    struct error error;
    if (call_parse(tool, (int)words->count, words->items, &call, &error) < 0 ||
        call.program != NULL)
        return;
    if (completion->word[0] == '-') {
        offer_options(completion, call.command != NULL ? call.command->options : NULL);
        offer_options(completion, tool->in_shell ? NULL : connection_options);
        offer_options(completion, output_options);
    } else if (call.command == NULL || (call.command == &help_command && call.operand_count == 0)) {
        offer_commands(completion, tool->in_shell);
    } else if (call.command == &log_level_command && call.operand_count == 0) {
        for (size_t i = 0; log_level_names[i] != NULL; i++)
            offer(completion, must_strdup(log_level_names[i]));
    } else if (((call.command->traits & TAKES_NODE) != 0 && call.operand_count == 0) ||
               ((call.command->traits & COMPLETES_NODES) != 0 && completion->word[0] == '/')) {
        if (tool->in_shell ? tool->client != NULL : tool_configure(tool, &call, &error) == 0)
            offer_paths(completion, tool->client);
    }
}

char *complete_line(struct tool *tool, const char *line, struct names *candidates)
{
    /* The extra letter makes the last word exist even when nothing of it is typed yet. */
    char *marked = must_format("%s%sx", tool->in_shell ? "paddock " : "", line);
    struct names words = {0};
    char *word = NULL;
    if (split_words(marked, &words) == 0 && words.count > 1) {
        word = words.items[--words.count];
        word[strlen(word) - 1] = 0;
        complete_word(tool, &words, &(struct completion){word, candidates});
    }
    names_free(&words);
    free(marked);
    return word != NULL ? word : must_strdup("");
}

static int run_complete(struct call *call)
{
    struct names candidates = {0};
    free(complete_line(call->tool, call->operands[0], &candidates));
    for (size_t i = 0; i < candidates.count; i++)
        print_line("%s", candidates.items[i]);
    names_free(&candidates);
    return 0;
}

const struct command complete_command = {
    "complete",
    "LINE",
    1,
    1,
    OFFLINE | NOT_IN_SHELL | UNLISTED,
    "List what could end a command line, for bash",
    .run = run_complete,
};
