#include "tools/paddock/history/stream.h"

#include "io/client/operator.h"
#include "io/client/survey.h"
#include "io/server/config/config.h"
#include "storage/folder.h"
#include "storage/subtree/read.h"
#include "tools/paddock/files/snapshot_file.h"
#include "tools/paddock/history/progress.h"

#include <event2/http.h>

enum {
    SILENCE_MS = 10 * 60 * 1000, /* the member may be sending a backup first */
    NOT_KEPT_HERE = -3,
};

struct reception {
    struct stream *stream;
    bool is_stream;       /* and not a refusal */
    struct buffer unread; /* the start of a record, or the refusal */
    bool ended;
    int result; /* once it has ended */
    struct error *error;
};

static void end_with(struct reception *reception, const struct subtree_record *last)
{
    struct stream *stream = reception->stream;
    struct error *error = reception->error;
    stream->from = last->from;
    stream->to = last->to;
    reception->ended = true;
    reception->result = last->type == SUBTREE_END ? 0 : NOT_KEPT_HERE;
    if (last->type == SUBTREE_NOT_KEPT)
        error_set(error, "%s is outside the kept history, which runs from %s to %s",
                  format_moment(stream->at).text, format_moment(last->from).text,
                  format_moment(last->to).text);
    else if (last->type == SUBTREE_IN_GAP)
        error_set(error, "the kept history has a gap between %s and %s",
                  format_moment(last->from).text, format_moment(last->to).text);
    else if (last->type == SUBTREE_FAILURE)
        error_set(error, "%.*s", SLICE_ARGS(last->text));
}

static void take_record(struct reception *reception, const struct subtree_record *record)
{
    struct stream *stream = reception->stream;
    if (record->type >= SUBTREE_END) {
        end_with(reception, record);
    } else if (record->type == SUBTREE_PROGRESS) {
        progress_show("read", record->items_read, 0, "nodes and transactions");
    } else if (record->type == SUBTREE_GAP) {
        progress_end();
        complain("the kept history has a gap between %s and %s, so %s then are not known",
                 format_moment(record->from).text, format_moment(record->to).text,
                 stream->of_changes ? "the changes" : "the sequence numbers given out");
    } else {
        stream->take(stream->context, record);
    }
}

static bool is_expected(const struct stream *stream, const struct subtree_record *record)
{
    bool has_path = record->type == SUBTREE_NODE || record->type == SUBTREE_CHANGE ||
                    record->type == SUBTREE_SEQUENCE;
    return !has_path || path_is_within(record->node.path, slice_text(stream->top));
}

static int take_bytes(void *context, struct slice bytes, struct error *error)
{
    struct reception *reception = context;
    if (!reception->is_stream)
        return operator_append_body(&reception->unread, bytes, error);
    buffer_append(&reception->unread, bytes);
    struct reader r = reader_of(buffer_slice(&reception->unread));
    size_t taken_bytes = 0;
    for (struct slice encoded = reader_slice(&r); !r.failed; encoded = reader_slice(&r)) {
        struct subtree_record record;
        if (reception->ended || !subtree_record_decode(encoded, &record) ||
            !is_expected(reception->stream, &record)) {
            reception->ended = true;
            return reception->result = error_set(error, "its answer is malformed");
        }
        take_record(reception, &record);
        taken_bytes = reception->unread.size - r.left_bytes;
    }
    if (taken_bytes > 0)
        buffer_consume(&reception->unread, taken_bytes);
    return 0;
}

static void take_head(void *context, int status, struct slice headers)
{
    ((struct reception *)context)->is_stream =
        status == OPERATOR_OK && slice_starts_with(answer_field(headers, "Content-Type: "),
                                                   slice_text("application/octet-stream"));
}

static void put_route(const struct stream *stream, struct buffer *route)
{
    char *top = evhttp_uriencode(stream->top, -1, false);
    ASSERT(top != NULL);
    buffer_printf(route, "/commands/%s?path=%s", stream->of_changes ? "changes" : "export", top);
    free(top);
    if (stream->at.zxid >= 0)
        buffer_printf(route, "&zxid=0x%lx", stream->at.zxid);
    if (stream->at.time_ms >= 0)
        buffer_printf(route, "&time=%ld", stream->at.time_ms);
    if (stream->later_sequences)
        buffer_printf(route, "&later_sequences=true");
    if (stream->start_only)
        buffer_printf(route, "&start_only=true");
}

static int ask_member(struct stream *stream, const struct client_options *options,
                      const struct endpoint *member, struct error *error)
{
    stream->take(stream->context, &(struct subtree_record){.type = SUBTREE_RESTART});
    struct reception reception = {.stream = stream, .error = error};
    struct buffer route = {0};
    put_route(stream, &route);
    struct error cause;
    const struct operator_request request = {
        (const char *)route.data, SILENCE_MS, take_head, take_bytes, &reception, NULL};
    int status = operator_ask(options, member, &request, &cause);
    if (!reception.is_stream) {
        if (status > 0)
            operator_explain(status, buffer_slice(&reception.unread), &cause);
        reception.result = STREAM_UNAVAILABLE;
        *error = cause;
    } else if (!reception.ended) {
        reception.result = error_set(error, "its answer broke off");
    } else if (reception.result == -1) {
        *error = cause;
    }
    if (reception.result < 0)
        error_set(error, "%s: %s", member->text, error->text);
    buffer_free(&route);
    buffer_free(&reception.unread);
    return reception.result;
}

/* Members purge at their own pace, and one that was sent a whole tree has nothing older. The error
 * is that of the one whose history starts first. */
static int ask_others(struct stream *stream, const struct client_options *options,
                      const struct endpoint *asked, struct error *error)
{
    struct survey survey;
    struct error other;
    if (survey_take(options, &survey, &other) < 0)
        return -1;
    int result = -1;
    int64_t oldest_zxid = stream->from.zxid;
    for (size_t i = 0; i < survey.count && result < 0; i++) {
        const struct member_stats *member = &survey.members[i];
        if (!member->serving || strcmp(member->address.text, asked->text) == 0)
            continue;
        result = ask_member(stream, options, &member->address, &other);
        if (result == NOT_KEPT_HERE && stream->from.zxid > 0 && stream->from.zxid < oldest_zxid) {
            oldest_zxid = stream->from.zxid;
            *error = other;
        }
    }
    survey_free(&survey);
    return result < 0 ? -1 : 0;
}

/* Returns as ask_member does. A member with no log starts after all others. */
static int ask_start(struct stream stream, const struct client_options *options,
                     const struct endpoint *member, struct moment *start, struct error *error)
{
    stream.start_only = true;
    int result = ask_member(&stream, options, member, error);
    *start =
        result == 0 && stream.from.zxid >= 0 ? stream.from : (struct moment){INT64_MAX, INT64_MAX};
    return result;
}

static bool starts_in_time(struct moment start, struct moment since)
{
    bool is_first_ever = zxid_epoch(start.zxid) <= 1 && zxid_counter(start.zxid) == 1;
    return is_first_ever || start.zxid <= since.zxid || start.time_ms < since.time_ms;
}

/* A short history is no error for a list of changes, so the longest has to be looked for first. */
static int choose_for_changes(const struct stream *stream, const struct client_options *options,
                              struct endpoint *chosen, struct error *error)
{
    struct moment best;
    if (ask_start(*stream, options, chosen, &best, error) == STREAM_UNAVAILABLE)
        return STREAM_UNAVAILABLE;
    struct survey survey;
    struct error ignored;
    if (starts_in_time(best, stream->at) || survey_take(options, &survey, &ignored) < 0)
        return 0;
    const struct endpoint asked = *chosen;
    for (size_t i = 0; i < survey.count && !starts_in_time(best, stream->at); i++) {
        const struct member_stats *member = &survey.members[i];
        struct moment start;
        if (member->serving && strcmp(member->address.text, asked.text) != 0 &&
            ask_start(*stream, options, &member->address, &start, &ignored) == 0 &&
            start.zxid < best.zxid) {
            best = start;
            *chosen = member->address;
        }
    }
    survey_free(&survey);
    return 0;
}

int stream_from_server(struct stream *stream, struct client *client,
                       const struct client_options *options, struct error *error)
{
    /* After a sync the member has all that was committed before this call. An operator on its host
     * may have no identity that a session needs, and goes on without. */
    int32_t synced = client_refresh(client);
    bool needs_identity = synced == ZK_SESSION_CLOSED_REQUIRE_AUTH;
    if (!client_was_answered(synced) && !needs_identity)
        return error_set(error, "%s", client_explain(client, synced));
    const struct client_state *state = client_state(client);
    struct endpoint member = state->connected_to != NULL ? *state->connected_to : state->servers[0];
    int result = stream->of_changes ? choose_for_changes(stream, options, &member, error) : 0;
    if (result == 0)
        result = ask_member(stream, options, &member, error);
    if (result != NOT_KEPT_HERE)
        return result;
    return ask_others(stream, options, &member, error);
}

bool call_names_files(const struct call *call)
{
    return option_given(call, "config") || option_given(call, "data-dir") ||
           option_given(call, "backup");
}

int check_file_options(const struct call *call)
{
    if (option_given(call, "config") + option_given(call, "data-dir") +
            option_given(call, "backup") + option_given(call, "walk") >
        1)
        return call_misused(call, "the options name more than one source");
    if (option_given(call, "data-log-dir") && !option_given(call, "data-dir"))
        return call_misused(call, "--data-log-dir needs --data-dir");
    if (option_given(call, "at") && (option_given(call, "backup") || option_given(call, "walk")))
        return call_misused(call, "--at needs logs, which a backup and a walk do not have");
    return 0;
}

static bool take_from_files(void *context, struct slice records)
{
    struct reception *reception = context;
    return take_bytes(reception, records, reception->error) == 0;
}

/* The folder that holds the files may be named too. For the caller to free. */
static char *without_version(const char *folder)
{
    if (folder == NULL)
        return NULL;
    char *whole = realpath(folder, NULL);
    char *last = whole != NULL ? strrchr(whole, '/') : NULL;
    if (last != NULL && last > whole && strcmp(last, "/version-2") == 0) {
        *last = 0;
        return whole;
    }
    free(whole);
    return must_strdup(folder);
}

/* Otherwise the newest snapshot would pass for the newest state. */
static int require_logs(const struct storage *storage, struct error *error)
{
    struct listing logs;
    int result = list_files(storage, FILE_LOG, &logs, error);
    if (result == 0 && logs.count == 0)
        result = error_set(error, "%s holds no log; --data-log-dir says where the logs are",
                           storage->log_dir);
    listing_free(&logs);
    return result;
}

static struct storage *open_folders(const struct call *call, struct error *error)
{
    struct settings *settings = NULL;
    if (option_given(call, "config") &&
        config_inspect(option_text(call, "config"), &settings, error) != 0)
        return NULL;
    char *data_dir = without_version(option_text(call, "data-dir"));
    char *data_log_dir = without_version(option_text(call, "data-log-dir"));
    struct storage_options options =
        storage_defaults(settings != NULL ? settings->storage.data_dir : data_dir);
    options.data_log_dir = settings != NULL ? settings->storage.data_log_dir : data_log_dir;
    options.tree = settings != NULL ? settings->tree : offline_tree_options();
    options.read_only = true;
    struct storage *storage = storage_open(&options, error);
    if (storage != NULL && settings == NULL && data_log_dir == NULL &&
        require_logs(storage, error) < 0) {
        storage_close(storage);
        storage = NULL;
    }
    free(data_dir);
    free(data_log_dir);
    if (settings != NULL)
        settings_free(settings);
    return storage;
}

int stream_from_files(struct stream *stream, const struct call *call, struct error *error)
{
    struct reception reception = {.stream = stream, .is_stream = true, .error = error};
    const struct subtree_query query = {.top = slice_text(stream->top),
                                        .at = stream->at,
                                        .present = NO_MOMENT,
                                        .sink = take_from_files,
                                        .context = &reception};
    if (option_given(call, "backup")) {
        subtree_read_snapshot(fs_real(), option_text(call, "backup"), offline_tree_options(),
                              option_given(call, "allow-fuzzy"), &query);
    } else {
        struct storage *storage = open_folders(call, error);
        if (storage == NULL)
            return -1;
        (stream->of_changes ? subtree_read_changes : subtree_read_state)(storage, &query);
        storage_close(storage);
    }
    buffer_free(&reception.unread);
    return reception.result < 0 ? -1 : 0;
}
