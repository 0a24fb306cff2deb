/* insights.c: the hottest, largest and most watched paths, and the doctor's findings. Only an
 * operator is shown the name of a node that is protected, or that is absent and so may have been.
 * Others get the sum of those, which the server's totals show anyway. */
#include "io/operate/dashboard/panels.h"

#include "core/tree/path.h"
#include "io/operate/doctor/checks.h"
#include "io/operate/status/activity.h"
#include "io/operate/status/ranking.h"
#include "io/operate/status/samples.h"
#include "io/os/clock.h"

enum {
    PATHS_SHOWN = 6,
    FEWEST_SAMPLES_FOR_FINDING = 5,
};

struct tree_scan {
    const struct server_parts *server;
    const struct viewer *viewer;
    struct reading at;
    struct doctor_facts facts;
    json_t *out;
};

static void put_ranking(struct tree_scan *tree_scan, const char *name,
                        const struct ranking *ranking, json_t *left_out)
{
    json_put(json_object_get(tree_scan->out, "left_out"), name, left_out);
    json_t *list = json_put(tree_scan->out, name, json_array());
    for (size_t i = 0; i < LESSER(ranking->count, (size_t)PATHS_SHOWN); i++) {
        json_t *entry = json_add_object(list);
        struct slice path = ranking->places[i].path;
        json_put(entry, "path", json_text(path_as_shown(path)));
        json_put_number(entry, "value", ranking->places[i].score);
        if (view_find(tree_scan->at.tree, tree_scan->at.view, path) == NULL)
            json_put_text(entry, "remark", path.size == SAMPLE_PATH_BYTES ? "cut" : "absent");
    }
}

static void study_nodes(struct tree_scan *tree_scan)
{
    struct reading *at = &tree_scan->at;
    struct ranking largest = {.most = PATHS_SHOWN};
    int64_t now_wall_ms = clock_wall_ms();
    bool leaves_out = false;
    for (const struct node *node = view_find(at->tree, at->view, slice_text("/")); node != NULL;) {
        bool readable = viewer_may_read(tree_scan->viewer, at, node);
        if (readable) {
            const struct node_version *version = view_version(node, at->view);
            struct zk_stat stat = view_stat(node, version);
            doctor_note_node(&tree_scan->facts, node_path(node), &stat, version_acl(version),
                             now_wall_ms);
            if (stat.data_bytes > 0)
                ranking_offer(&largest, node_path(node), stat.data_bytes);
        }
        leaves_out |= !readable;
        node = reading_next(at, node, readable);
    }
    put_ranking(tree_scan, "largest", &largest, json_boolean(leaves_out));
}

static bool has_contender(struct tree_scan *tree_scan, const struct node *parent)
{
    uint64_t view = tree_scan->at.view;
    for (const struct node *child = view_first_child(parent, view); child != NULL;
         child = view_next_sibling(child, view)) {
        struct zk_stat stat = view_stat(child, view_version(child, view));
        if (doctor_is_contender(node_path(child), &stat))
            return true;
        reading_step(&tree_scan->at);
    }
    return false;
}

static void study_watches(struct tree_scan *tree_scan, const struct path_list *watches)
{
    struct ranking watched = {.most = PATHS_SHOWN};
    int64_t left_out = 0;
    for (size_t first = 0, end = 1; first < watches->count; end++) {
        if (end < watches->count && !path_list_starts_group(watches, end, BY_PATH))
            continue;
        struct slice path = watches->items[first].path;
        int64_t watchers = (int64_t)(end - first);
        first = end;
        const struct node *node = viewer_find(tree_scan->viewer, &tree_scan->at, path);
        if (node != NULL || tree_scan->viewer->is_operator)
            ranking_offer(&watched, path, watchers);
        else
            left_out += watchers;
        if (node != NULL && watchers >= HERD_WATCHERS && has_contender(tree_scan, node))
            doctor_note_lock_watchers(&tree_scan->facts, path, watchers);
        reading_step(&tree_scan->at);
    }
    put_ranking(tree_scan, "watched", &watched, json_integer(left_out));
}

static void study_samples(struct tree_scan *tree_scan, const struct sample_list *samples)
{
    struct ranking hottest = {.most = PATHS_SHOWN};
    double left_out_per_s = 0;
    for (size_t i = 0; i < samples->count;) {
        bool is_cut = sample_is_cut(&samples->items[i]);
        struct slice path = sample_path(&samples->items[i]);
        double per_s = 0, writes_per_s = 0;
        size_t writes = 0;
        for (size_t end = sample_list_path_end(samples, i); i < end; i++) {
            bool is_write = samples->items[i].sample.kind == SAMPLE_WRITE;
            per_s += samples->items[i].per_s;
            writes += is_write;
            writes_per_s += is_write ? samples->items[i].per_s : 0;
        }
        if (!tree_scan->viewer->is_operator &&
            (is_cut || viewer_find(tree_scan->viewer, &tree_scan->at, path) == NULL)) {
            left_out_per_s += per_s;
            continue;
        }
        ranking_offer(&hottest, path, (int64_t)per_s);
        if (writes >= FEWEST_SAMPLES_FOR_FINDING)
            doctor_note_rewrites(&tree_scan->facts, path, (int64_t)writes_per_s);
    }
    put_ranking(tree_scan, "hottest", &hottest, json_integer((int64_t)left_out_per_s));
}

static void study_tree(struct tree_scan *tree_scan)
{
    struct sample_list samples = list_samples(tree_scan->server);
    struct path_list watches = list_watches(tree_scan->server, WATCH_ANY, BY_PATH);
    if (reading_begin(&tree_scan->at, tree_scan->server)) {
        study_samples(tree_scan, &samples);
        study_nodes(tree_scan);
        study_watches(tree_scan, &watches);
        reading_end(&tree_scan->at);
    } else {
        json_put_text(tree_scan->out, "hidden", "This server is not serving.");
    }
    path_list_free(&watches);
    sample_list_free(&samples);
}

json_t *panel_insights(const struct server_parts *server, const struct viewer *viewer)
{
    struct tree_scan tree_scan = {.server = server, .viewer = viewer, .out = json_object()};
    json_put(tree_scan.out, "left_out", json_object());
    json_put(tree_scan.out, "viewer",
             json_pack("{sb sb}", "is_operator", viewer->is_operator, "is_authenticated",
                       viewer->is_authenticated));
    gather_server_facts(server, viewer, &tree_scan.facts);
    if (viewer->shut_out != NULL)
        json_put_text(tree_scan.out, "hidden", viewer->shut_out);
    else
        study_tree(&tree_scan);

    if (viewer->is_operator)
        tree_scan.facts.activity = activity_of(server, ORDER_REQUESTS, OFFENDERS_NAMED);
    put_findings(tree_scan.out, &tree_scan.facts);
    doctor_facts_free(&tree_scan.facts);
    return tree_scan.out;
}
