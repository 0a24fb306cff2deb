#include "core/gateway/gateway.h"
#include "io/os/memory_limit.h"
#include "io/security/auth/audit.h"
#include "io/server/reactor/internal.h"

static void wake_loop(void *loop)
{
    loop_wake(loop);
}

static void record_write(void *audit, const struct write_request *request,
                         const struct txn_outcome *outcome)
{
    audit_write(audit, request, outcome);
}

static void record_session_end(void *audit, const struct txn_outcome *outcome)
{
    audit_session_end(audit, outcome);
}

static void destroy(struct reactor_group *reactor_group)
{
    for (unsigned i = 0; i < reactor_group->reactor_count && reactor_group->reactors[i] != NULL;
         i++)
        reactor_destroy(reactor_group->reactors[i]);
    if (reactor_group->acceptor != NULL)
        acceptor_destroy(reactor_group->acceptor);
    rate_limits_destroy(&reactor_group->rate_limits);
    gateway_destroy(reactor_group->gateway);
    free(reactor_group->reactors);
    free(reactor_group);
}

struct reactor_group *reactor_group_start(const struct settings *settings,
                                          struct reactor_group_services services,
                                          struct loop *consensus_loop, struct error *error)
{
    struct reactor_sizing sizing = reactor_sizing_for(cpus_available(), settings->reactors);
    unsigned count = sizing.reactors;

    struct reactor_group *reactor_group = must_zalloc(sizeof *reactor_group);
    reactor_group->settings = settings;
    reactor_group->services = services;
    reactor_group->rate_limits = rate_limits_create(settings);
    reactor_group->reactor_count = count;
    reactor_group->reactors = must_zalloc(count * sizeof *reactor_group->reactors);
    const struct gateway_host host = {
        .wake = wake_loop,
        .consensus_thread = consensus_loop,
        .audit = services.audit,
        .audit_write = record_write,
        .audit_session_end = record_session_end,
    };
    reactor_group->gateway = gateway_create(settings, &host, count);
    *gateway_budgets(reactor_group->gateway) =
        budgets_of(settings->client.output_budget_bytes, settings->client.request_budget_bytes,
                   memory_limit_bytes(""));
    for (unsigned i = 0; i < count; i++) {
        reactor_group->reactors[i] = reactor_create(reactor_group, i, sizing, error);
        if (reactor_group->reactors[i] == NULL)
            goto fail;
    }
    reactor_group->acceptor = acceptor_create(reactor_group, error);
    if (reactor_group->acceptor == NULL)
        goto fail;

    reactor_group->handshakers = worker_start("handshake", sizing.handshakers);
    for (unsigned i = 0; i < count; i++)
        reactor_start(reactor_group->reactors[i]);
    loop_call(reactor_group->reactors[0]->loop, acceptor_start, reactor_group->acceptor);
    return reactor_group;

fail:
    destroy(reactor_group);
    return NULL;
}

struct gateway *reactor_group_gateway(struct reactor_group *reactor_group)
{
    return reactor_group->gateway;
}

int32_t reactor_group_port(const struct reactor_group *reactor_group, bool secure)
{
    return acceptor_port(reactor_group->acceptor, secure);
}

void reactor_group_close(struct reactor_group *reactor_group)
{
    if (reactor_group->closed)
        return;
    reactor_group->closed = true;
    loop_call(reactor_group->reactors[0]->loop, acceptor_stop, reactor_group->acceptor);
    for (unsigned i = 0; i < reactor_group->reactor_count; i++)
        reactor_begin_shutdown(reactor_group->reactors[i]);
    /* Refuses what was submitted after the consensus thread's last look. */
    ASSERT(gateway_next(reactor_group->gateway) == NULL);
    gateway_publish(reactor_group->gateway);
    for (unsigned i = 0; i < reactor_group->reactor_count; i++)
        reactor_await_shutdown(reactor_group->reactors[i]);
}

void reactor_group_stop(struct reactor_group *reactor_group)
{
    reactor_group_close(reactor_group);
    worker_stop(reactor_group->handshakers);
    for (unsigned i = 0; i < reactor_group->reactor_count; i++)
        reactor_stop(reactor_group->reactors[i]);
    destroy(reactor_group);
}
