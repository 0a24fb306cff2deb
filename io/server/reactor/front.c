#include "core/gateway/gateway.h"
#include "io/security/auth/audit.h"
#include "io/server/reactor/internal.h"

#include <sched.h>

enum {
    FEWEST_CPUS_TO_PIN = 4,
    REACTORS_PER_HANDSHAKER = 4
};

/* The first CPU is left to the consensus thread. -1 if the reactors are not to be pinned. */
static int cpu_for(const cpu_set_t *cpus, unsigned reactor, unsigned reactor_count)
{
    unsigned count = (unsigned)CPU_COUNT(cpus);
    if (count < FEWEST_CPUS_TO_PIN || reactor_count >= count)
        return -1;
    unsigned skip = reactor + 1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, cpus) && skip-- == 0)
            return cpu;
    }
    return -1;
}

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

static void destroy(struct front *front)
{
    for (unsigned i = 0; i < front->reactor_count && front->reactors[i] != NULL; i++)
        reactor_destroy(front->reactors[i]);
    if (front->acceptor != NULL)
        acceptor_destroy(front->acceptor);
    gateway_destroy(front->gateway);
    free(front->reactors);
    free(front);
}

struct front *front_start(const struct settings *settings, struct front_services services,
                          struct loop *consensus_loop, struct error *error)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(0, sizeof cpus, &cpus);
    unsigned count =
        (unsigned)(settings->reactors > 0 ? settings->reactors : GREATER(CPU_COUNT(&cpus) - 1, 1));

    struct front *front = must_zalloc(sizeof *front);
    front->settings = settings;
    front->services = services;
    front->reactor_count = count;
    front->reactors = must_zalloc(count * sizeof *front->reactors);
    const struct gateway_host host = {
        .wake = wake_loop,
        .consensus_thread = consensus_loop,
        .audit = services.audit,
        .audit_write = record_write,
        .audit_session_end = record_session_end,
    };
    front->gateway = gateway_create(settings, &host, count);
    for (unsigned i = 0; i < count; i++) {
        front->reactors[i] = reactor_create(front, i, cpu_for(&cpus, i, count), error);
        if (front->reactors[i] == NULL)
            goto fail;
    }
    front->acceptor = acceptor_create(front, error);
    if (front->acceptor == NULL)
        goto fail;

    front->handshakers = worker_start("handshake", 2 + count / REACTORS_PER_HANDSHAKER);
    for (unsigned i = 0; i < count; i++)
        reactor_start(front->reactors[i]);
    loop_call(front->reactors[0]->loop, acceptor_start, front->acceptor);
    return front;

fail:
    destroy(front);
    return NULL;
}

struct gateway *front_gateway(struct front *front)
{
    return front->gateway;
}

int32_t front_port(const struct front *front, bool secure)
{
    return acceptor_port(front->acceptor, secure);
}

void front_close(struct front *front)
{
    if (front->closed)
        return;
    front->closed = true;
    loop_call(front->reactors[0]->loop, acceptor_stop, front->acceptor);
    for (unsigned i = 0; i < front->reactor_count; i++)
        reactor_begin_drain(front->reactors[i]);
    /* Refuses what was submitted after the consensus thread's last look. */
    ASSERT(gateway_next(front->gateway) == NULL);
    gateway_publish(front->gateway);
    for (unsigned i = 0; i < front->reactor_count; i++)
        reactor_await_drain(front->reactors[i]);
}

void front_stop(struct front *front)
{
    front_close(front);
    worker_stop(front->handshakers);
    for (unsigned i = 0; i < front->reactor_count; i++)
        reactor_stop(front->reactors[i]);
    destroy(front);
}
