/* libevent's HTTP client cannot use a Unix socket. HTTP/1.0 needs none: the body is whatever comes
 * between the blank line and the end of the connection. */
#include "io/client/operator.h"

#include "io/client/link.h"
#include "io/os/clock.h"
#include "io/os/operator_socket.h"

#include <unistd.h>

enum {
    HANDSHAKE_TIMEOUT_MS = 10000,
    MOST_HEAD_BYTES = 64 * 1024,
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

int operator_get(int fd, const struct operator_request *request, struct error *error)
{
    struct link link = {.fd = fd, .interrupt_fd = -1};
    char *text = must_format("GET %s HTTP/1.0\r\n\r\n", request->path);
    link_send(&link, slice_text(text));
    free(text);

    int status = 0;
    enum link_result result = LINK_OK;
    while (status >= 0 &&
           (result = link_wait(&link, clock_now_ms() + request->silence_ms, error)) == LINK_OK) {
        if (status == 0)
            status = take_head(&link, request, error);
        if (status <= 0)
            continue;
        if (request->on_body(request->context, link_unread(&link), error) < 0)
            status = -1;
        link.input_taken_bytes = link.input.size;
    }
    link_close(&link);
    return result == LINK_CLOSED && status > 0 ? status : -1;
}
