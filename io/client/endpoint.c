#include "io/client/endpoint.h"

#include "io/client/link.h"
#include "io/client/operator.h"
#include "io/os/clock.h"

#include <ctype.h>
#include <stdio.h>

enum {
    LARGEST_ANSWER_BYTES = 1 << 30
};

struct endpoint endpoint_of(const char *host, int port)
{
    struct endpoint server = {.port = port};
    snprintf(server.host, sizeof server.host, "%s", host);
    snprintf(server.text, sizeof server.text, strchr(host, ':') != NULL ? "[%s]:%hu" : "%s:%hu",
             server.host, (unsigned short)port);
    return server;
}

static struct slice trimmed(struct slice text)
{
    while (text.size > 0 && isspace(text.data[0]))
        text = slice_from(text, 1);
    while (text.size > 0 && isspace(text.data[text.size - 1]))
        text.size--;
    return text;
}

int endpoint_parse(struct slice text, int default_port, struct endpoint *out, struct error *error)
{
    text = trimmed(text);
    char *copy = slice_strdup(text);
    bool bracketed = copy[0] == '[';
    char *host = copy + bracketed;
    char *host_end = strchrnul(host, bracketed ? ']' : ':');
    bool valid = host_end > host && host_end - host < HOST_BYTES && (!bracketed || *host_end != 0);

    char *rest = host_end + (valid && bracketed);
    long port = default_port;
    if (rest[0] == ':' && isdigit((unsigned char)rest[1]))
        port = strtol(rest + 1, &rest, 10);
    valid = valid && *rest == 0 && port > 0 && port <= UINT16_MAX;

    *host_end = 0;
    if (valid)
        *out = endpoint_of(host, (int)port);
    free(copy);
    if (!valid)
        return error_set(error, "\"%.*s\" is not HOST, HOST:PORT or [IPv6]:PORT", SLICE_ARGS(text));
    return 0;
}

static int ask_client_port(const struct endpoint *server, struct tls_context *tls, const char *word,
                           int timeout_ms, struct buffer *answer, struct error *error)
{
    int64_t until_ms = clock_now_ms() + timeout_ms;
    struct link link = {.fd = -1, .interrupt_fd = -1};
    enum link_result result = link_open(&link, server, tls, until_ms, error);
    if (result == LINK_OK)
        link_send(&link, slice_text(word));
    while (result == LINK_OK && link.input.size < LARGEST_ANSWER_BYTES)
        result = link_wait(&link, until_ms, error);
    if (result == LINK_OK)
        error_set(error, "the answer to %s does not end", word);

    bool answered = result == LINK_CLOSED && link.input.size > 0;
    if (answered)
        buffer_append(answer, link_unread(&link));
    *buffer_reserve(answer, 1) = 0;
    link_close(&link);
    return answered ? 0 : error_set(error, "%s: %s", server->text, error->text);
}

bool word_is_refused(struct slice answer, const char *word)
{
    return slice_starts_with(answer, slice_text(word)) &&
           slice_starts_with(slice_from(answer, strlen(word)), slice_text(" is not executed"));
}

int endpoint_ask(const struct endpoint *server, struct tls_context *tls, const char *word,
                 int timeout_ms, struct buffer *answer, struct error *error)
{
    size_t start = answer->size;
    int64_t until_ms = clock_now_ms() + timeout_ms;
    int result = ask_client_port(server, tls, word, timeout_ms, answer, error);
    if (result == 0 && !word_is_refused(slice_from(buffer_slice(answer), start), word))
        return 0;
    int fd = clock_now_ms() < until_ms ? operator_connect(server, false, tls) : -1;
    if (fd < 0)
        return result;

    char path[32];
    (void)snprintf(path, sizeof path, "/words/%.4s", word);
    struct buffer second = {0};
    struct error ignored; /* the client port's refusal says more */
    const struct operator_request request = {.path = path,
                                             .silence_ms = until_ms - clock_now_ms(),
                                             .on_body = operator_append_body,
                                             .context = &second};
    if (operator_get(fd, &request, &ignored) == OPERATOR_OK) {
        answer->size = start;
        buffer_append(answer, buffer_slice(&second));
        *buffer_reserve(answer, 1) = 0;
        result = 0;
    }
    buffer_free(&second);
    return result;
}

struct slice answer_field(struct slice answer, const char *label)
{
    while (answer.size > 0) {
        const uint8_t *end = memchr(answer.data, '\n', answer.size);
        struct slice line =
            slice_of(answer.data, end != NULL ? (size_t)(end - answer.data) : answer.size);
        if (slice_starts_with(line, slice_text(label)))
            return slice_from(line, strlen(label));
        answer = slice_from(answer, line.size + (end != NULL));
    }
    return SLICE_NULL;
}
