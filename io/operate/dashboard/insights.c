/* insights.c: the hottest, largest and most watched paths, and the doctor's findings. Nodes that
 * the viewer may not see take no part in either. */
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
                        const struct ranking *ranking)
{
    json_t *list = json_put(tree_scan->out, name, json_array());
    for (size_t i = 0; i < LESSER(ranking->count, (size_t)PATHS_SHOWN); i++) {
        json_t *entry = json_add_object(list);
        json_put(entry, "path", json_text(path_as_shown(ranking->places[i].path)));
        json_put_number(entry, "value", ranking->places[i].score);
    }
}

static void study_nodes(struct tree_scan *tree_scan)
{
    struct reading *at = &tree_scan->at;
    struct ranking largest = {.most = PATHS_SHOWN};
    int64_t now_wall_ms = clock_wall_ms();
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
        node = reading_next(at, node, readable);
    }
    put_ranking(tree_scan, "largest", &largest);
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
    struct ranking watched = {.most = MOST_RANKED}, shown = {.most = PATHS_SHOWN};
    rank_watched_paths(watches, &watched);
    for (size_t i = 0; i < watched.count; i++) {
        struct ranked_path place = watched.places[i];
        const struct node *node = viewer_find(tree_scan->viewer, &tree_scan->at, place.path);
        if (node == NULL)
            continue;
        ranking_offer(&shown, place.path, place.score);
        if (place.score >= HERD_WATCHERS && has_contender(tree_scan, node))
            doctor_note_lock_watchers(&tree_scan->facts, place.path, place.score);
    }
    put_ranking(tree_scan, "watched", &shown);
}

static void study_samples(struct tree_scan *tree_scan, const struct sample_list *samples)
{
    struct ranking hottest = {.most = PATHS_SHOWN};
    for (size_t i = 0; i < samples->count;) {
        struct slice path = sample_path(&samples->items[i]);
        double per_s = 0, writes_per_s = 0;
        size_t writes = 0;
        for (size_t end = sample_list_path_end(samples, i); i < end; i++) {
            bool is_write = samples->items[i].sample.kind == SAMPLE_WRITE;
            per_s += samples->items[i].per_s;
            writes += is_write;
            writes_per_s += is_write ? samples->items[i].per_s : 0;
        }
        if (!path_is_valid(path) || viewer_find(tree_scan->viewer, &tree_scan->at, path) == NULL)
            continue;
        ranking_offer(&hottest, path, (int64_t)per_s);
        if (writes >= FEWEST_SAMPLES_FOR_FINDING)
            doctor_note_rewrites(&tree_scan->facts, path, (int64_t)writes_per_s);
    }
    put_ranking(tree_scan, "hottest", &hottest);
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
    gather_server_facts(server, viewer, &tree_scan.facts);
    if (viewer->shut_out != NULL)
        json_put_text(tree_scan.out, "hidden", viewer->shut_out);
    else
        study_tree(&tree_scan);

    if (viewer->is_operator)
        tree_scan.facts.activity = activity_of(server, ORDER_REQUESTS, OFFENDERS_NAMED);
    struct diagnosis diagnosis = doctor_diagnose(&tree_scan.facts);
    json_t *findings = json_put(tree_scan.out, "findings", json_array());
    for (size_t i = 0; i < diagnosis.count; i++) {
        const struct finding *finding = &diagnosis.findings[i];
        json_t *entry = json_add_object(findings);
        json_put_text(entry, "id", finding->id);
        json_put_text(entry, "title", finding->title);
        json_put_text(entry, "evidence", finding->evidence);
        json_put_text(entry, "fix", finding->fix);
        json_put_flag(entry, "urgent", finding->urgent);
    }
    diagnosis_free(&diagnosis);
    doctor_facts_free(&tree_scan.facts);
    return tree_scan.out;
}
