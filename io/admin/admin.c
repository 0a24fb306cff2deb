#include "io/admin/admin.h"

#include "core/settings/settings.h"
#include "io/admin/commands.h"
#include "io/admin/dashboard/dashboard.h"
#include "io/net/listen.h"
#include "io/status/metrics.h"
#include "io/tls/context.h"

#include <unistd.h>

struct admin {
    struct console console;
    struct dashboard *dashboard;
    struct quantile_window window; /* QUEUE_MONITORS' */
    struct tls_settings tls_settings;
    struct tls_context *tls;
    struct http_server *server;
};

/* What follows the command URL, or NULL if the path is not under it. */
static const char *command_name(const struct admin *admin, const char *path)
{
    const char *url = admin->console.subject->settings->admin.command_url;
    size_t size = strlen(url);
    if (strncmp(path, url, size) != 0 || (path[size] != 0 && path[size] != '/'))
        return NULL;
    return path + size + (path[size] == '/');
}

static void serve_command(void *context, struct http_exchange *exchange)
{
    struct admin *admin = context;
    command_run(&admin->console, command_name(admin, exchange->path), exchange);
}

static void serve_dashboard(void *context, struct http_exchange *exchange)
{
    dashboard_answer(((struct admin *)context)->dashboard, exchange);
}

static void serve_metrics(void *context, struct http_exchange *exchange)
{
    struct admin *admin = context;
    const struct subject *subject = admin->console.subject;
    struct server_report *report = report_collect(subject);
    report_add_host(report, subject);
    exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
    metrics_put_prometheus(report, &admin->window, &exchange->body);
    report_free(report);
}

/* A report needs an answer from the consensus thread and from every reactor. */
static void serve_health(void *context, struct http_exchange *exchange)
{
    report_free(report_collect(((struct admin *)context)->console.subject));
    buffer_printf(&exchange->body, "ok\n");
}

static void serve_readiness(void *context, struct http_exchange *exchange)
{
    struct condition condition;
    enum serving_mode mode = subject_mode(((struct admin *)context)->console.subject, &condition);
    if (mode == SERVING_NOTHING || mode == SERVING_READ_ONLY)
        exchange->status = STATUS_UNAVAILABLE;
    buffer_printf(&exchange->body, "%s\n", mode_name(mode));
    condition_put(&condition, &exchange->body);
}

static void serve_refusal(void *context, struct http_exchange *exchange)
{
    (void)context;
    exchange->status = exchange->is_post ? STATUS_WRONG_METHOD : STATUS_NOT_FOUND;
    if (exchange->is_post)
        http_add_header(exchange, "Allow", "GET, HEAD");
    buffer_printf(&exchange->body, exchange->is_post ? "Only restore takes POST\n" : "Not found\n");
}

static bool is_get_of(const struct http_exchange *exchange, const char *path)
{
    return !exchange->is_post && strcmp(exchange->path, path) == 0;
}

static struct http_route route_metrics(void *context, const struct http_exchange *exchange)
{
    (void)context;
    if (is_get_of(exchange, "/metrics"))
        return (struct http_route){QUEUE_MONITORS, serve_metrics};
    return (struct http_route){QUEUE_QUICK, serve_refusal};
}

static struct http_route route_admin(void *context, const struct http_exchange *exchange)
{
    if (is_get_of(exchange, "/healthz"))
        return (struct http_route){QUEUE_QUICK, serve_health};
    if (is_get_of(exchange, "/readyz"))
        return (struct http_route){QUEUE_QUICK, serve_readiness};
    enum request_queue queue = QUEUE_QUICK;
    if (!exchange->is_post && dashboard_serves(exchange->path, &queue))
        return (struct http_route){queue, serve_dashboard};
    const char *name = command_name(context, exchange->path);
    if (name != NULL && !is_get_of(exchange, "/metrics"))
        return (struct http_route){command_queue(name), serve_command};
    return route_metrics(context, exchange);
}

static bool may_upload(void *context, const struct http_client *client)
{
    return console_may_restore(&((struct admin *)context)->console, client);
}

/* Returns 0 or -1. */
static int open_tls(struct admin *admin, const struct settings *s, struct error *error)
{
    if (!settings_admin_tls(s, &admin->tls_settings))
        return 0;
    admin->tls = tls_context_open(&admin->tls_settings, error);
    return admin->tls != NULL ? 0 : -1;
}

struct ports {
    struct http_port list[2];
    size_t count;
};

/* False if the server must not start. */
static bool add_port(struct ports *ports, struct http_port port, const char *purpose,
                     struct listen_address address, struct error *error)
{
    union address bound;
    port.fd = listen_on(address.host, (uint16_t)address.port,
                        (struct listen_options){.purpose = purpose}, &bound, error);
    if (port.fd >= 0) {
        log_info("the %s port is %s", purpose, address_text(&bound).text);
        ports->list[ports->count++] = port;
        return true;
    }
    if (((struct admin *)port.context)->console.subject->settings->standalone)
        return false;
    log_warn("going on without the %s port: %s", purpose, error->text);
    return true;
}

/* Returns 0 or the exit code. */
static int open_ports(struct admin *admin, struct ports *ports, struct error *error)
{
    const struct settings *s = admin->console.subject->settings;
    if (open_tls(admin, s, error) < 0)
        return EXIT_BAD_CONFIG;
    const struct http_port main = {.tls = admin->tls,
                                   .tls_only = s->admin.force_https,
                                   .route = route_admin,
                                   .may_upload = may_upload,
                                   .context = admin};
    const struct http_port metrics = {.route = route_metrics, .context = admin};
    if ((!s->admin.enabled || add_port(ports, main, "admin", s->admin.address, error)) &&
        (!s->metrics.prometheus || add_port(ports, metrics, "metrics", s->metrics.address, error)))
        return 0;
    while (ports->count > 0)
        close(ports->list[--ports->count].fd);
    return EXIT_ADMIN_PORT;
}

int admin_start(struct subject *subject, const struct authenticator *authenticator,
                struct admin **out, struct error *error)
{
    struct admin *admin = must_zalloc(sizeof *admin);
    admin->console = (struct console){.subject = subject, .authenticator = authenticator};
    struct ports ports = {0};
    int code = open_ports(admin, &ports, error);
    if (ports.count == 0) {
        admin_stop(admin);
        *out = NULL;
        return code;
    }
    admin->dashboard = dashboard_create(subject);
    admin->server = http_start(ports.list, ports.count, subject->settings->admin.idle_timeout_ms);
    *out = admin;
    return 0;
}

void admin_stop(struct admin *admin)
{
    if (admin == NULL)
        return;
    if (admin->server != NULL)
        http_stop(admin->server);
    dashboard_free(admin->dashboard);
    tls_context_free(admin->tls);
    free(admin);
}
