/* Each message is a magic, a status and a token. The dialler speaks first, and the listener last.
 */
#include "io/security/sasl/quorum.h"

#include "core/settings/settings.h"
#include "core/wire/reader.h"
#include "core/wire/writer.h"
#include "io/security/sasl/exchange.h"
#include "io/security/sasl/principal.h"

#include <ctype.h>
#include <netdb.h>

#define MAGIC INT64_C(0x5F2435013501EDCC)

enum wire_status {
    WIRE_FAILED = -1,
    WIRE_CONTINUE = 0,
    WIRE_DONE = 1
};

static const struct sasl_service service = {"zookeeper-quorum", "zk-quorum-sasl-md5"};

struct quorum_sasl {
    const struct quorum_auth_settings *settings;
    struct sasl_login *listener;
    struct sasl_login *dialler; /* NULL unless learnerRequireSasl */
};

struct quorum_exchange {
    const struct quorum_sasl *shared;
    struct sasl_exchange *sasl; /* NULL until the first step, which may ask DNS */
    char *dialled_host;         /* NULL at the listener */
    char **member_hosts;
    size_t host_count;
    struct buffer reply;
    struct error failure;
};

int quorum_sasl_open(const struct settings *settings, struct quorum_sasl **out, struct error *error)
{
    const struct quorum_auth_settings *auth = &settings->quorum.auth;
    *out = NULL;
    if (!auth->sasl_enabled)
        return 0;
    struct quorum_sasl *sasl = must_zalloc(sizeof *sasl);
    sasl->settings = auth;
    if (sasl_login_open(settings, auth->server_login_context, SASL_ACCEPTS, true, &sasl->listener,
                        error) != 0 ||
        (auth->learner_requires_sasl && sasl_login_open(settings, auth->learner_login_context,
                                                        SASL_DIALS, true, &sasl->dialler, error))) {
        quorum_sasl_free(sasl);
        return -1;
    }
    *out = sasl;
    return 0;
}

void quorum_sasl_free(struct quorum_sasl *sasl)
{
    if (sasl == NULL)
        return;
    sasl_login_free(sasl->listener);
    sasl_login_free(sasl->dialler);
    free(sasl);
}

struct quorum_exchange *quorum_exchange_dial(const struct quorum_sasl *sasl, const char *host)
{
    if (sasl == NULL || sasl->dialler == NULL)
        return NULL;
    struct quorum_exchange *exchange = must_zalloc(sizeof *exchange);
    exchange->shared = sasl;
    exchange->dialled_host = must_strdup(host);
    return exchange;
}

struct quorum_exchange *quorum_exchange_accept(const struct quorum_sasl *sasl,
                                               const char *const *member_hosts, size_t host_count)
{
    if (sasl == NULL)
        return NULL;
    struct quorum_exchange *exchange = must_zalloc(sizeof *exchange);
    exchange->shared = sasl;
    exchange->member_hosts = must_alloc((host_count + 1) * sizeof(char *));
    exchange->host_count = host_count;
    for (size_t i = 0; i < host_count; i++)
        exchange->member_hosts[i] = must_strdup(member_hosts[i]);
    return exchange;
}

void quorum_exchange_free(struct quorum_exchange *exchange)
{
    if (exchange == NULL)
        return;
    for (size_t i = 0; i < exchange->host_count; i++)
        free(exchange->member_hosts[i]);
    free(exchange->member_hosts);
    free(exchange->dialled_host);
    sasl_exchange_free(exchange->sasl);
    buffer_free(&exchange->reply);
    free(exchange);
}

const char *quorum_exchange_failure(const struct quorum_exchange *exchange)
{
    return exchange->failure.text;
}

/* A member's host as its principal has it. Free it. */
static char *principal_host(const struct quorum_sasl *sasl, const char *host)
{
    char canonical[NI_MAXHOST];
    struct addrinfo *found;
    if (sasl->settings->canonicalize_host_names &&
        getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) == 0) {
        if (getnameinfo(found->ai_addr, found->ai_addrlen, canonical, sizeof canonical, NULL, 0,
                        NI_NAMEREQD) == 0)
            host = canonical;
        freeaddrinfo(found);
    }
    char *lower = must_strdup(host);
    for (char *c = lower; *c != 0; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

static char *target_principal(const struct quorum_sasl *sasl, const char *dialled_host)
{
    const char *pattern = sasl->settings->service_principal;
    struct principal parts;
    if (!sasl->dialler->kerberos || !principal_parse(pattern, &parts) ||
        !slice_is(parts.host, "_HOST"))
        return must_strdup(pattern);
    char *host = principal_host(sasl, dialled_host);
    char *target = must_format("%.*s/%s%s", SLICE_ARGS(parts.name), host,
                               (const char *)parts.host.data + parts.host.size);
    free(host);
    return target;
}

static bool is_member_host(const struct quorum_exchange *exchange, struct slice host)
{
    bool found = false;
    for (size_t i = 0; i < exchange->host_count && !found; i++) {
        char *member = principal_host(exchange->shared, exchange->member_hosts[i]);
        found = slice_is(host, member) || slice_is(host, exchange->member_hosts[i]);
        free(member);
    }
    return found;
}

static enum sasl_status authorise(struct quorum_exchange *exchange)
{
    struct sasl_exchange *sasl = exchange->sasl;
    if (sasl->acting_as != NULL && strcmp(sasl->acting_as, sasl->authenticated) != 0)
        return sasl_fail(sasl, "%s may not act as another user", sasl->authenticated);
    struct principal who;
    if (sasl->login->kerberos && (!principal_parse(sasl->authenticated, &who) ||
                                  slice_is_null(who.host) || !is_member_host(exchange, who.host)))
        return sasl_fail(sasl, "%s is not a principal of a member's host", sasl->authenticated);
    return SASL_DONE;
}

static void put_message(struct buffer *output, enum wire_status status, struct slice token)
{
    put_i64(output, MAGIC);
    put_i32(output, status);
    put_slice(output, token);
}

static enum quorum_sasl_status refuse(struct quorum_exchange *exchange, const char *cause)
{
    error_set(&exchange->failure, "%s", cause);
    return QUORUM_SASL_REFUSED;
}

static enum sasl_status run(struct quorum_exchange *exchange, struct slice token)
{
    exchange->reply.size = 0;
    return sasl_step(exchange->sasl, token, &exchange->reply);
}

static enum quorum_sasl_status hear_dialler(struct quorum_exchange *exchange, struct slice token,
                                            struct buffer *output)
{
    if (exchange->sasl == NULL)
        exchange->sasl = sasl_accept(exchange->shared->listener, service);
    enum sasl_status status = run(exchange, token);
    struct slice reply = buffer_slice(&exchange->reply);
    if (status == SASL_CONTINUE) {
        put_message(output, WIRE_CONTINUE, reply);
        return QUORUM_SASL_NEEDS_INPUT;
    }
    if (status == SASL_DONE && authorise(exchange) == SASL_DONE) {
        put_message(output, WIRE_DONE, reply.size > 0 ? reply : SLICE_NULL);
        return QUORUM_SASL_ADMITTED;
    }
    put_message(output, WIRE_FAILED, slice_text(""));
    if (exchange->shared->settings->server_requires_sasl)
        return refuse(exchange, exchange->sasl->failure.text);
    log_warn("a member failed SASL, and is let in since quorum.auth.serverRequireSasl is off: %s",
             exchange->sasl->failure.text);
    return QUORUM_SASL_ADMITTED;
}

static enum quorum_sasl_status hear_listener(struct quorum_exchange *exchange, int32_t status,
                                             struct slice token, struct buffer *output)
{
    if (status != WIRE_CONTINUE && status != WIRE_DONE)
        return refuse(exchange, "the other member refused our credentials");
    /* With Kerberos our side ends first, and the listener's last word carries no token. */
    bool ours_is_over = status == WIRE_DONE && exchange->sasl->status == SASL_DONE;
    if (!ours_is_over && run(exchange, token) == SASL_FAILED)
        return refuse(exchange, exchange->sasl->failure.text);
    if (status == WIRE_CONTINUE) {
        put_message(output, WIRE_CONTINUE, buffer_slice(&exchange->reply));
        return QUORUM_SASL_NEEDS_INPUT;
    }
    if (exchange->sasl->status != SASL_DONE)
        return refuse(exchange, "the other member ended SASL before proving who it is");
    return QUORUM_SASL_ADMITTED;
}

static enum quorum_sasl_status hear_something_else(struct quorum_exchange *exchange)
{
    if (exchange->sasl != NULL)
        return refuse(exchange, "the other member sent something that is not SASL");
    if (exchange->shared->settings->server_requires_sasl)
        return refuse(exchange, "it did not authenticate, and quorum.auth.serverRequireSasl is on");
    return QUORUM_SASL_ADMITTED;
}

enum quorum_sasl_status quorum_exchange_step(struct quorum_exchange *exchange, struct buffer *input,
                                             struct buffer *output)
{
    bool dialling = exchange->dialled_host != NULL;
    enum quorum_sasl_status result = QUORUM_SASL_NEEDS_INPUT;
    if (dialling && exchange->sasl == NULL) {
        char *target = target_principal(exchange->shared, exchange->dialled_host);
        exchange->sasl = sasl_dial(exchange->shared->dialler, service, target);
        free(target);
        result = hear_listener(exchange, WIRE_CONTINUE, SLICE_NULL, output);
    }

    while (result == QUORUM_SASL_NEEDS_INPUT && input->size >= sizeof MAGIC) {
        struct reader message = reader_of(buffer_slice(input));
        if (reader_i64(&message) != MAGIC)
            return hear_something_else(exchange);
        int32_t status = reader_i32(&message);
        int32_t token_bytes = reader_i32(&message);
        if (token_bytes < -1 || token_bytes > SASL_MOST_TOKEN_BYTES)
            return refuse(exchange, "a SASL token has an impossible length");
        struct slice token = reader_take(&message, (size_t)GREATER(token_bytes, 0));
        if (message.failed)
            break;
        result = dialling ? hear_listener(exchange, status, token, output)
                          : hear_dialler(exchange, token, output);
        buffer_consume(input, input->size - message.left_bytes);
    }
    return result;
}
