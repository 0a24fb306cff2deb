#include "io/operate/admin/routes.h"

#include "core/settings/settings.h"
#include "io/operate/admin/commands.h"
#include "io/operate/admin/host_names.h"
#include "io/operate/dashboard/dashboard.h"
#include "io/operate/status/metrics.h"
#include "io/operate/status/quotas.h"
#include "io/operate/status/words.h"

#define WORDS_PREFIX "/words/"

struct routes {
    struct console console;
    struct dashboard *dashboard;
    struct quantile_window window; /* QUEUE_MONITORS' */
};

/* What follows the command URL, or NULL if the path is not under it. */
static const char *command_name(const struct routes *routes, const struct http_exchange *exchange)
{
    const char *path = exchange->path, *url = command_url(&routes->console, &exchange->client);
    size_t size = strlen(url);
    if (strncmp(path, url, size) != 0 || (path[size] != 0 && path[size] != '/'))
        return NULL;
    return path + size + (path[size] == '/');
}

static void serve_command(void *context, struct http_exchange *exchange)
{
    struct routes *routes = context;
    command_run(&routes->console, command_name(routes, exchange), exchange);
}

static void serve_dashboard(void *context, struct http_exchange *exchange)
{
    dashboard_answer(((struct routes *)context)->dashboard, exchange);
}

static void serve_metrics(void *context, struct http_exchange *exchange)
{
    struct routes *routes = context;
    const struct server_parts *server = routes->console.server;
    struct server_stats *stats = stats_collect(server);
    stats_add_host(stats, server);
    struct viewer viewer = viewer_of(server, &exchange->client);
    bool hides_quotas = stats_add_quotas(stats, server, &viewer);
    if (viewer_filter_namespaces(&viewer, server, stats) || hides_quotas)
        buffer_printf(&exchange->body, "# " LEFT_OUT_TEXT "\n");
    viewer_free(&viewer);
    exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
    metrics_put_prometheus(stats, &routes->window, &exchange->body);
    stats_free(stats);
}

/* Collecting stats needs an answer from the consensus thread and from every reactor. */
static void serve_health(void *context, struct http_exchange *exchange)
{
    stats_free(stats_collect(((struct routes *)context)->console.server));
    buffer_printf(&exchange->body, "ok\n");
}

static void serve_readiness(void *context, struct http_exchange *exchange)
{
    struct condition condition;
    const struct server_parts *server = ((struct routes *)context)->console.server;
    enum serving_mode mode = server_mode(server, &condition);
    bool is_draining = reactor_group_is_draining(server->reactor_group);
    if (mode == SERVING_NOTHING || mode == SERVING_READ_ONLY || is_draining)
        exchange->status = STATUS_UNAVAILABLE;
    buffer_printf(&exchange->body, "%s\n", mode_name(mode));
    condition_put(&condition, &exchange->body);
    if (is_draining)
        buffer_printf(&exchange->body, "Draining: it takes no new clients\n");
}

static void serve_refusal(void *context, struct http_exchange *exchange)
{
    (void)context;
    exchange->status = exchange->is_post ? STATUS_WRONG_METHOD : STATUS_NOT_FOUND;
    if (exchange->is_post)
        http_add_header(exchange, "Allow", "GET, HEAD");
    buffer_printf(&exchange->body, exchange->is_post ? "Only commands take POST\n" : "Not found\n");
}

/* stmk is left out, since it needs an argument. */
static const struct word *word_of(const struct http_exchange *exchange)
{
    if (!exchange->client.is_local || exchange->client.sender != SENDER_TRUSTED ||
        !slice_starts_with(slice_text(exchange->path), slice_text(WORDS_PREFIX)))
        return NULL;
    const char *letters = exchange->path + strlen(WORDS_PREFIX);
    return strcmp(letters, "stmk") != 0 ? word_find(letters) : NULL;
}

static void serve_word(void *context, struct http_exchange *exchange)
{
    struct server_parts *server = ((struct routes *)context)->console.server;
    const struct word *word = word_of(exchange);
    word_answer_operator(word, server, 0, &exchange->body);
    if (settings_word_allowed(server->settings, word->letters))
        return;
    struct viewer viewer = viewer_of(server, &exchange->client);
    viewer_audit(&viewer, server, exchange, word->letters, true);
    viewer_free(&viewer);
}

static void serve_index(void *context, struct http_exchange *exchange);

static const struct {
    const char *path;
    struct http_route route;
} fixed_routes[] = {
    {"/healthz", {QUEUE_QUICK, serve_health}},
    {"/readyz", {QUEUE_QUICK, serve_readiness}},
    {"/metrics", {QUEUE_MONITORS, serve_metrics}},
    {"/routes", {QUEUE_QUICK, serve_index}},
};

/* From the tables that route_admin goes by. */
static void serve_index(void *context, struct http_exchange *exchange)
{
    struct buffer *out = &exchange->body;
    const char *url = command_url(&((struct routes *)context)->console, &exchange->client);
    for (size_t i = 0; i < ARRAY_COUNT(fixed_routes); i++)
        buffer_printf(out, "%s\n", fixed_routes[i].path);
    for (size_t i = 0; dashboard_path_at(i) != NULL; i++)
        buffer_printf(out, "%s\n", dashboard_path_at(i));
    buffer_printf(out, "%s/\n", url);
    for (size_t i = 0; command_name_at(i) != NULL; i++)
        buffer_printf(out, "%s/%s\n", url, command_name_at(i));
}

struct http_route route_metrics(void *context, const struct http_exchange *exchange)
{
    (void)context;
    if (!exchange->is_post && strcmp(exchange->path, "/metrics") == 0)
        return (struct http_route){QUEUE_MONITORS, serve_metrics};
    return (struct http_route){QUEUE_QUICK, serve_refusal};
}

struct http_route route_admin(void *context, const struct http_exchange *exchange)
{
    static const enum request_queue word_queues[WORD_COSTS] = {
        [WORD_QUICK] = QUEUE_QUICK, [WORD_MONITORS] = QUEUE_MONITORS, [WORD_LISTS] = QUEUE_LISTS};
    if (!exchange->is_post) {
        for (size_t i = 0; i < ARRAY_COUNT(fixed_routes); i++) {
            if (strcmp(fixed_routes[i].path, exchange->path) == 0)
                return fixed_routes[i].route;
        }
        enum request_queue queue = QUEUE_QUICK;
        if (dashboard_serves(exchange->path, &queue))
            return (struct http_route){queue, serve_dashboard};
        const struct word *word = word_of(exchange);
        if (word != NULL)
            return (struct http_route){word_queues[word->cost], serve_word};
    }
    const char *name = command_name(context, exchange);
    if (name != NULL)
        return (struct http_route){command_queue(name), serve_command};
    return (struct http_route){QUEUE_QUICK, serve_refusal};
}

bool route_may_upload(void *context, const struct http_client *client)
{
    return console_may_restore(&((struct routes *)context)->console, client);
}

bool route_admits_name(void *context, struct http_exchange *exchange, const char *name)
{
    /* Some health checks pass themselves off as browsers. */
    if (strcmp(exchange->path, "/healthz") == 0 || strcmp(exchange->path, "/readyz") == 0 ||
        host_name_is_trusted(((struct routes *)context)->console.server, name))
        return true;
    exchange->status = STATUS_FORBIDDEN;
    buffer_printf(&exchange->body,
                  "This server does not know the host name in the address, so the name could be "
                  "another web site's.\nUse the server's own name, its IP address or HTTPS, or add "
                  "the name to paddock.admin.hostNames.\n");
    return false;
}

struct routes *routes_create(struct server_parts *server)
{
    struct routes *routes = must_zalloc(sizeof *routes);
    routes->console.server = server;
    routes->dashboard = dashboard_create(server);
    return routes;
}

void routes_free(struct routes *routes)
{
    dashboard_free(routes->dashboard);
    free(routes);
}
