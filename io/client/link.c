#include "io/client/link.h"

#include "io/os/clock.h"
#include "io/security/tls/engine.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 * 1024
};

static enum link_result fail(struct error *error, enum link_result result, const char *cause)
{
    error_set(error, "%s", cause);
    return result;
}

static enum link_result await_socket(const struct link *link, short events, int64_t until_ms,
                                     struct error *error)
{
    for (;;) {
        struct pollfd fds[] = {{link->interrupt_fd, POLLIN, 0}, {link->fd, events, 0}};
        int64_t left_ms = until_ms - clock_now_ms();
        int ready = poll(fds, ARRAY_COUNT(fds), (int)LESSER(GREATER(left_ms, 0), INT32_MAX));
        if (fds[0].revents != 0)
            return LINK_INTERRUPTED;
        if (ready > 0)
            return LINK_OK;
        if (left_ms <= 0)
            return fail(error, LINK_TIMED_OUT, "no answer in time");
    }
}

enum link_result link_pause(struct link *link, int64_t until_ms)
{
    struct error unused;
    return await_socket(link, 0, until_ms, &unused);
}

/* A failed write is left for the read to report: the server may have answered before it closed. */
static void write_some(struct link *link)
{
    if (link->output.size == 0)
        return;
    ssize_t sent = send(link->fd, link->output.data, link->output.size, MSG_NOSIGNAL);
    if (sent > 0)
        buffer_consume(&link->output, (size_t)sent);
    else if (errno != EAGAIN && errno != EINTR)
        link->output.size = 0;
}

static enum link_result exchange(struct link *link, uint8_t room[READ_BYTES], struct slice *arrived,
                                 int64_t until_ms, struct error *error)
{
    for (;;) {
        write_some(link);
        short events = link->output.size > 0 ? POLLIN | POLLOUT : POLLIN;
        enum link_result result = await_socket(link, events, until_ms, error);
        if (result != LINK_OK)
            return result;

        ssize_t size = recv(link->fd, room, READ_BYTES, 0);
        if (size > 0) {
            *arrived = slice_of(room, (size_t)size);
            return LINK_OK;
        }
        if (size == 0 || (errno != EAGAIN && errno != EINTR))
            return fail(error, LINK_CLOSED, "the server closed the connection");
    }
}

static enum link_result fail_tls(const struct link *link, struct error *error)
{
    error_set(error, "TLS: %s", tls_failure(link->tls));
    return LINK_REFUSED;
}

static enum link_result shake_hands(struct link *link, int64_t until_ms, struct error *error)
{
    uint8_t room[READ_BYTES];
    struct slice arrived = SLICE_NULL;
    enum tls_status status;
    while ((status = tls_handshake(link->tls, arrived, &link->output)) == TLS_NEEDS_INPUT) {
        enum link_result result = exchange(link, room, &arrived, until_ms, error);
        if (result == LINK_CLOSED)
            return fail(error, result, "the server closed the connection; is this its TLS port?");
        if (result != LINK_OK)
            return result;
    }
    if (status == TLS_OK)
        status = tls_decrypt(link->tls, SLICE_NULL, &link->input, &link->output);
    return status == TLS_OK ? LINK_OK : fail_tls(link, error);
}

static enum link_result dial(struct link *link, const struct addrinfo *address, int64_t until_ms,
                             struct error *error)
{
    link->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (link->fd < 0)
        return fail(error, LINK_REFUSED, strerror(errno));
    int on = 1;
    setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connect(link->fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)
        return fail(error, LINK_REFUSED, strerror(errno));

    enum link_result result = await_socket(link, POLLOUT, until_ms, error);
    if (result != LINK_OK)
        return result;
    int cause = 0;
    socklen_t cause_bytes = sizeof cause;
    getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &cause, &cause_bytes);
    if (cause == 0)
        return LINK_OK;
    return fail(error, cause == ECONNRESET ? LINK_CLOSED : LINK_REFUSED, strerror(cause));
}

enum link_result link_open(struct link *link, const struct endpoint *server,
                           struct tls_context *tls, int64_t until_ms, struct error *error)
{
    char port[sizeof "-2147483648"];
    snprintf(port, sizeof port, "%d", server->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses;
    int lookup = getaddrinfo(server->host, port, &hints, &addresses);
    if (lookup != 0)
        return fail(error, LINK_REFUSED, gai_strerror(lookup));

    enum link_result result = LINK_REFUSED;
    for (const struct addrinfo *address = addresses; address != NULL; address = address->ai_next) {
        /* An address that stays silent must leave time for the others. */
        int64_t now_ms = clock_now_ms();
        int64_t share_ms = (until_ms - now_ms) / (address->ai_next != NULL ? 2 : 1);
        link_close(link);
        result = dial(link, address, now_ms + share_ms, error);
        if (result == LINK_OK && tls != NULL)
            link->tls =
                tls_connect(tls, server->host, link->by_name_only ? NULL : address->ai_addr);
        if (result == LINK_OK || result == LINK_INTERRUPTED)
            break;
    }
    freeaddrinfo(addresses);

    if (link->tls != NULL)
        result = shake_hands(link, until_ms, error);
    if (result != LINK_OK)
        link_close(link);
    return result;
}

void link_close(struct link *link)
{
    if (link->fd < 0)
        return;
    if (link->tls != NULL) {
        tls_shutdown(link->tls, &link->output);
        write_some(link);
        tls_engine_free(link->tls);
    }
    close(link->fd);
    buffer_free(&link->input);
    buffer_free(&link->output);
    *link = (struct link){
        .fd = -1, .interrupt_fd = link->interrupt_fd, .by_name_only = link->by_name_only};
}

void link_send(struct link *link, struct slice bytes)
{
    /* An engine that fails here fails again in link_wait, which reports it. */
    if (link->tls != NULL)
        tls_encrypt(link->tls, bytes, &link->output);
    else
        buffer_append(&link->output, bytes);
}

enum link_result link_wait(struct link *link, int64_t until_ms, struct error *error)
{
    if (link->input_taken_bytes > 0)
        buffer_consume(&link->input, link->input_taken_bytes);
    link->input_taken_bytes = 0;

    uint8_t room[READ_BYTES];
    struct slice arrived;
    enum link_result result = exchange(link, room, &arrived, until_ms, error);
    if (result != LINK_OK)
        return result;
    if (link->tls == NULL)
        buffer_append(&link->input, arrived);
    else if (tls_decrypt(link->tls, arrived, &link->input, &link->output) == TLS_FAILED)
        return fail_tls(link, error);
    return LINK_OK;
}
