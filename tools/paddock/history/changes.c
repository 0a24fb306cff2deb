/* Lists the changes to a subtree. They are all fetched before the first is printed, so that a
 * pager does not hold up the member. */
#include "core/wire/opcode_info.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/files/snapshot_file.h"
#include "tools/paddock/history/progress.h"
#include "tools/paddock/history/stream.h"
#include "tools/paddock/history/subtree.h"

#include <errno.h>

struct selection {
    const char *only_path; /* or NULL */
    struct moment until;
    bool by_session;
    int64_t session;
    struct spool changes;
    int64_t count;
    struct buffer encoded;
};

static bool is_selected(const struct selection *s, const struct subtree_record *change)
{
    return (s->only_path == NULL || slice_is(change->node.path, s->only_path)) &&
           (!s->by_session || change->session == s->session) &&
           (s->until.zxid < 0 || change->to.zxid <= s->until.zxid) &&
           (s->until.time_ms < 0 || change->to.time_ms <= s->until.time_ms);
}

static void take_change(void *context, const struct subtree_record *record)
{
    struct selection *s = context;
    if (record->type == SUBTREE_RESTART) {
        spool_free(&s->changes);
        s->count = 0;
    } else if (record->type == SUBTREE_CHANGE && is_selected(s, record)) {
        s->encoded.size = 0;
        put_subtree_record(&s->encoded, record);
        spool_add(&s->changes, buffer_slice(&s->encoded));
        s->count++;
    }
}

static void print_change(const struct call *call, const struct subtree_record *change)
{
    const struct opcode_info *info = opcode_info_of(change->op);
    bool creates = info->event == WATCH_EVENT_CREATED;
    const char *operation = creates ? "create" : info->name ?: "unknown";
    struct slice path = change->node.path;
    if (!call_names_files(call))
        path = client_own_path(call->client, path);
    if (!call->json) {
        print_line("%s  0x%lx  0x%-15lx  %-12s  %.*s", format_time(change->to.time_ms).text,
                   change->to.zxid, change->session, operation, SLICE_ARGS(path));
        return;
    }
    json_t *line =
        json_pack("{ss so so ss so}", "time", format_time(change->to.time_ms).text, "zxid",
                  hex_json(change->to.zxid), "session", hex_json(change->session), "operation",
                  operation, "path", text_json(path));
    if (creates)
        json_object_set_new(line, "kind", json_string(kind_name(change->node.kind)));
    if ((info->txn & FIELD_DATA) != 0)
        json_object_set_new(line, "data_length", json_integer(change->data_bytes));
    print_json(line);
}

static void print_changes(const struct call *call, const struct selection *s,
                          const struct stream *stream)
{
    struct spool_cursor cursor = {.spool = &s->changes};
    int64_t done = 0;
    for (struct slice bytes; spool_next(&cursor, &bytes);) {
        struct subtree_record change;
        ASSERT(subtree_record_decode(bytes, &change));
        progress_show_output(++done, s->count, "changes");
        print_change(call, &change);
    }
    spool_cursor_free(&cursor);
    if (moment_is_given(stream->from))
        progress_note("%ld change%s; the logs were read from %s to %s", s->count, plural(s->count),
                      format_moment(stream->from).text, format_moment(stream->to).text);
    else
        progress_note("no changes; the logs hold no transaction from that time");
}

static int take_session(const struct call *call, struct selection *s)
{
    const char *text = option_text(call, "session");
    if (text == NULL)
        return 0;
    char *end;
    errno = 0;
    s->by_session = true;
    s->session = (int64_t)strtoull(text, &end, 16);
    if (strncmp(text, "0x", 2) != 0 || *end != 0 || errno != 0)
        return call_misused(call, "--session takes an id such as 0x100000a2f3c0000");
    return 0;
}

static int run_changes(struct call *call)
{
    struct selection s = {0};
    struct stream stream = {.of_changes = true, .take = take_change, .context = &s};
    if (check_file_options(call) != 0 || option_moment(call, "since", &stream.at) != 0 ||
        option_moment(call, "until", &s.until) != 0 || take_session(call, &s) != 0)
        return STATUS_USAGE;
    progress_begin(call);
    bool in_files = call_names_files(call);
    char *top = in_files ? must_strdup(call->path) : client_server_path(call->client, call->path);
    stream.top = top;
    s.only_path = option_given(call, "node-only") ? top : NULL;
    struct error error;
    int result =
        in_files ? stream_from_files(&stream, call, &error)
                 : stream_from_server(&stream, call->client, &call->tool->client_options, &error);
    if (result == 0)
        print_changes(call, &s, &stream);
    spool_free(&s.changes);
    buffer_free(&s.encoded);
    free(top);
    return result == 0 ? 0 : progress_fail(&error);
}

static const struct option_spec changes_options[] = {
    {"since", 0, VALUE_TEXT, "TIME|ZXID", "from then on; default all that is kept"},
    {"until", 0, VALUE_TEXT, "TIME|ZXID", "up to then"},
    {"session", 0, VALUE_TEXT, "ID", "only those of this session"},
    {"node-only", 0, VALUE_NONE, NULL, "only those of the node itself"},
    FOLDER_OPTIONS,
    QUIET_OPTION,
    {0},
};

const struct command changes_command = {
    "changes",
    "PATH",
    1,
    1,
    TAKES_NODE,
    "List who changed a subtree, and when",
    "changes /app --since 1h\nchanges /app/config --node-only --data-dir /var/lib/paddock",
    changes_options,
    run_changes,
};
