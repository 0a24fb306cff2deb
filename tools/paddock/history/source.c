#include "tools/paddock/history/source.h"

#include "core/tree/path.h"
#include "tools/paddock/history/fold.h"
#include "tools/paddock/history/lines.h"
#include "tools/paddock/history/progress.h"
#include "tools/paddock/history/stream.h"
#include "tools/paddock/history/walk.h"

#include <sys/stat.h>

struct location {
    const struct call *call;
    struct client *client; /* NULL for the call's files */
    const struct client_options *options;
    const char *path;
};

static int read_stream(const struct location *where, const char *server_path,
                       const struct source_request *request, struct subtree *out,
                       struct error *error)
{
    struct sorter records = {0};
    struct stream stream = {.top = server_path,
                            .at = request->at,
                            .later_sequences = request->later_sequences,
                            .take = fold_take,
                            .context = &records};
    int result = where->client != NULL
                     ? stream_from_server(&stream, where->client, where->options, error)
                     : stream_from_files(&stream, where->call, error);
    if (result == 0) {
        out->top_key_bytes = path_as_stored(slice_text(server_path)).size;
        out->at = stream.to;
        fold_finish(&records, out);
    }
    sorter_free(&records);
    return result;
}

static int read_by_walk(const struct location *where, const struct source_request *request,
                        struct subtree *out, struct error *error)
{
    const struct subtree_walk walk = {where->client, where->path,
                                      option_given(where->call, "no-acls"), request->only};
    out->top_key_bytes = path_as_stored(slice_text(where->path)).size;
    int32_t synced = client_refresh(where->client);
    if (!client_was_answered(synced))
        return error_set(error, "%s", client_explain(where->client, synced));
    return subtree_walk(&walk, out, error);
}

static int read_nodes(const struct location *where, const char *server_path,
                      const struct source_request *request, struct subtree *out,
                      struct error *error)
{
    if (path_is_within(slice_text(server_path), slice_text(SYSTEM_PATH)))
        return error_set(error,
                         "%s: the server keeps the nodes under " SYSTEM_PATH
                         "; use the commands quota and config",
                         server_path);
    if (option_given(where->call, "walk"))
        return read_by_walk(where, request, out, error);
    int result = read_stream(where, server_path, request, out, error);
    if (result != STREAM_UNAVAILABLE || request->needs_operator || moment_is_given(request->at))
        return result < 0 ? -1 : 0;
    if (!request->is_target)
        progress_note("reading node by node, and so not at one zxid (%s)", error->text);
    return read_by_walk(where, request, out, error);
}

static int read_location(const struct location *where, const struct source_request *request,
                         struct subtree *out, struct error *error)
{
    *out = (struct subtree){.top = must_strdup(where->path), .at = NO_MOMENT};
    char *server_path = where->client != NULL ? client_server_path(where->client, where->path)
                                              : must_strdup(where->path);
    int result = read_nodes(where, server_path, request, out, error);
    free(server_path);
    if (result < 0 || out->count > 0 || request->may_be_absent)
        return result;
    if (moment_is_given(request->at))
        return error_set(error, "%s: there was no such node at %s", where->path,
                         format_moment(out->at).text);
    return error_set(error, "%s: no such node", where->path);
}

int source_read_path(const struct call *call, const char *path, struct source_request request,
                     struct subtree *out, struct error *error)
{
    const struct location where = {call, call_names_files(call) ? NULL : call->client,
                                   &call->tool->client_options, path};
    return read_location(&where, &request, out, error);
}

int source_take_path(char *path, struct error *error)
{
    size_t size = strlen(path);
    if (size > 1 && path[size - 1] == '/')
        path[size - 1] = 0;
    return path_is_valid(slice_text(path)) ? 0 : error_set(error, "%s: not a node's path", path);
}

/* The other ensemble gets the same identity and TLS settings. */
static int read_elsewhere(const struct call *call, const char *operand, char *path,
                          const struct source_request *request, struct subtree *out,
                          struct error *error)
{
    char *servers = slice_strdup(slice_of(operand, strcspn(operand, "/")));
    struct client_options options = call->tool->client_options;
    options.servers = servers;
    struct client *client = client_create(&options, error);
    int result = client != NULL ? read_location(&(struct location){call, client, &options, path},
                                                request, out, error)
                                : -1;
    client_destroy(client);
    free(servers);
    return result;
}

static bool is_file(const char *operand)
{
    struct stat status;
    if (strcmp(operand, "-") == 0 || (stat(operand, &status) == 0 && !S_ISDIR(status.st_mode)))
        return true;
    const char *slash = strchr(operand, '/'), *colon = strchr(operand, ':');
    return slash != operand && (slash == NULL || colon == NULL || colon > slash);
}

int source_read_operand(const struct call *call, const char *operand, struct source_request request,
                        struct subtree *out, struct error *error)
{
    *out = (struct subtree){0};
    if (is_file(operand) && moment_is_given(request.at))
        return error_set(error, "%s: --at needs a live path, not a file", operand);
    if (is_file(operand))
        return subtree_from_lines(operand, out, error);

    bool might_be_file = operand[0] == '/' && !moment_is_given(request.at);
    request.may_be_absent |= might_be_file;
    char *path = must_strdup(strchr(operand, '/'));
    int result = source_take_path(path, error);
    if (result == 0)
        result = operand[0] == '/' ? source_read_path(call, path, request, out, error)
                                   : read_elsewhere(call, operand, path, &request, out, error);
    free(path);
    if (result == 0 && might_be_file && out->count == 0)
        return error_set(error, "%s: no such node, and no such file", operand);
    return result;
}
