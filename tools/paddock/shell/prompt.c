#include "tools/paddock/shell/prompt.h"

#include "tools/paddock/cli/commands.h"

#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <wchar.h>

enum {
    HISTORY_LINES = 1000,
    MOST_LISTED_CANDIDATES = 100,
    LONGEST_LINE_BYTES = 16 << 20,
    CONTROL_C = 3,
};

static struct {
    struct tool *tool;
    EditLine *editor; /* NULL for a script */
    History *history;
    char *history_path;
    bool editing;
    bool cancelled;
    struct buffer line;
    struct buffer text;
} prompt;

/* Returns whether there may be more to report. */
static bool report_next(int64_t until_ms)
{
    struct tool *tool = prompt.tool;
    struct client_event event;
    int32_t result = client_next_event(tool->client, until_ms, &event);
    if (result != ZK_OK && result != ZK_SESSION_EXPIRED)
        return false;
    if (result == ZK_OK && tool->hide_events)
        return true;

    if (prompt.editing)
        fputs("\r\033[K", stdout);
    if (result == ZK_SESSION_EXPIRED)
        complain("the session expired, with its ephemeral nodes and watches; starting a new one");
    else if (event.type == CLIENT_EVENT_RESUMED)
        complain("the connection was lost, and the session has resumed");
    else
        print_event(&event, tool->json);
    if (prompt.editing)
        el_set(prompt.editor, EL_REFRESH);
    return true;
}

void prompt_report_events(void)
{
    while (prompt.tool->client != NULL && report_next(0))
        continue;
}

/* Unbuffered, so that the descriptor alone says whether input is waiting. EOF at the end. */
static int read_byte(void)
{
    struct tool *tool = prompt.tool;
    fflush(stdout);
    if (tool->client != NULL) {
        client_set_interrupt(tool->client, STDIN_FILENO);
        while (report_next(INT64_MAX))
            continue;
        client_set_interrupt(tool->client, tool->signal_fd);
    }
    uint8_t byte;
    return read(STDIN_FILENO, &byte, 1) == 1 ? byte : EOF;
}

static int read_character(EditLine *editor, wchar_t *character)
{
    (void)editor;
    mbstate_t state = {0};
    for (int byte; (byte = read_byte()) != EOF;) {
        prompt.cancelled = byte == CONTROL_C;
        if (prompt.cancelled)
            break;
        size_t size = mbrtowc(character, &(char){(char)byte}, 1, &state);
        if (size == (size_t)-1)
            state = (mbstate_t){0};
        else if (size != (size_t)-2)
            return 1;
    }
    *character = 0;
    return 0;
}

static char *prompt_text(EditLine *editor)
{
    (void)editor;
    const struct client *client = prompt.tool->client;
    const struct client_state *state = client != NULL ? client_state(client) : NULL;
    prompt.text.size = 0;
    if (state == NULL || state->connected_to == NULL)
        buffer_printf(&prompt.text, "(not connected)> ");
    else
        buffer_printf(&prompt.text, "%s%s> ", state->connected_to->text, state->chroot);
    return (char *)prompt.text.data;
}

static size_t common_prefix_bytes(const struct names *names)
{
    const char *first = names->items[0];
    size_t size = strlen(first);
    for (size_t i = 1; i < names->count; i++) {
        while (strncmp(first, names->items[i], size) != 0)
            size--;
    }
    /* Never half a UTF-8 character. */
    while (size > 0 && (first[size] & 0xc0) == 0x80)
        size--;
    return size;
}

static void insert_completion(struct slice text, bool ends_word)
{
    struct buffer typed = {0};
    for (size_t i = 0; i < text.size; i++)
        buffer_printf(&typed, "%s%c", strchr(" '\"\\", text.data[i]) != NULL ? "\\" : "",
                      text.data[i]);
    buffer_printf(&typed, "%s", ends_word ? " " : "");
    el_insertstr(prompt.editor, (const char *)typed.data);
    buffer_free(&typed);
}

static void list_candidates(const struct names *candidates)
{
    struct buffer list = {0};
    for (size_t i = 0; i < LESSER(candidates->count, MOST_LISTED_CANDIDATES); i++) {
        const char *slash = strrchr(candidates->items[i], '/');
        buffer_printf(&list, "%s  ", slash != NULL ? slash + 1 : candidates->items[i]);
    }
    if (candidates->count > MOST_LISTED_CANDIDATES)
        buffer_printf(&list, "(and %zu more)", candidates->count - MOST_LISTED_CANDIDATES);
    putchar('\n');
    print_line("%.*s", SLICE_ARGS(list));
    buffer_free(&list);
}

static unsigned char complete_at_cursor(EditLine *editor, int key)
{
    (void)key;
    const LineInfo *info = el_line(editor);
    char *line = slice_strdup(slice_of(info->buffer, (size_t)(info->cursor - info->buffer)));
    struct names candidates = {0};
    char *word = complete_line(prompt.tool, line, &candidates);

    unsigned char action = CC_ERROR;
    if (candidates.count > 0) {
        struct slice common = slice_of(candidates.items[0], common_prefix_bytes(&candidates));
        struct slice added = slice_from(common, LESSER(common.size, strlen(word)));
        bool lists = candidates.count > 1 && added.size == 0;
        if (lists)
            list_candidates(&candidates);
        else
            insert_completion(added, candidates.count == 1 && common.data[common.size - 1] != '/');
        action = lists ? CC_REDISPLAY : CC_REFRESH;
    }
    names_free(&candidates);
    free(word);
    free(line);
    return action;
}

static void open_history(void)
{
    HistEvent unused;
    prompt.history = history_init();
    history(prompt.history, &unused, H_SETSIZE, HISTORY_LINES);
    history(prompt.history, &unused, H_SETUNIQUE, 1);
    if (getenv("HOME") != NULL) {
        prompt.history_path = must_format("%s/.paddock_history", getenv("HOME"));
        history(prompt.history, &unused, H_LOAD, prompt.history_path);
    }
}

void prompt_open(struct tool *tool)
{
    prompt.tool = tool;
    if (!isatty(STDIN_FILENO) || !output_is_terminal())
        return;
    /* Paths are UTF-8, and in the plain C locale the editor would drop what is not ASCII. */
    if (setlocale(LC_CTYPE, "") == NULL || MB_CUR_MAX == 1)
        setlocale(LC_CTYPE, "C.UTF-8");
    tool_catch_signals(tool, (const int[]){SIGINT, 0});
    open_history();

    EditLine *editor = prompt.editor = el_init("paddock", stdin, stdout, stderr);
    ASSERT(editor != NULL);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_PROMPT, prompt_text);
    el_set(editor, EL_HIST, history, prompt.history);
    el_wset(editor, EL_GETCFN, read_character);
    el_set(editor, EL_ADDFN, "paddock-complete", "Complete a command or a path",
           complete_at_cursor);
    el_set(editor, EL_BIND, "^I", "paddock-complete", NULL);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    /* While a line is edited, Ctrl-C is a key that drops the line. */
    el_set(editor, EL_SETTY, "-d", "-isig", NULL);
    el_source(editor, NULL);
}

void prompt_close(void)
{
    /* The program is about to exit, and el_end would lose the names that EL_ADDFN copied. */
    if (prompt.editor != NULL)
        el_reset(prompt.editor);
    free(prompt.history_path);
    buffer_free(&prompt.line);
    buffer_free(&prompt.text);
}

bool prompt_is_interactive(void)
{
    return prompt.editor != NULL;
}

static bool edit_line(void)
{
    int size;
    prompt.editing = true;
    prompt.cancelled = false;
    /* Left alone, the editor shows the prompt first, and a control key typed at once is lost. */
    el_set(prompt.editor, EL_PREP_TERM, 1);
    const char *line = el_gets(prompt.editor, &size);
    prompt.editing = false;
    if (line == NULL || prompt.cancelled) {
        puts(prompt.cancelled ? "^C" : "");
        return prompt.cancelled;
    }
    buffer_append(&prompt.line, slice_of(line, strcspn(line, "\n")));
    return true;
}

static bool read_script_line(void)
{
    int byte;
    while ((byte = read_byte()) != EOF && byte != '\n') {
        if (byte == 0 || prompt.line.size == LONGEST_LINE_BYTES) {
            tool_close(prompt.tool);
            exit(complain("the input is not lines of text, of at most %d bytes",
                          LONGEST_LINE_BYTES));
        }
        *buffer_extend(&prompt.line, 1) = (uint8_t)byte;
    }
    return byte != EOF || prompt.line.size > 0;
}

const char *prompt_read_line(void)
{
    prompt.line.size = 0;
    if (!(prompt.editor != NULL ? edit_line() : read_script_line()))
        return NULL;
    *buffer_reserve(&prompt.line, 1) = 0;
    return (const char *)past_byte_order_mark(buffer_slice(&prompt.line)).data;
}

void prompt_remember(const char *line)
{
    if (prompt.editor == NULL)
        return;
    HistEvent unused;
    history(prompt.history, &unused, H_ENTER, line);
    if (prompt.history_path != NULL)
        history(prompt.history, &unused, H_SAVE, prompt.history_path);
}
