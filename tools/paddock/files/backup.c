/* Fetches a snapshot from a server's admin route. */
#include "io/client/operator.h"
#include "io/security/tls/context.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/files/snapshot_file.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <sys/stat.h>

enum {
    DEFAULT_ADMIN_PORT = 8080,
    DEFAULT_SILENCE_MS =
        10 * 60 * 1000, /* a server may write the whole snapshot before it answers */
    LARGEST_HEADERS_BYTES = 64 * 1024,
    LARGEST_REFUSAL_BYTES = 64 * 1024,
};

struct route {
    bool https;
    bool is_given; /* by the user, and not guessed from the first server */
    struct endpoint server;
    char *path;
    char *url;
};

struct download {
    struct event_base *base;
    struct draft_file *draft;
    struct error *error;
    bool failed; /* and the error is set */
    bool complete;
    bool timed_out;
    int code;
    bool is_snapshot;
    int64_t zxid;
    struct buffer refusal;
};

static int parse_route(const struct call *call, struct route *route, struct error *error)
{
    const char *text =
        option_given(call, "admin") ? option_text(call, "admin") : getenv("PADDOCK_ADMIN");
    route->https = call->tool->client_options.tls != NULL;
    route->server = endpoint_of(client_state(call->client)->servers[0].host, DEFAULT_ADMIN_PORT);
    struct slice folder = slice_text("");

    if (text != NULL && text[0] != 0) {
        route->is_given = true;
        const char *scheme_end = strstr(text, "://");
        if (strchr(text, '@') != NULL)
            return error_set(error, "the admin address takes no user; use --auth");
        if (scheme_end != NULL) {
            struct slice scheme = slice_of(text, (size_t)(scheme_end - text));
            route->https = slice_is(scheme, "https");
            if (!route->https && !slice_is(scheme, "http"))
                return error_set(error, "%s: the admin address is http or https", text);
            text = scheme_end + strlen("://");
        }
        size_t address_bytes = strcspn(text, "/");
        if (endpoint_parse(slice_of(text, address_bytes), DEFAULT_ADMIN_PORT, &route->server,
                           error) < 0)
            return -1;
        folder = slice_text(text + address_bytes);
        while (folder.size > 0 && folder.data[folder.size - 1] == '/')
            folder.size--;
    }
    if (folder.size == 0)
        folder = slice_text("/commands");
    route->path = must_format("%.*s/snapshot", SLICE_ARGS(folder));
    route->url =
        must_format("http%s://%s%s", route->https ? "s" : "", route->server.text, route->path);
    return 0;
}

static int64_t header_number(struct evhttp_request *request, const char *name, int base,
                             int64_t otherwise)
{
    const char *text = evhttp_find_header(evhttp_request_get_input_headers(request), name);
    int64_t number;
    return text != NULL && parse_count(text, base, &number) ? number : otherwise;
}

static int on_headers(struct evhttp_request *request, void *context)
{
    struct download *download = context;
    const char *type =
        evhttp_find_header(evhttp_request_get_input_headers(request), "Content-Type");
    download->code = evhttp_request_get_response_code(request);
    download->is_snapshot =
        download->code == HTTP_OK && type != NULL && strstr(type, "octet-stream") != NULL;
    download->zxid = header_number(request, "last_zxid", 16, -1);
    download->draft->expected_bytes = header_number(request, "snapshot_size", 10, 0);
    return 0;
}

static int take_part(void *context, struct slice bytes, struct error *error)
{
    struct download *download = context;
    if (download->is_snapshot) {
        download->failed = draft_write(download->draft, bytes, error) < 0;
        return download->failed ? -1 : 0;
    }
    buffer_append(&download->refusal, bytes);
    return download->refusal.size > LARGEST_REFUSAL_BYTES ? -1 : 0;
}

static void on_body(struct evhttp_request *request, void *context)
{
    struct download *download = context;
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    struct slice bytes = slice_of(evbuffer_pullup(input, -1), evbuffer_get_length(input));
    if (!download->failed && take_part(download, bytes, download->error) < 0)
        event_base_loopbreak(download->base);
}

static void on_error(enum evhttp_request_error cause, void *context)
{
    ((struct download *)context)->timed_out = cause == EVREQ_HTTP_TIMEOUT;
}

static void on_done(struct evhttp_request *request, void *context)
{
    struct download *download = context;
    download->complete = request != NULL && evhttp_request_get_response_code(request) != 0;
    event_base_loopbreak(download->base);
}

static int explain_refusal(const struct download *download, const char *url)
{
    static const struct {
        int code;
        const char *words;
    } refusals[] = {
        {401, "authentication failed"},
        {403, "permission denied; run it on the server's host as root or as the server's user, "
              "or give --auth for an operator"},
        {404, "this server has no snapshot route here"},
        {429, "it gave a snapshot a short while ago; see admin.rateLimiterIntervalInMS"},
        {503, "snapshots are turned off (admin.snapshot.enabled), or it is not serving"},
    };
    json_t *answer = json_loadb((const char *)buffer_slice(&download->refusal).data,
                                download->refusal.size, 0, NULL);
    const char *words = json_string_value(json_object_get(answer, "error"));
    if (words != NULL && strstr(words, "Unknown command") != NULL)
        words = "this server has no snapshot route; ZooKeeper has one from 3.9, and Paddock always";
    for (size_t i = 0; i < ARRAY_COUNT(refusals); i++) {
        if (refusals[i].code == download->code)
            words = refusals[i].words;
    }
    error_set(download->error, "%s: %s (HTTP %d)", url,
              words != NULL ? words : "the answer is not a snapshot", download->code);
    json_decref(answer);
    return -1;
}

static int judge(const struct download *download, struct bufferevent *tls_stream, const char *url)
{
    const struct draft_file *draft = download->draft;
    if (download->failed)
        return -1;
    if (download->code != 0 && !download->is_snapshot)
        return explain_refusal(download, url);
    if (download->complete && (draft->expected_bytes == 0 || draft->bytes == draft->expected_bytes))
        return 0;
    if (download->code != 0)
        return error_set(download->error, "%s: the snapshot broke off after %ld bytes", url,
                         draft->bytes);
    if (download->timed_out)
        return error_set(download->error, "%s: no answer in time", url);
    const char *tls_cause = tls_stream != NULL
                                ? ERR_reason_error_string(bufferevent_get_openssl_error(tls_stream))
                                : NULL;
    if (tls_cause != NULL)
        return error_set(download->error, "%s: TLS: %s", url, tls_cause);
    return error_set(download->error,
                     "%s: no admin server answers there; --admin gives its address", url);
}

/* The host is an address or a name. */
static bool expect_host(SSL *tls, const char *host)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(tls);
    return X509_VERIFY_PARAM_set1_ip_asc(checks, host) == 1 ||
           X509_VERIFY_PARAM_set1_host(checks, host, 0) == 1;
}

static struct bufferevent *open_tls_stream(const struct call *call, const struct route *route,
                                           struct download *download)
{
    bool verify_host = !option_given(call, "any-host");
    SSL_CTX *shared = tls_context_acquire(call->tool->client_options.tls);
    SSL *tls = SSL_new(shared);
    SSL_CTX_free(shared);
    ASSERT(tls != NULL);
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_set_tlsext_host_name(tls, route->server.host);
    ASSERT(!verify_host || expect_host(tls, route->server.host));
    struct bufferevent *stream =
        bufferevent_openssl_socket_new(download->base, -1, tls, BUFFEREVENT_SSL_CONNECTING,
                                       BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    ASSERT(stream != NULL);
    /* The snapshot's own seals show whether it is whole. */
    bufferevent_openssl_set_allow_dirty_shutdown(stream, true);
    return stream;
}

static struct evhttp_request *make_request(const struct tool *tool, const struct route *route,
                                           struct download *download)
{
    struct evhttp_request *request = evhttp_request_new(on_done, download);
    ASSERT(request != NULL);
    evhttp_request_set_header_cb(request, on_headers);
    evhttp_request_set_chunked_cb(request, on_body);
    evhttp_request_set_error_cb(request, on_error);

    char *identity = tool->credential != NULL
                         ? must_format("digest %s", tool->credential)
                         : must_strdup(tool->shows_certificate && route->https ? "x509" : "ip");
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Host", route->server.text);
    evhttp_add_header(headers, "Connection", "close");
    evhttp_add_header(headers, "Authorization", identity);
    free(identity);
    return request;
}

static int fetch_from_port(const struct call *call, const struct route *route,
                           struct download *download)
{
    struct bufferevent *tls_stream = route->https ? open_tls_stream(call, route, download) : NULL;
    struct evhttp_connection *connection = evhttp_connection_base_bufferevent_new(
        download->base, NULL, tls_stream, route->server.host, (uint16_t)route->server.port);
    ASSERT(connection != NULL);
    int64_t silence_ms = option_number(call, "timeout", DEFAULT_SILENCE_MS);
    evhttp_connection_set_timeout_tv(
        connection, &(struct timeval){silence_ms / 1000, silence_ms % 1000 * 1000});
    evhttp_connection_set_max_headers_size(connection, LARGEST_HEADERS_BYTES);

    signal(SIGPIPE, SIG_IGN);
    if (evhttp_make_request(connection, make_request(call->tool, route, download), EVHTTP_REQ_GET,
                            route->path) == 0)
        event_base_dispatch(download->base);
    draft_end_progress(download->draft);
    int result = judge(download, tls_stream, route->url);
    evhttp_connection_free(connection);
    return result;
}

static void on_operator_head(void *context, int status, struct slice headers)
{
    struct download *download = context;
    struct slice zxid = answer_field(headers, "last_zxid: ");
    download->code = status;
    download->is_snapshot = status == HTTP_OK && zxid.size > 0;
    if (download->is_snapshot)
        download->zxid = strtoll((const char *)zxid.data, NULL, 16);
}

static int fetch_as_operator(const struct call *call, int fd, struct download *download)
{
    static const char where[] = "the server's operator socket";
    const struct operator_request request = {"/commands/snapshot",
                                             option_number(call, "timeout", DEFAULT_SILENCE_MS),
                                             on_operator_head,
                                             take_part,
                                             download,
                                             NULL};
    download->complete = operator_get(fd, &request, download->error) > 0;
    draft_end_progress(download->draft);
    if (download->code == 0)
        return error_set(download->error, "%s: %s", where, download->error->text);
    return judge(download, NULL, where);
}

static int fetch(const struct call *call, const struct route *route, struct download *download)
{
    struct tls_context **tls = &call->tool->client_options.tls;
    if (route->https && *tls == NULL) {
        *tls = tls_context_for_client(NULL, NULL, NULL, !option_given(call, "any-host"),
                                      download->error);
        if (*tls == NULL)
            return -1;
    }
    int fd =
        operator_connect(route->is_given ? &route->server : &client_state(call->client)->servers[0],
                         route->is_given, route->https ? *tls : NULL);
    return fd >= 0 ? fetch_as_operator(call, fd, download) : fetch_from_port(call, route, download);
}

static int back_up(const struct call *call, const struct route *route, struct draft_file *draft,
                   struct error *error)
{
    struct download download = {event_base_new(), draft, .error = error};
    if (download.base == NULL)
        return error_set(error, "cannot start the HTTP client: %m");
    int result = fetch(call, route, &download);
    event_base_free(download.base);
    buffer_free(&download.refusal);
    if (result < 0)
        return -1;

    struct snapshot_facts facts;
    if (snapshot_verify(call, draft->path, download.zxid, &facts, error) < 0)
        return error_set(error, "%s was not written: %s", draft->final_path, error->text);
    if (draft_publish(draft, error) < 0)
        return -1;
    print_snapshot_result(call, draft->final_path, draft->bytes, &facts);
    return 0;
}

static int run_backup(struct call *call)
{
    const char *path = call->operands[0];
    struct stat existing;
    if (lstat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return complain("%s: it exists and is not a plain file", path);
    if (lstat(path, &existing) == 0 && !option_given(call, "force"))
        return complain("%s: the file exists; --force replaces it", path);

    struct error error;
    struct route route = {0};
    if (parse_route(call, &route, &error) != 0)
        return call_misused(call, "%s", error.text);
    struct draft_file draft;
    int result = draft_open(&draft, call, path, &error);
    if (result == 0)
        result = back_up(call, &route, &draft, &error);
    draft_close(&draft);
    free(route.path);
    free(route.url);
    return result == 0 ? 0 : complain("%s", error.text);
}

static const struct option_spec backup_options[] = {
    {"admin", 0, VALUE_TEXT, "URL", "default $PADDOCK_ADMIN, then the first server on port 8080"},
    {"force", 0, VALUE_NONE, NULL, "replace FILE, once the new snapshot is verified"},
    {"timeout", 0, VALUE_SECONDS, "DURATION", "give up on a server silent this long; default 10m"},
    FUZZY_OPTION,
    QUIET_OPTION,
    {0},
};

const struct command backup_command = {
    "backup",
    "FILE",
    1,
    1,
    NOT_IN_SHELL,
    "Save a live server's tree as a snapshot",
    "--server zk1 backup nightly.snapshot\nbackup --admin https://zk1:8443 --ca ca.pem "
    "nightly.snapshot",
    backup_options,
    run_backup,
};
