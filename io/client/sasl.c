/* The SASL exchange that opens each connection of a client that has a login. */
#include "io/client/session.h"

#include "core/wire/client_codec.h"
#include "io/os/address.h"
#include "io/security/sasl/exchange.h"

#define HOST_PATTERN "_HOST"

static const struct sasl_service service = {"zookeeper", "zk-sasl-md5"};

static const char *principal_pattern(const struct client *client)
{
    return client->options.server_principal ?: "zookeeper/" HOST_PATTERN;
}

/* Takes the first step. */
static struct sasl_exchange *begin_with(const struct client *client, const char *host,
                                        struct buffer *token)
{
    const char *pattern = principal_pattern(client), *place = strstr(pattern, HOST_PATTERN);
    char *target = place == NULL ? must_strdup(pattern)
                                 : must_format("%.*s%s%s", (int)(place - pattern), pattern, host,
                                               place + strlen(HOST_PATTERN));
    struct sasl_exchange *exchange = sasl_dial(client->options.sasl, service, target);
    free(target);
    token->size = 0;
    sasl_step(exchange, slice_text(""), token);
    return exchange;
}

/* A server that was given by its address or an alias has a principal only under its own name. */
static struct sasl_exchange *begin(const struct client *client, const struct endpoint *server,
                                   struct buffer *token)
{
    struct sasl_exchange *exchange = begin_with(client, server->host, token);
    union address address;
    struct host_name name;
    if (exchange->status == SASL_FAILED &&
        strstr(principal_pattern(client), HOST_PATTERN) != NULL &&
        address_of_peer(client->link.fd, &address) && address_find_name(&address, &name) &&
        strcmp(name.text, server->host) != 0) {
        sasl_exchange_free(exchange);
        exchange = begin_with(client, name.text, token);
    }
    return exchange;
}

/* Sends a token, and sets `*answer` to the server's, which may be null. */
static int32_t trade(struct client *client, struct slice token, int64_t until_ms,
                     struct slice *answer)
{
    struct buffer request = {0};
    client->last_xid = xid_after(client->last_xid);
    size_t length_at = put_request_header(&request, client->last_xid, OP_SASL);
    put_slice(&request, token);
    put_length_at(&request, length_at);
    link_send(&client->link, buffer_slice(&request));
    buffer_free(&request);

    struct slice frame;
    enum link_result result =
        session_await_frame(client, 2 * (size_t)SASL_MOST_TOKEN_BYTES, until_ms, &frame);
    if (result != LINK_OK)
        return result == LINK_INTERRUPTED ? CLIENT_INTERRUPTED : ZK_CONNECTION_LOSS;
    struct reader r = reader_of(frame);
    struct reply_header header = reader_reply_header(&r);
    if (!r.failed && header.error != ZK_OK) {
        error_set(&client->cause, "the server refused the login; its log says why");
        return ZK_AUTH_FAILED;
    }
    *answer = reader_slice(&r);
    if (!r.failed && header.xid == client->last_xid)
        return ZK_OK;
    error_set(&client->cause, "it sent a malformed reply");
    return ZK_CONNECTION_LOSS;
}

int32_t session_log_in(struct client *client, const struct endpoint *server, int64_t until_ms)
{
    struct buffer token = {0};
    struct sasl_exchange *exchange = begin(client, server, &token);
    int32_t result = ZK_OK;
    while (result == ZK_OK && exchange->status == SASL_CONTINUE) {
        struct slice answer = SLICE_NULL;
        result = trade(client, buffer_slice(&token), until_ms, &answer);
        token.size = 0;
        if (result == ZK_OK && slice_is_null(answer))
            exchange->status = sasl_fail(exchange, "the server refused the login, or has no SASL");
        else if (result == ZK_OK)
            sasl_step(exchange, answer, &token);
    }
    /* With Kerberos the client has the last word. */
    if (result == ZK_OK && exchange->status == SASL_DONE && token.size > 0)
        result = trade(client, buffer_slice(&token), until_ms, &(struct slice){0});
    if (exchange->status == SASL_FAILED) {
        client->cause = exchange->failure;
        result = ZK_AUTH_FAILED;
    }
    if (result == ZK_AUTH_FAILED)
        error_set(&client->cause, "SASL authentication failed: %s", client->cause.text);
    sasl_exchange_free(exchange);
    buffer_free(&token);
    return result;
}
