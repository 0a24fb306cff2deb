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

enum {
    FIGURES_FRESH_MS = 500,
    MEMBERS_FRESH_MS = 1000,
    INSIGHTS_FRESH_MS = 2000,
    /* An answer is kept this many times as long as it took, so a large tree is walked seldom. */
    INSIGHTS_REST_FACTOR = 20,
};

struct kept_answer {
    json_t *value;
    int64_t until_ms;
};

struct dashboard {
    const struct server_parts *server;
    struct kept_answer figures;
    struct server_stats *previous_stats;
    struct kept_answer members;
    struct kept_answer insights;
    struct viewer insights_viewer; /* they are for nobody else */
};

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

static json_t *answer_insights(struct dashboard *d, struct http_exchange *exchange)
{
    struct viewer viewer = viewer_of(d->server, &exchange->client);
    bool same_viewer = viewer_equal(&viewer, &d->insights_viewer);
    viewer_free(&d->insights_viewer);
    d->insights_viewer = viewer;
    if (!same_viewer || !is_fresh(&d->insights)) {
        int64_t began_us = clock_read_us(CLOCK_THREAD_CPUTIME_ID);
        json_t *value = panel_insights(d->server, &viewer);
        int64_t took_ms = (clock_read_us(CLOCK_THREAD_CPUTIME_ID) - began_us) / 1000;
        keep(&d->insights, value, GREATER(took_ms * INSIGHTS_REST_FACTOR, INSIGHTS_FRESH_MS));
    }
    return json_incref(d->insights.value);
}

static json_t *answer_node(struct dashboard *d, struct http_exchange *exchange)
{
    struct viewer viewer = viewer_of(d->server, &exchange->client);
    json_t *value = panel_node(d->server, &viewer, exchange);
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
    {"/dashboard/figures", QUEUE_QUICK, answer_figures, NULL, NULL},
    {"/dashboard/members", QUEUE_MEMBERS, answer_members, NULL, NULL},
    {"/dashboard/insights", QUEUE_LISTS, answer_insights, NULL, NULL},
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
        http_answer_json(exchange, route->answer(dashboard, exchange));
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
    json_decref(dashboard->insights.value);
    if (dashboard->previous_stats != NULL)
        stats_free(dashboard->previous_stats);
    viewer_free(&dashboard->insights_viewer);
    free(dashboard);
}
