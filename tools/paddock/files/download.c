#include "tools/paddock/files/download.h"

#include "io/client/operator.h"
#include "io/security/tls/context.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>

enum {
    DEFAULT_ADMIN_PORT = 8080,
    DEFAULT_SILENCE_MS =
        10 * 60 * 1000, /* a server may write the whole snapshot before it answers */
    LARGEST_HEADERS_BYTES = 64 * 1024,
    LARGEST_REFUSAL_BYTES = 64 * 1024,
};

struct route {
    struct tls_context *tls; /* NULL for plain HTTP */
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

int snapshot_source_parse(const struct call *call, struct slice url, struct snapshot_source *out,
                          struct error *error)
{
    *out = (struct snapshot_source){.kind = SOURCE_ADMIN,
                                    .https = call->tool->client_options.tls != NULL};
    if (memchr(url.data, '@', url.size) != NULL)
        return error_set(error, "the admin address takes no user; use --auth");
    const uint8_t *scheme_end = memmem(url.data, url.size, "://", strlen("://"));
    if (scheme_end != NULL) {
        struct slice scheme = slice_of(url.data, (size_t)(scheme_end - url.data));
        out->https = slice_is(scheme, "https");
        if (!out->https && !slice_is(scheme, "http"))
            return error_set(error, "%.*s: the admin address is http or https", SLICE_ARGS(url));
        url = slice_from(url, scheme.size + strlen("://"));
    }
    const uint8_t *slash = memchr(url.data, '/', url.size);
    size_t address_bytes = slash != NULL ? (size_t)(slash - url.data) : url.size;
    out->folder = slice_from(url, address_bytes);
    while (out->folder.size > 0 && out->folder.data[out->folder.size - 1] == '/')
        out->folder.size--;
    return endpoint_parse(slice_of(url.data, address_bytes), DEFAULT_ADMIN_PORT, &out->server,
                          error);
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
    SSL_CTX *shared = tls_context_acquire(route->tls);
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

    char *identity =
        tool->credential != NULL
            ? must_format("digest %s", tool->credential)
            : must_strdup(tool->shows_certificate && route->tls != NULL ? "x509" : "ip");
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
    struct bufferevent *tls_stream =
        route->tls != NULL ? open_tls_stream(call, route, download) : NULL;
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

/* Over `fd` if that is an operator socket, and otherwise by whichever way reaches the member. */
static int fetch_as_operator(const struct call *call, const struct endpoint *server, int fd,
                             struct download *download)
{
    const struct operator_request request = {.path = "/commands/snapshot",
                                             .silence_ms =
                                                 option_number(call, "timeout", DEFAULT_SILENCE_MS),
                                             .on_head = on_operator_head,
                                             .on_body = take_part,
                                             .context = download};
    int status = fd >= 0
                     ? operator_get(fd, &request, download->error)
                     : operator_ask(&call->tool->client_options, server, &request, download->error);
    download->complete = status > 0;
    draft_end_progress(download->draft);
    if (download->code == 0)
        return error_set(download->error, "%s: %s", server->text, download->error->text);
    return judge(download, NULL, server->text);
}

static int fetch_by_route(const struct call *call, const struct snapshot_source *source,
                          struct tls_context *tls, struct download *download)
{
    bool is_admin_port = source->kind == SOURCE_ADMIN;
    int fd = operator_connect(&source->server, is_admin_port, tls);
    if (fd >= 0)
        return fetch_as_operator(call, &source->server, fd, download);

    struct slice folder = source->folder.size > 0 ? source->folder : slice_text("/commands");
    struct route route = {.tls = tls,
                          .server = is_admin_port
                                        ? source->server
                                        : endpoint_of(source->server.host, DEFAULT_ADMIN_PORT),
                          .path = must_format("%.*s/snapshot", SLICE_ARGS(folder))};
    route.url = must_format("http%s://%s%s", tls != NULL ? "s" : "", route.server.text, route.path);
    int result = fetch_from_port(call, &route, download);
    free(route.url);
    free(route.path);
    return result;
}

static int fetch(const struct call *call, const struct snapshot_source *source,
                 struct download *download)
{
    struct tls_context *tls = call->tool->client_options.tls;
    if (source->kind == SOURCE_MEMBER)
        return fetch_as_operator(call, &source->server, -1, download);
    if (!source->https || tls != NULL)
        return fetch_by_route(call, source, source->https ? tls : NULL, download);
    tls =
        tls_context_for_client(NULL, NULL, NULL, !option_given(call, "any-host"), download->error);
    int result = tls != NULL ? fetch_by_route(call, source, tls, download) : -1;
    tls_context_free(tls);
    return result;
}

enum download_result download_snapshot(const struct call *call,
                                       const struct snapshot_source *source,
                                       struct draft_file *draft, int64_t *zxid, struct error *error)
{
    struct download download = {event_base_new(), draft, .error = error, .zxid = -1};
    if (download.base == NULL) {
        error_set(error, "cannot start the HTTP client: %m");
        return DOWNLOAD_FAILED_HERE;
    }
    int result = fetch(call, source, &download);
    event_base_free(download.base);
    buffer_free(&download.refusal);
    *zxid = download.zxid;
    return result == 0       ? DOWNLOAD_DONE
           : download.failed ? DOWNLOAD_FAILED_HERE
                             : DOWNLOAD_SOURCE_FAILED;
}
