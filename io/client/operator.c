/* libevent's HTTP client cannot use a Unix socket. HTTP/1.0 needs none: the body is whatever comes
 * between the blank line and the end of the connection. */
#include "io/client/operator.h"

#include "io/client/link.h"
#include "io/os/clock.h"
#include "io/os/operator_socket.h"
#include "io/security/tls/context.h"

#include <unistd.h>

#define COMMANDS "/commands"

enum {
    HANDSHAKE_TIMEOUT_MS = 10000,
    MOST_HEAD_BYTES = 64 * 1024,
    WORD_TIMEOUT_MS = 3000,
    COMMAND_SILENCE_MS = 30000,
    MOST_ANSWER_BYTES = 1 << 30,
    /* Behind a load balancer, each connection to one address may reach another member. */
    INSTANCE_TRIES = 32,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
};

static bool passes_tls(const struct endpoint *server, const union address *address, bool is_http,
                       struct tls_context *tls)
{
    struct link link = {.fd = -1, .interrupt_fd = -1, .by_name_only = is_http};
    struct error error;
    union address reached;
    bool passes =
        link_open(&link, server, tls, clock_now_ms() + HANDSHAKE_TIMEOUT_MS, &error) == LINK_OK &&
        address_of_peer(link.fd, &reached) && address_same_host(&reached, address);
    link_close(&link);
    return passes;
}

int operator_connect(const struct endpoint *server, bool is_http, struct tls_context *tls)
{
    union address address;
    struct error error;
    if (address_resolve(server->host, (uint16_t)server->port, &address, &error) < 0)
        return -1;
    int fd = operator_socket_connect(&address);
    if (fd < 0 || tls == NULL || passes_tls(server, &address, is_http, tls))
        return fd;
    close(fd);
    return -1;
}

/* Returns the status, 0 if the head has not all come, or -1. */
static int take_head(struct link *link, const struct operator_request *request, struct error *error)
{
    struct slice input = link_unread(link);
    const uint8_t *end = memmem(input.data, input.size, "\r\n\r\n", strlen("\r\n\r\n"));
    if (end == NULL && input.size < MOST_HEAD_BYTES)
        return 0;
    if (end == NULL || !slice_starts_with(input, slice_text("HTTP/1.0 ")))
        return error_set(error, "the answer is not HTTP");
    struct slice head = slice_of(input.data, (size_t)(end - input.data) + strlen("\r\n\r\n"));
    int status = (int)strtol((const char *)head.data + strlen("HTTP/1.0 "), NULL, 10);
    if (request->on_head != NULL)
        request->on_head(request->context, status, head);
    link->input_taken_bytes += head.size;
    return status > 0 ? status : error_set(error, "the answer has no status");
}

/* Closes the link. `headers` is whole lines. */
static int exchange(struct link *link, const char *path, const char *headers,
                    const struct operator_request *request, struct error *error)
{
    char *text = request->post == NULL
                     ? must_format("GET %s HTTP/1.0\r\n%s\r\n", path, headers)
                     : must_format("POST %s HTTP/1.0\r\n%sContent-Length: %zu\r\n\r\n%s", path,
                                   headers, strlen(request->post), request->post);
    link_send(link, slice_text(text));
    free(text);

    int status = 0;
    enum link_result result = LINK_OK;
    while (status >= 0 &&
           (result = link_wait(link, clock_now_ms() + request->silence_ms, error)) == LINK_OK) {
        if (status == 0)
            status = take_head(link, request, error);
        if (status <= 0)
            continue;
        if (request->on_body(request->context, link_unread(link), error) < 0)
            status = -1;
        link->input_taken_bytes = link->input.size;
    }
    link_close(link);
    return result == LINK_CLOSED && status > 0 ? status : -1;
}

int operator_get(int fd, const struct operator_request *request, struct error *error)
{
    return exchange(&(struct link){.fd = fd, .interrupt_fd = -1}, request->path, "", request,
                    error);
}

struct admin_port {
    struct endpoint endpoint;
    bool uses_tls;
    struct slice commands; /* these two are in the answer that told of it */
    struct slice instance;
};

/* The member's name is kept where it leads to the port, since a certificate would have that. */
static int choose_host(const struct endpoint *member, const char *bound_text, int port,
                       struct endpoint *out, struct error *error)
{
    union address bound, reached;
    if (!address_parse(bound_text, 0, &bound))
        return error_set(error, "its answer to admn is malformed");
    if (address_resolve(member->host, 0, &reached, error) < 0)
        return -1;
    if (address_is_loopback(&bound) && !address_is_loopback(&reached))
        return error_set(error, "its admin port is on loopback only; run this on its host");
    bool is_same = address_is_wildcard(&bound) || address_same_host(&bound, &reached);
    *out = endpoint_of(is_same ? member->host : bound_text, port);
    return 0;
}

static int find_admin_port(const struct client_options *options, const struct endpoint *member,
                           struct buffer *text, struct admin_port *out, struct error *error)
{
    if (endpoint_ask(member, options->tls, "admn", WORD_TIMEOUT_MS, text, error) < 0)
        return error_set(error,
                         "it did not say where its admin port is, as a current Paddock "
                         "would (%s)",
                         error->text);
    struct slice answer = buffer_slice(text);
    struct slice port = answer_field(answer, "Port: "), tls = answer_field(answer, "TLS: ");
    long number = port.size > 0 ? strtol((const char *)port.data, NULL, 10) : 0;
    if (number <= 0 || number > UINT16_MAX)
        return error_set(error, "it has no admin port; see admin.enableServer, and its log");
    if (options->tls != NULL && slice_is(tls, "no"))
        return error_set(error, "its admin port has no TLS; run this on its host, or set "
                                "admin.portUnification");
    out->uses_tls = options->tls != NULL || slice_is(tls, "required");
    out->commands = answer_field(answer, "Commands: ");
    out->instance = answer_field(answer, "Instance: ");
    char *bound = must_format("%.*s", SLICE_ARGS(answer_field(answer, "Address: ")));
    int result = choose_host(member, bound, (int)number, &out->endpoint, error);
    free(bound);
    return result;
}

static int ask_admin_port(const struct client_options *options, const struct admin_port *port,
                          const struct operator_request *request, struct error *error)
{
    const char *credential = options->credential;
    if (credential != NULL && credential[strcspn(credential, "\r\n")] != 0)
        return error_set(error, "a credential with a line break cannot be sent over HTTP");
    struct tls_context *tls = options->tls, *own_tls = NULL;
    if (port->uses_tls && tls == NULL &&
        (tls = own_tls = tls_context_for_client(NULL, NULL, NULL, true, error)) == NULL)
        return -1;

    struct link link = {.fd = -1, .interrupt_fd = -1, .by_name_only = true};
    int status = -1;
    if (link_open(&link, &port->endpoint, tls, clock_now_ms() + HANDSHAKE_TIMEOUT_MS, error) ==
        LINK_OK) {
        /* With either header the caller also has the identities of its certificate. */
        char *headers = must_format("Host: %s\r\nAuthorization: %s%s\r\n", port->endpoint.text,
                                    credential != NULL ? "digest " : "ip", credential ?: "");
        char *path =
            must_format("%.*s%s", SLICE_ARGS(port->commands), request->path + strlen(COMMANDS));
        status = exchange(&link, path, headers, request, error);
        free(path);
        free(headers);
    }
    tls_context_free(own_tls);
    return status > 0 ? status
                      : error_set(error, "its admin port %s: %s", port->endpoint.text, error->text);
}

static bool has_instance(const struct client_options *options, const struct endpoint *member,
                         const char *instance)
{
    struct buffer text = {0};
    struct error ignored;
    bool found = false;
    for (int i = 0; i < INSTANCE_TRIES && !found; i++) {
        text.size = 0;
        if (endpoint_ask(member, options->tls, "admn", WORD_TIMEOUT_MS, &text, &ignored) < 0)
            break;
        found = slice_is(answer_field(buffer_slice(&text), "Instance: "), instance);
    }
    buffer_free(&text);
    return found;
}

/* Through a tunnel or a mapped port, the number that a member gives leads to some other program,
 * or to another ensemble. That must get neither the credential nor the command. */
static int check_admin_port(const struct client_options *options, const struct endpoint *member,
                            const struct admin_port *port, struct error *error)
{
    struct client_options anonymous = *options;
    anonymous.credential = NULL;
    struct buffer body = {0};
    const struct operator_request request = {.path = COMMANDS "/membership",
                                             .silence_ms = COMMAND_SILENCE_MS,
                                             .on_body = operator_append_body,
                                             .context = &body};
    int result = ask_admin_port(&anonymous, port, &request, error) < 0 ? -1 : 0;
    json_t *answer = json_loadb((const char *)buffer_slice(&body).data, body.size, 0, NULL);
    const char *instance = json_string_value(json_object_get(answer, "instance"));
    if (result == 0 && (instance == NULL || !(slice_is(port->instance, instance) ||
                                              has_instance(options, member, instance))))
        result = error_set(error,
                           "from here, %s is not its admin port but another server's; forward "
                           "that port too, or run this on its host",
                           port->endpoint.text);
    json_decref(answer);
    buffer_free(&body);
    return result;
}

int operator_ask(const struct client_options *options, const struct endpoint *member,
                 const struct operator_request *request, struct error *error)
{
    ASSERT(slice_starts_with(slice_text(request->path), slice_text(COMMANDS "/")));
    int fd = operator_connect(member, false, options->tls);
    if (fd >= 0)
        return operator_get(fd, request, error);
    struct buffer text = {0};
    struct admin_port port = {0};
    bool is_found = find_admin_port(options, member, &text, &port, error) == 0 &&
                    check_admin_port(options, member, &port, error) == 0;
    int status = is_found ? ask_admin_port(options, &port, request, error) : -1;
    buffer_free(&text);
    return status;
}

int operator_append_body(void *buffer, struct slice part, struct error *error)
{
    buffer_append(buffer, part);
    return ((struct buffer *)buffer)->size < MOST_ANSWER_BYTES
               ? 0
               : error_set(error, "the answer does not end");
}

static int judge(int status, const json_t *answer, struct error *error)
{
    const char *failure = json_string_value(json_object_get(answer, "error"));
    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
        return error_set(error, "this is for operators; give --auth or --cert for one, or run it "
                                "on the member's host as root or as the server's user");
    if (failure != NULL && slice_starts_with(slice_text(failure), slice_text("Unknown command")))
        return error_set(error, "it is an older Paddock, without this command");
    if (failure != NULL)
        return error_set(error, "%s", failure);
    if (status != OPERATOR_OK || !json_is_object(answer))
        return error_set(error, "its answer is not that of a command (HTTP %d)", status);
    return 0;
}

void operator_explain(int status, struct slice body, struct error *error)
{
    json_t *answer = json_loadb((const char *)body.data, body.size, JSON_ALLOW_NUL, NULL);
    if (judge(status, answer, error) == 0)
        error_set(error, "its answer is not the one that was asked for");
    json_decref(answer);
}

json_t *operator_command(const struct client_options *options, const struct endpoint *member,
                         const char *command, const char *post, struct error *error)
{
    struct buffer body = {0};
    char *path = must_format(COMMANDS "/%s", command);
    const struct operator_request request = {
        path, COMMAND_SILENCE_MS, NULL, operator_append_body, &body, post};
    int status = operator_ask(options, member, &request, error);
    json_t *answer =
        json_loadb((const char *)buffer_slice(&body).data, body.size, JSON_ALLOW_NUL, NULL);
    free(path);
    buffer_free(&body);
    if (status > 0 && judge(status, answer, error) == 0)
        return answer;
    json_decref(answer);
    return NULL;
}
