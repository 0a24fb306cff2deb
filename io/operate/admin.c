#include "io/operate/admin.h"

#include "core/settings/settings.h"
#include "io/operate/admin/routes.h"
#include "io/operate/status/queues.h"
#include "io/os/listen.h"
#include "io/os/operator_socket.h"
#include "io/security/auth/authenticator.h"
#include "io/security/tls/context.h"

#include <pthread.h>
#include <unistd.h>

enum {
    MOST_PORTS = 4 /* admin, two for metrics and, last, the operator socket */
};

struct admin {
    struct server_parts *server;
    struct routes *routes;
    struct tls_settings tls_settings;
    struct tls_context *tls;
    struct tls_context *metrics_tls;
    struct http_port ports[MOST_PORTS];
    size_t port_count;
    ino_t admin_inode;    /* 0 if there is no admin port */
    pthread_mutex_t lock; /* for `http` */
    struct http_server *http;
};

/* Returns 0 or -1. */
static int open_tls(struct admin *admin, const struct settings *s, struct error *error)
{
    if (settings_metrics_use_tls(s)) {
        admin->metrics_tls = tls_context_open(&s->metrics.tls, error);
        if (admin->metrics_tls == NULL)
            return -1;
    }
    if (!settings_admin_tls(s, &admin->tls_settings))
        return 0;
    admin->tls = tls_context_open(&admin->tls_settings, error);
    return admin->tls != NULL ? 0 : -1;
}

/* False if the server must not start. */
static bool add_port(struct admin *admin, struct http_port port, const char *purpose,
                     struct listen_address address, struct error *error)
{
    union address bound;
    port.fd = listen_on(address.host, (uint16_t)address.port,
                        (struct listen_options){.purpose = purpose}, &bound, error);
    if (port.fd >= 0) {
        log_info("the %s port is %s", purpose, address_text(&bound).text);
        admin->ports[admin->port_count++] = port;
        if (port.route == route_admin)
            admin->server->admin_address = bound;
        return true;
    }
    if (admin->server->settings->standalone)
        return false;
    log_warn("going on without the %s port: %s", purpose, error->text);
    return true;
}

/* Returns as add_port does. */
static bool add_metrics_ports(struct admin *admin, struct error *error)
{
    const struct settings *s = admin->server->settings;
    struct listen_address https = settings_metrics_https_address(s);
    struct http_port port = {.tls = https.port == PORT_NONE ? admin->metrics_tls : NULL,
                             .hides_subjects = true,
                             .route = route_metrics,
                             .admits_name = route_admits_name,
                             .context = admin->routes};
    if (s->metrics.address.port != PORT_NONE &&
        !add_port(admin, port, "metrics", s->metrics.address, error))
        return false;
    port.tls = admin->metrics_tls;
    port.tls_only = true;
    return https.port == PORT_NONE || add_port(admin, port, "HTTPS metrics", https, error);
}

/* Returns the descriptor, or -1. */
static int open_operator_socket(const struct admin *admin, struct error *error)
{
    const ino_t listeners[] = {reactor_group_listener(admin->server->reactor_group, false).inode,
                               reactor_group_listener(admin->server->reactor_group, true).inode,
                               admin->admin_inode};
    struct operator_socket_name name;
    int fd = operator_socket_listen(listeners, ARRAY_COUNT(listeners), &name, error);
    if (fd >= 0)
        log_info("the operator socket is @%s", name.text);
    return fd;
}

/* Returns 0 or the exit code. */
static int open_ports(struct admin *admin, struct error *error)
{
    const struct server_parts *server = admin->server;
    const struct settings *s = server->settings;
    if (open_tls(admin, s, error) < 0)
        return EXIT_BAD_CONFIG;
    /* The admin port trusts the members' authorities, but x509 identities are the clients'. */
    bool clients_have_certificates = s->client_tls.client_auth != TLS_CLIENT_AUTH_NONE;
    const struct http_port main = {
        .tls = admin->tls,
        .tls_only = s->admin.force_https,
        .identity_tls = clients_have_certificates ? authenticator_tls(server->authenticator) : NULL,
        .route = route_admin,
        .may_upload = route_may_upload,
        .admits_name = route_admits_name,
        .context = admin->routes};
    if (s->admin.enabled && !add_port(admin, main, "admin", s->admin.address, error))
        return EXIT_ADMIN_PORT;
    if (admin->port_count > 0)
        admin->admin_inode = socket_inode(admin->ports[0].fd);

    if (s->metrics.prometheus && !add_metrics_ports(admin, error))
        return EXIT_ADMIN_PORT;
    if (!s->admin.enabled)
        return 0;

    int fd = open_operator_socket(admin, error);
    if (fd < 0)
        return EXIT_ADMIN_PORT;
    admin->ports[admin->port_count++] = (struct http_port){.fd = fd,
                                                           .is_local = true,
                                                           .route = route_admin,
                                                           .may_upload = route_may_upload,
                                                           .admits_name = route_admits_name,
                                                           .context = admin->routes};
    return 0;
}

int admin_start(struct server_parts *server, struct admin **out, struct error *error)
{
    static const char *const queue_names[QUEUE_COUNT] = {"http-quick",     "http-monitors",
                                                         "http-lists",     "http-members",
                                                         "http-transfers", "http-actions"};
    struct admin *admin = *out = must_zalloc(sizeof *admin);
    admin->server = server;
    admin->routes = routes_create(server);
    pthread_mutex_init(&admin->lock, NULL);
    int code = open_ports(admin, error);
    while (code != 0 && admin->port_count > 0)
        close(admin->ports[--admin->port_count].fd);
    if (admin->port_count > 0) {
        admin->http = http_start(&(struct http_options){admin->ports, admin->port_count,
                                                        queue_names, QUEUE_COUNT,
                                                        server->settings->admin.idle_timeout_ms});
    }
    return code;
}

void admin_follow_client_ports(struct admin *admin)
{
    pthread_mutex_lock(&admin->lock);
    if (admin->http != NULL && admin->server->settings->admin.enabled) {
        struct error error;
        int fd = open_operator_socket(admin, &error);
        if (fd >= 0)
            http_replace_socket(admin->http, admin->port_count - 1, fd);
        else
            log_warn("%s", error.text);
    }
    pthread_mutex_unlock(&admin->lock);
}

struct tls_context *admin_tls(const struct admin *admin)
{
    return admin->tls;
}

struct tls_context *admin_metrics_tls(const struct admin *admin)
{
    return admin->metrics_tls;
}

void admin_stop(struct admin *admin)
{
    pthread_mutex_lock(&admin->lock);
    if (admin->http != NULL)
        http_stop(admin->http);
    admin->http = NULL;
    pthread_mutex_unlock(&admin->lock);
}

void admin_free(struct admin *admin)
{
    if (admin == NULL)
        return;
    ASSERT(admin->http == NULL);
    routes_free(admin->routes);
    tls_context_free(admin->tls);
    tls_context_free(admin->metrics_tls);
    pthread_mutex_destroy(&admin->lock);
    free(admin);
}
