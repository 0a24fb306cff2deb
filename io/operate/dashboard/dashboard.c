#include "io/operate/dashboard/dashboard.h"

#include "io/operate/dashboard/panels.h"
#include "io/os/clock.h"

/* The assembler finds the files by the compiler's include path. Each is followed by a NUL. */
#define EMBED(symbol, file)                                                                        \
    __asm__(".pushsection .rodata\n" #symbol ":\n.incbin \"io/operate/dashboard/page/" file "\"\n" \
            ".byte 0\n.popsection");                                                               \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(page_index, "index.html");
EMBED(page_style, "style.css");
EMBED(page_icon, "icon.svg");
EMBED(page_main, "main.js");
EMBED(page_common, "common.js");
EMBED(page_chart, "chart.js");
EMBED(page_browser, "browser.js");
EMBED(page_node, "node.js");
EMBED(page_operator, "operator.js");
EMBED(page_patch, "patch.js");
EMBED(page_server, "server.js");

enum {
    FIGURES_FRESH_MS = 500,
    MEMBERS_FRESH_MS = 1000,
    INSIGHTS_FRESH_MS = 2000,
    /* An answer is kept this many times as long as it took, so a large tree is walked seldom. */
    INSIGHTS_REST_FACTOR = 20,
    MOST_VISITORS = 8,
    AUDIT_EVERY_MS = 60 * 1000,
};

struct kept_answer {
    json_t *value;
    int64_t until_ms;
};

/* What is kept for one viewer, and is for nobody else. */
struct visitor {
    struct viewer viewer;
    int64_t seen_ms; /* 0 for an empty place */
    struct kept_answer insights;
    int64_t next_audit_ms;
    char *audited_node; /* the last, or NULL */
    int64_t next_node_audit_ms;
};

struct dashboard {
    const struct server_parts *server;
    struct kept_answer figures;
    struct server_stats *previous_stats;
    struct kept_answer members;
    struct visitor visitors[MOST_VISITORS]; /* QUEUE_LISTS' */
};

static void forget_visitor(struct visitor *visitor)
{
    viewer_free(&visitor->viewer);
    json_decref(visitor->insights.value);
    free(visitor->audited_node);
    *visitor = (struct visitor){0};
}

static bool is_fresh(const struct kept_answer *kept)
{
    return kept->value != NULL && clock_now_ms() < kept->until_ms;
}

static void keep(struct kept_answer *kept, json_t *value, int64_t fresh_ms)
{
    json_decref(kept->value);
    *kept = (struct kept_answer){value, clock_now_ms() + fresh_ms};
}

static json_t *answer_figures(struct dashboard *d, struct http_exchange *exchange)
{
    (void)exchange;
    if (!is_fresh(&d->figures))
        keep(&d->figures, panel_figures(d->server, &d->previous_stats), FIGURES_FRESH_MS);
    return json_incref(d->figures.value);
}

static json_t *answer_members(struct dashboard *d, struct http_exchange *exchange)
{
    (void)exchange;
    if (!is_fresh(&d->members))
        keep(&d->members, panel_members(d->server), MEMBERS_FRESH_MS);
    return json_incref(d->members.value);
}

/* Takes over the viewer. One that is new takes the place of the one that came least recently. */
static struct visitor *visitor_of(struct dashboard *d, struct viewer *viewer)
{
    struct visitor *found = NULL, *oldest = d->visitors;
    for (struct visitor *each = d->visitors; each < d->visitors + MOST_VISITORS; each++) {
        if (each->seen_ms != 0 && viewer_equal(viewer, &each->viewer) &&
            viewer->is_authenticated == each->viewer.is_authenticated)
            found = each;
        oldest = each->seen_ms < oldest->seen_ms ? each : oldest;
    }
    if (found == NULL) {
        found = oldest;
        forget_visitor(found);
    }
    viewer_free(&found->viewer);
    found->viewer = *viewer;
    found->seen_ms = clock_now_ms();
    return found;
}

/* For an answer that names clients. An open page asks every few seconds, so not each is recorded.
 */
static void audit(const struct dashboard *d, struct visitor *visitor,
                  const struct http_exchange *exchange)
{
    bool is_operator = visitor->viewer.is_operator;
    if (is_operator && clock_now_ms() < visitor->next_audit_ms)
        return;
    viewer_audit(&visitor->viewer, d->server, exchange, "dashboard", is_operator);
    visitor->next_audit_ms = clock_now_ms() + AUDIT_EVERY_MS;
}

static json_t *answer_insights(struct dashboard *d, struct http_exchange *exchange)
{
    struct viewer viewer = viewer_of(d->server, &exchange->client);
    struct visitor *visitor = visitor_of(d, &viewer);
    if (visitor->viewer.is_operator)
        audit(d, visitor, exchange);
    if (!is_fresh(&visitor->insights)) {
        int64_t began_us = clock_read_us(CLOCK_THREAD_CPUTIME_ID);
        json_t *value = panel_insights(d->server, &visitor->viewer);
        int64_t took_ms = (clock_read_us(CLOCK_THREAD_CPUTIME_ID) - began_us) / 1000;
        keep(&visitor->insights, value, GREATER(took_ms * INSIGHTS_REST_FACTOR, INSIGHTS_FRESH_MS));
    }
    return json_incref(visitor->insights.value);
}

static json_t *answer_clients(struct dashboard *d, struct http_exchange *exchange)
{
    struct viewer viewer = viewer_of(d->server, &exchange->client);
    struct visitor *visitor = visitor_of(d, &viewer);
    audit(d, visitor, exchange);
    if (visitor->viewer.is_operator)
        return panel_clients(d->server, exchange);
    return panel_refusal(exchange,
                         visitor->viewer.is_authenticated ? STATUS_FORBIDDEN : STATUS_UNAUTHORIZED,
                         "This is for operators.");
}

/* An operator reads past the ACLs. Each node is recorded, but not each refresh of one. */
static void audit_node(const struct dashboard *d, struct visitor *visitor,
                       struct http_exchange *exchange)
{
    const char *path = http_parameter(exchange, "path");
    if (visitor->audited_node != NULL && strcmp(path, visitor->audited_node) == 0 &&
        clock_now_ms() < visitor->next_node_audit_ms)
        return;
    /* Only the path, which a long query could otherwise push out of the line. */
    struct http_exchange shown = *exchange;
    char *query = must_format("path=%s", path);
    shown.query = query;
    viewer_audit(&visitor->viewer, d->server, &shown, "dashboard_node", true);
    free(query);
    free(visitor->audited_node);
    visitor->audited_node = must_strdup(path);
    visitor->next_node_audit_ms = clock_now_ms() + AUDIT_EVERY_MS;
}

static json_t *answer_node(struct dashboard *d, struct http_exchange *exchange)
{
    struct viewer viewer = viewer_of(d->server, &exchange->client);
    json_t *value = panel_node(d->server, &viewer, exchange);
    if (viewer.is_operator && exchange->status == STATUS_OK)
        audit_node(d, visitor_of(d, &viewer), exchange);
    else
        viewer_free(&viewer);
    return value;
}

#define SCRIPT "text/javascript; charset=utf-8"

static const struct route {
    const char *path;
    enum request_queue queue;
    json_t *(*answer)(struct dashboard *d, struct http_exchange *exchange);
    const char *file; /* if there is no `answer` */
    const char *content_type;
} routes[] = {
    {"/", QUEUE_QUICK, NULL, page_index, "text/html; charset=utf-8"},
    {"/dashboard/style.css", QUEUE_QUICK, NULL, page_style, "text/css; charset=utf-8"},
    {"/dashboard/icon.svg", QUEUE_QUICK, NULL, page_icon, "image/svg+xml"},
    {"/dashboard/main.js", QUEUE_QUICK, NULL, page_main, SCRIPT},
    {"/dashboard/common.js", QUEUE_QUICK, NULL, page_common, SCRIPT},
    {"/dashboard/chart.js", QUEUE_QUICK, NULL, page_chart, SCRIPT},
    {"/dashboard/browser.js", QUEUE_QUICK, NULL, page_browser, SCRIPT},
    {"/dashboard/node.js", QUEUE_QUICK, NULL, page_node, SCRIPT},
    {"/dashboard/operator.js", QUEUE_QUICK, NULL, page_operator, SCRIPT},
    {"/dashboard/patch.js", QUEUE_QUICK, NULL, page_patch, SCRIPT},
    {"/dashboard/server.js", QUEUE_QUICK, NULL, page_server, SCRIPT},
    {"/dashboard/figures", QUEUE_QUICK, answer_figures, NULL, NULL},
    {"/dashboard/members", QUEUE_MEMBERS, answer_members, NULL, NULL},
    {"/dashboard/insights", QUEUE_LISTS, answer_insights, NULL, NULL},
    {"/dashboard/clients", QUEUE_LISTS, answer_clients, NULL, NULL},
    {"/dashboard/node", QUEUE_LISTS, answer_node, NULL, NULL},
};

static const struct route *find_route(const char *path)
{
    for (size_t i = 0; i < ARRAY_COUNT(routes); i++) {
        if (strcmp(routes[i].path, path) == 0)
            return &routes[i];
    }
    return NULL;
}

const char *dashboard_path_at(size_t index)
{
    return index < ARRAY_COUNT(routes) ? routes[index].path : NULL;
}

bool dashboard_serves(const char *path, enum request_queue *queue)
{
    const struct route *route = find_route(path);
    if (route != NULL)
        *queue = route->queue;
    return route != NULL;
}

void dashboard_answer(struct dashboard *dashboard, struct http_exchange *exchange)
{
    const struct route *route = find_route(exchange->path);
    ASSERT(route != NULL);
    if (route->answer != NULL) {
        /* Another site could tell by the status or the time whether a node exists. */
        http_answer_json(exchange, exchange->client.sender == SENDER_TRUSTED
                                       ? route->answer(dashboard, exchange)
                                       : panel_refusal(exchange, STATUS_FORBIDDEN,
                                                       "This is for the dashboard's own page."));
        return;
    }
    exchange->content_type = route->content_type;
    buffer_append(&exchange->body, slice_text(route->file));
}

struct dashboard *dashboard_create(const struct server_parts *server)
{
    struct dashboard *dashboard = must_zalloc(sizeof *dashboard);
    dashboard->server = server;
    return dashboard;
}

void dashboard_free(struct dashboard *dashboard)
{
    if (dashboard == NULL)
        return;
    json_decref(dashboard->figures.value);
    json_decref(dashboard->members.value);
    if (dashboard->previous_stats != NULL)
        stats_free(dashboard->previous_stats);
    for (size_t i = 0; i < MOST_VISITORS; i++)
        forget_visitor(&dashboard->visitors[i]);
    free(dashboard);
}
