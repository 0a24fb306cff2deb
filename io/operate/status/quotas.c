#include "io/operate/status/quotas.h"

#include "core/tree/path.h"
#include "core/tree/quota.h"
#include "io/operate/status/viewer.h"

/* A sum is -1 until a quota has that figure. Anyone may write these nodes, so it may overflow. */
static void add_figure(int64_t *sum, int64_t figure)
{
    if (figure >= 0 && __builtin_add_overflow(GREATER(*sum, 0), figure, sum))
        *sum = INT64_MAX;
}

/* False if it is neither of a quota's two nodes. */
static bool add_node(struct namespace_quota *sum, const struct node *node, uint64_t view)
{
    bool is_limits = slice_is(node_name(node), QUOTA_LIMITS_NAME);
    if (!is_limits && !slice_is(node_name(node), QUOTA_USAGE_NAME))
        return false;
    struct quota_figures f = quota_figures_parse(version_data(view_version(node, view)));
    if (is_limits) {
        add_figure(&sum->figures[QUOTA_COUNT_LIMIT], f.hard_nodes >= 0 ? f.hard_nodes : f.nodes);
        add_figure(&sum->figures[QUOTA_BYTES_LIMIT], f.hard_bytes >= 0 ? f.hard_bytes : f.bytes);
    } else {
        add_figure(&sum->figures[QUOTA_COUNT_USAGE], f.nodes);
        add_figure(&sum->figures[QUOTA_BYTES_USAGE], f.bytes);
    }
    return true;
}

/* `top` is a child of the quota root. Returns whether it is hidden from the viewer. */
static bool add_namespace(struct buffer *quotas, struct reading *at, const struct node *top,
                          const struct viewer *viewer)
{
    struct namespace_quota sum = {.figures = {-1, -1, -1, -1, 0}};
    struct slice path = slice_from(node_path(top), strlen(QUOTA_PATH));
    bool has_quota = false;
    bool hidden = viewer != NULL && (viewer_find(viewer, at, path) == NULL ||
                                     viewer_find(viewer, at, node_path(top)) == NULL);
    for (const struct node *node = top;
         !hidden && (node = view_next_below(at->tree, at->view, top, node)) != NULL;) {
        hidden = viewer != NULL && !viewer_may_read(viewer, at, node);
        has_quota |= add_node(&sum, node, at->view);
        reading_step(at);
    }
    if (has_quota && !hidden) {
        sum.name = slice_strdup(node_name(top));
        buffer_append(quotas, slice_of(&sum, sizeof sum));
    }
    reading_step(at);
    return hidden;
}

static void copy_refusals(void *context, const struct replica_stats *replica)
{
    struct server_stats *stats = context;
    for (size_t i = 0; i < stats->quota_count; i++) {
        stats->quotas[i].figures[QUOTA_EXCEEDED] =
            quota_refusals(replica->tree, slice_text(stats->quotas[i].name));
    }
}

bool stats_add_quotas(struct server_stats *stats, const struct server_parts *server,
                      const struct viewer *viewer)
{
    struct reading at;
    if (!reading_begin(&at, server))
        return false;
    if (viewer != NULL && viewer->is_operator)
        viewer = NULL;
    struct buffer quotas = {0};
    bool left_out = false;
    const struct node *root = view_find(at.tree, at.view, slice_text(QUOTA_PATH));
    for (const struct node *top = root != NULL ? view_first_child(root, at.view) : NULL;
         top != NULL; top = view_next_sibling(top, at.view))
        left_out |= add_namespace(&quotas, &at, top, viewer);
    reading_end(&at);
    stats->quotas = (struct namespace_quota *)quotas.data;
    stats->quota_count = quotas.size / sizeof *stats->quotas;
    if (stats->quota_count > 0)
        replica_inspect(server->replica, copy_refusals, stats);
    return left_out;
}
