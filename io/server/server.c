#include "io/server/server.h"

#include "io/auth/audit.h"
#include "io/auth/authenticator.h"
#include "io/config/config.h"
#include "io/loop/worker.h"
#include "io/reactor/front.h"
#include "io/replica/replica.h"
#include "io/sasl/quorum.h"
#include "io/server/client_port.h"
#include "io/server/process.h"
#include "io/status/status.h"
#include "io/tls/context.h"

#include <systemd/sd-daemon.h>

enum {
    CONSENSUS_RING_ENTRIES = 256
};

struct server {
    const struct settings *settings;
    struct loop *loop;
    struct authenticator *authenticator;
    struct quorum_sasl *quorum_sasl;
    struct tls_context *quorum_tls;
    struct audit_log *audit;
    struct replica *replica;
    struct front *front;
    struct status *status;
    struct client_port *client_port;
};

/* Kerberos sets environment variables, so its two users come before anything starts a thread. */
static int open_security(struct server *server, struct error *error)
{
    const struct settings *s = server->settings;
    if (!s->standalone && quorum_sasl_open(s, &server->quorum_sasl, error) < 0)
        return -1;
    server->authenticator = authenticator_open(s, error);
    if (server->authenticator == NULL)
        return -1;
    if (!s->standalone && (s->quorum.tls || s->quorum.port_unification)) {
        server->quorum_tls = tls_context_open(&s->quorum_tls, error);
        if (server->quorum_tls == NULL)
            return -1;
    }
    return audit_open(s, &server->audit, error);
}

static void on_membership(void *context, const struct membership *active)
{
    client_port_follow(((struct server *)context)->client_port, active);
}

/* Returns 0 or the exit code. Whatever it has opened is left for close_parts. */
static int open_parts(struct server *server, struct error *error)
{
    const struct settings *s = server->settings;
    server->loop = loop_create(CONSENSUS_RING_ENTRIES, error);
    if (server->loop == NULL)
        return EXIT_UNEXPECTED;
    if (open_security(server, error) < 0)
        return EXIT_BAD_CONFIG;

    const struct replica_options options = {
        .settings = s,
        .loop = server->loop,
        .quorum_tls = server->quorum_tls,
        .quorum_sasl = server->quorum_sasl,
        .membership_changed = on_membership,
        .context = server,
    };
    int code = replica_open(&options, &server->replica, error);
    if (code != 0)
        return code;
    if (config_back_up(s, error) < 0)
        return EXIT_BAD_CONFIG;

    server->status = status_create(s, server->replica);
    const struct front_services services = {.authenticator = server->authenticator,
                                            .audit = server->audit,
                                            .handle_word = status_handle_word,
                                            .word_context = server->status};
    server->front = front_start(s, services, server->loop, error);
    if (server->front == NULL)
        return EXIT_UNEXPECTED;
    server->client_port = client_port_create(s, server->front);
    return status_start(server->status, server->front, server->authenticator, error);
}

static void close_parts(struct server *server)
{
    client_port_destroy(server->client_port);
    if (server->front != NULL)
        front_close(server->front);
    status_destroy(server->status);
    if (server->front != NULL)
        front_stop(server->front);
    replica_close(server->replica);
    audit_close(server->audit);
    tls_context_free(server->quorum_tls);
    quorum_sasl_free(server->quorum_sasl);
    if (server->authenticator != NULL)
        authenticator_free(server->authenticator);
    if (server->loop != NULL)
        loop_destroy(server->loop);
}

static void *stop_when_told(void *context)
{
    struct server *server = context;
    log_info("stopping on %s", process_await_stop());
    sd_notify(0, "STOPPING=1");
    replica_stop(server->replica);
    status_retire(server->status);
    replica_release(server->replica);
    return NULL;
}

int server_run(const struct settings *settings)
{
    if (settings->standalone)
        log_info("Paddock " PADDOCK_VERSION " is starting standalone");
    else
        log_info("Paddock " PADDOCK_VERSION " is starting as member %ld", settings->my_id);

    struct server server = {.settings = settings};
    struct error error;
    int code = open_parts(&server, &error);
    audit_server_start(server.audit, code == 0);
    if (code != 0) {
        log_error("cannot start: %s", error.text);
        close_parts(&server);
        return code;
    }

    replica_start(server.replica, front_gateway(server.front));
    /* Ready does not wait for a quorum: the members may be started one after another. */
    sd_notify(0, "READY=1");
    pthread_t stopper = thread_start("signals", stop_when_told, &server);
    replica_run(server.replica);
    pthread_join(stopper, NULL);
    close_parts(&server);
    log_info("stopped");
    return 0;
}
