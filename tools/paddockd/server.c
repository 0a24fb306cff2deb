#include "tools/paddockd/server.h"

#include "io/operate/admin.h"
#include "io/operate/status.h"
#include "io/os/backend_choice.h"
#include "io/os/worker.h"
#include "io/security/auth/audit.h"
#include "io/security/auth/authenticator.h"
#include "io/security/sasl/quorum.h"
#include "io/security/tls/context.h"
#include "io/server/client_port.h"
#include "io/server/config/config.h"
#include "io/server/reactor/reactor_group.h"
#include "io/server/replica/replica.h"
#include "tools/paddockd/pid_file.h"
#include "tools/paddockd/preflight.h"
#include "tools/paddockd/process.h"
#include "tools/paddockd/reload.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

enum {
    CONSENSUS_RING_ENTRIES = 256
};

struct server {
    const struct settings *settings;
    struct settings *reloadable; /* the same, unless this is only a check */
    struct loop *loop;
    struct authenticator *authenticator;
    struct quorum_sasl *quorum_sasl;
    struct tls_context *quorum_tls;
    struct audit_log *audit;
    struct replica *replica;
    struct reactor_group *reactor_group;
    struct status *status;
    struct admin *admin;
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
    return 0;
}

/* The steps that change no file, which the start and server_check both begin with. Returns 0 or
 * the exit code. */
static int open_basics(struct server *server, struct error *error)
{
    const struct settings *s = server->settings;
    address_set_ipv4_only(s->ipv4_only);
    if (io_backend_choose(s->io, error) < 0)
        return EXIT_UNEXPECTED;
    server->loop = loop_create(CONSENSUS_RING_ENTRIES, error);
    if (server->loop == NULL)
        return EXIT_UNEXPECTED;
    if (open_security(server, error) < 0 || preflight_files(s, error) < 0)
        return EXIT_BAD_CONFIG;
    return 0;
}

static void on_client_port_moved(void *context)
{
    admin_follow_client_ports(((struct server *)context)->admin);
}

static void on_membership(void *context, const struct membership *active)
{
    client_port_follow(((struct server *)context)->client_port, active);
}

/* Returns 0 or the exit code. Whatever it has opened is left for close_parts. */
static int open_parts(struct server *server, struct error *error)
{
    const struct settings *s = server->settings;
    int code = open_basics(server, error);
    if (code != 0)
        return code;
    if (audit_open(s, &server->audit, error) < 0)
        return EXIT_BAD_CONFIG;
    /* The other members' settings decide, and they may differ. */
    if (preflight_own_certificate(s, server->quorum_tls, error) < 0)
        log_warn("%s", error->text);
    /* ZooKeeper locks no folder, so only its ports show that it runs. Recovery would repair the
     * files that it is writing. */
    if (preflight_client_ports(s, true, error) != LISTEN_FREE)
        return EXIT_UNEXPECTED;

    const struct replica_options options = {
        .settings = s,
        .loop = server->loop,
        .quorum_tls = server->quorum_tls,
        .quorum_sasl = server->quorum_sasl,
        .membership_changed = on_membership,
        .context = server,
    };
    code = replica_open(&options, &server->replica, error);
    if (code != 0)
        return code;
    if (config_prepare_files(s, error) < 0)
        return EXIT_BAD_CONFIG;

    server->status = status_create(s, server->replica);
    const struct reactor_group_services services = {.authenticator = server->authenticator,
                                                    .audit = server->audit,
                                                    .handle_word = status_handle_word,
                                                    .word_context = server->status};
    server->reactor_group = reactor_group_start(s, services, server->loop, error);
    if (server->reactor_group == NULL)
        return EXIT_UNEXPECTED;
    server->client_port = client_port_create(&(struct client_port_options){
        s, server->reactor_group, server->authenticator, on_client_port_moved, server});
    code = admin_start(
        status_attach(server->status, server->reactor_group, server->authenticator, server->audit),
        &server->admin, error);
    if (code == 0 && pid_file_write(s, error) < 0)
        code = EXIT_UNEXPECTED;
    status_start(server->status, code == 0);
    return code;
}

static void close_parts(struct server *server)
{
    client_port_destroy(server->client_port);
    admin_free(server->admin);
    if (server->reactor_group != NULL)
        reactor_group_close(server->reactor_group);
    status_destroy(server->status);
    if (server->reactor_group != NULL)
        reactor_group_stop(server->reactor_group);
    replica_close(server->replica);
    audit_close(server->audit);
    tls_context_free(server->quorum_tls);
    quorum_sasl_free(server->quorum_sasl);
    if (server->authenticator != NULL)
        authenticator_free(server->authenticator);
    if (server->loop != NULL)
        loop_destroy(server->loop);
}

static void reload(const struct server *server)
{
    sd_notify(0, "RELOADING=1");
    reload_server(&(struct reload_targets){
        .settings = server->reloadable,
        .reactor_group = server->reactor_group,
        .audit = server->audit,
        .client_tls = authenticator_tls(server->authenticator),
        .quorum_tls = server->quorum_tls,
        .admin_tls = admin_tls(server->admin),
        .metrics_tls = admin_metrics_tls(server->admin),
    });
    sd_notify(0, "READY=1");
}

static void *take_signals(void *context)
{
    struct server *server = context;
    int number;
    while ((number = process_await_signal()) == SIGHUP)
        reload(server);
    log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    sd_notify(0, "STOPPING=1");
    replica_stop(server->replica);
    status_retire(server->status);
    admin_stop(server->admin);
    replica_release(server->replica);
    return NULL;
}

int server_run(struct settings *settings)
{
    if (settings->standalone)
        log_info("Paddock " PADDOCK_VERSION " is starting standalone");
    else
        log_info("Paddock " PADDOCK_VERSION " is starting as member %ld", settings->my_id);

    struct server server = {.settings = settings, .reloadable = settings};
    struct error error;
    int code = open_parts(&server, &error);
    audit_server_start(server.audit, code == 0);
    if (code != 0) {
        log_error("cannot start: %s", error.text);
        close_parts(&server);
        return code;
    }

    replica_start(server.replica, reactor_group_gateway(server.reactor_group));
    /* Ready does not wait for a quorum: the members may be started one after another. */
    sd_notify(0, "READY=1");
    pthread_t stopper = thread_start("signals", take_signals, &server);
    replica_run(server.replica);
    pthread_join(stopper, NULL);
    /* While the folders are still locked, so that the file cannot be a successor's. */
    pid_file_remove(settings);
    close_parts(&server);
    log_info("stopped");
    return 0;
}

/* Rings, buffers and threads as for the start, with no port. */
static int try_reactors(struct server *server, struct error *error)
{
    struct settings portless = *server->settings;
    portless.client.plain.port = portless.client.secure.port = PORT_NONE;
    const struct reactor_group_services services = {.authenticator = server->authenticator};
    struct reactor_group *reactor_group =
        reactor_group_start(&portless, services, server->loop, error);
    if (reactor_group == NULL)
        return -1;
    reactor_group_stop(reactor_group);
    return 0;
}

/* Returns as open_parts does, and goes in its order. */
static int check_parts(struct server *server, struct error *error)
{
    const struct settings *s = server->settings;
    int code = open_basics(server, error);
    if (code != 0)
        return code;
    if (preflight_own_certificate(s, server->quorum_tls, error) < 0)
        return EXIT_BAD_CONFIG;
    enum listen_probe ports = preflight_client_ports(s, false, error);
    if (ports == LISTEN_IMPOSSIBLE)
        return EXIT_UNEXPECTED;
    code = preflight_data(s, server->loop, ports == LISTEN_IN_USE, error);
    if (code != 0)
        return code;
    if (try_reactors(server, error) < 0)
        return EXIT_UNEXPECTED;
    return preflight_other_ports(s, error);
}

int server_check(const struct settings *settings, struct error *error)
{
    struct server server = {.settings = settings};
    int code = check_parts(&server, error);
    close_parts(&server);
    return code;
}
