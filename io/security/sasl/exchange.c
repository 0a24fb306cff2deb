#include "io/security/sasl/exchange.h"

#include <stdarg.h>
#include <stdio.h>

struct sasl_exchange *sasl_accept(const struct sasl_login *login, struct sasl_service service)
{
    struct sasl_exchange *exchange = must_zalloc(sizeof *exchange);
    exchange->login = login;
    exchange->service = service;
    return exchange;
}

struct sasl_exchange *sasl_dial(const struct sasl_login *login, struct sasl_service service,
                                const char *target)
{
    struct sasl_exchange *exchange = sasl_accept(login, service);
    exchange->target = must_strdup(target);
    return exchange;
}

void sasl_exchange_free(struct sasl_exchange *exchange)
{
    if (exchange == NULL)
        return;
    gssapi_release(exchange);
    free(exchange->target);
    free(exchange->authenticated);
    free(exchange->acting_as);
    free(exchange);
}

enum sasl_status sasl_fail(struct sasl_exchange *exchange, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(exchange->failure.text, sizeof exchange->failure.text, format, arguments);
    va_end(arguments);
    return SASL_FAILED;
}

static enum sasl_status run_mechanism(struct sasl_exchange *x, struct slice token,
                                      struct buffer *reply)
{
    if (x->status != SASL_CONTINUE)
        return sasl_fail(x, "the exchange is already over");
    if (token.size > SASL_MOST_TOKEN_BYTES)
        return sasl_fail(x, "the token is longer than %d bytes", SASL_MOST_TOKEN_BYTES);
    if (x->login->kerberos)
        return (x->target != NULL ? gssapi_dial : gssapi_accept)(x, token, reply);
    return (x->target != NULL ? digest_md5_dial : digest_md5_accept)(x, token, reply);
}

enum sasl_status sasl_step(struct sasl_exchange *exchange, struct slice token, struct buffer *reply)
{
    exchange->status = run_mechanism(exchange, token, reply);
    if (exchange->status != SASL_CONTINUE)
        gssapi_release(exchange);
    return exchange->status;
}
