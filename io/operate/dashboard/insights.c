/* insights.c: the hottest, largest and most watched paths, and the doctor's findings. Nodes that
 * the viewer may not see take no part in either. */
#include "io/operate/dashboard/panels.h"

#include "core/tree/path.h"
#include "io/operate/doctor/checks.h"
#include "io/operate/status/ranking.h"
#include "io/os/clock.h"

enum {
    PATHS_SHOWN = 6,
    FEWEST_SAMPLES_FOR_FINDING = 5,
    LONGEST_SAMPLING_MS = 5 * 60 * 1000,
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

struct weighed_sample {
    struct path_sample sample;
    double per_s; /* the requests that it stands for */
};

static struct slice sample_path(const struct weighed_sample *weighed)
{
    return slice_of(weighed->sample.path, weighed->sample.path_bytes);
}

/* The samples that are new since the marks, which it moves. False if there were no recent marks. */
static bool take_samples(struct reactor_group *reactor_group, struct sample_marks *marks,
                         struct buffer *samples)
{
    unsigned reactors = reactor_group_size(reactor_group);
    int64_t interval_ms = GREATER(clock_now_ms() - marks->at_ms, 1);
    bool marked = marks->taken != NULL && interval_ms <= LONGEST_SAMPLING_MS;
    if (marks->taken == NULL)
        marks->taken = must_zalloc(reactors * sizeof *marks->taken);
    marks->at_ms += interval_ms;
    struct reactor_figures *figures = must_alloc(sizeof *figures);
    for (unsigned i = 0; i < reactors; i++) {
        reactor_group_figures(reactor_group, i, figures);
        uint64_t taken = figures->shard.samples_taken, fresh = taken - marks->taken[i];
        uint64_t kept = marked ? LESSER(fresh, (uint64_t)MOST_SAMPLES) : 0;
        for (uint64_t n = taken - kept; n < taken; n++) {
            struct weighed_sample weighed = {figures->shard.samples[n % MOST_SAMPLES],
                                             (double)(fresh * SAMPLE_EVERY_REQUESTS * 1000) /
                                                 (double)kept / (double)interval_ms};
            buffer_append(samples, slice_of(&weighed, sizeof weighed));
        }
        marks->taken[i] = taken;
    }
    free(figures);
    return marked;
}

static int compare_samples(const void *left, const void *right)
{
    return compare_paths(sample_path(left), sample_path(right));
}

static void study_samples(struct tree_scan *tree_scan, struct weighed_sample *samples, size_t count)
{
    struct ranking hottest = {.most = PATHS_SHOWN};
    if (count > 0)
        qsort(samples, count, sizeof *samples, compare_samples);
    for (size_t i = 0; i < count;) {
        struct slice path = sample_path(&samples[i]);
        double per_s = 0, writes_per_s = 0;
        size_t writes = 0;
        for (; i < count && slice_equal(sample_path(&samples[i]), path); i++) {
            per_s += samples[i].per_s;
            writes += samples[i].sample.is_write;
            writes_per_s += samples[i].sample.is_write ? samples[i].per_s : 0;
        }
        if (viewer_find(tree_scan->viewer, &tree_scan->at, path) == NULL)
            continue;
        ranking_offer(&hottest, path, (int64_t)per_s);
        if (writes >= FEWEST_SAMPLES_FOR_FINDING)
            doctor_note_rewrites(&tree_scan->facts, path, (int64_t)writes_per_s);
    }
    put_ranking(tree_scan, "hottest", &hottest);
}

static void study_tree(struct tree_scan *tree_scan, struct sample_marks *marks)
{
    struct buffer samples = {0};
    bool sampled = take_samples(tree_scan->server->reactor_group, marks, &samples);
    struct path_list watches = list_watches(tree_scan->server, WATCH_ANY, BY_PATH);
    if (reading_begin(&tree_scan->at, tree_scan->server)) {
        if (sampled) {
            study_samples(tree_scan, (struct weighed_sample *)samples.data,
                          samples.size / sizeof(struct weighed_sample));
        }
        study_nodes(tree_scan);
        study_watches(tree_scan, &watches);
        reading_end(&tree_scan->at);
    } else {
        json_put_text(tree_scan->out, "hidden", "This server is not serving.");
    }
    path_list_free(&watches);
    buffer_free(&samples);
}

json_t *panel_insights(const struct server_parts *server, const struct viewer *viewer,
                       struct sample_marks *marks)
{
    struct tree_scan tree_scan = {.server = server, .viewer = viewer, .out = json_object()};
    gather_server_facts(server, viewer, &tree_scan.facts);
    if (viewer->shut_out != NULL)
        json_put_text(tree_scan.out, "hidden", viewer->shut_out);
    else
        study_tree(&tree_scan, marks);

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
