#include "storage/subtree/nodes.h"

#include "core/tree/digest.h"
#include "core/tree/edit.h"
#include "core/tree/view.h"
#include "storage/snapshot.h"

enum {
    NODES_PER_SECTION = 1024
};

struct snapshot_reading {
    struct subtree_filter *filter;
    bool stands_alone;   /* no log follows, so it has to prove that it is exact */
    int64_t latest_zxid; /* that a node shows */
    uint64_t digest;
    bool has_unportable_path;
};

static void take_node(struct subtree_filter *filter, struct slice path,
                      const struct node_content *content)
{
    const struct subtree_node node = {
        .path = path_as_shown(path),
        .data = content->data,
        .acl = acl_bytes(content->acl),
        .next_sequence = content->stat.cversion,
        .version = content->stat.version,
        .aversion = content->stat.aversion,
        .czxid = content->stat.czxid,
        .mzxid = content->stat.mzxid,
    };
    filter_node(filter, node, content->owner);
}

void subtree_read_pinned(struct tree_pin *pin, struct tree_options options,
                         const struct subtree_query *query)
{
    const struct pinned_state *at = tree_pin_state(pin);
    struct subtree_filter filter = {.query = query, .options = options, .output = OUTPUT_STATE};
    struct tree_reader *reader = tree_reader_open(at->tree);
    tree_reader_enter(reader);
    const struct node *top = view_find(at->tree, at->view, query->top);
    for (const struct node *node = top; node != NULL && !filter.abandoned;
         node = view_next_below(at->tree, at->view, top, node)) {
        const struct node_version *version = view_version(node, at->view);
        take_node(&filter, node_path(node),
                  &(struct node_content){.data = version_data(version),
                                         .acl = version->acl,
                                         .stat = version_stat(node, version),
                                         .owner = node_owner(node)});
        /* The sink may block, and an open section stops all freeing. */
        if (filter_has_batch(&filter) || filter.items_read % NODES_PER_SECTION == 0) {
            tree_reader_leave(reader);
            filter_send(&filter);
            tree_reader_enter(reader);
        }
    }
    tree_reader_leave(reader);
    tree_reader_close(reader);
    filter_end(&filter, (struct subtree_record){
                            .type = SUBTREE_END, .from = NO_MOMENT, .to = {at->zxid, -1}});
}

static bool visit_node(void *context, struct slice path, const struct node_content *content)
{
    struct snapshot_reading *reading = context;
    const struct stored_stat *stat = &content->stat;
    /* The config node's mzxid is the membership's version, which no transaction need have. */
    if (!slice_is(path, CONFIG_PATH))
        reading->latest_zxid =
            GREATER(GREATER(reading->latest_zxid, stat->czxid), GREATER(stat->mzxid, stat->pzxid));
    take_node(reading->filter, path, content);
    if (reading->stands_alone) {
        reading->digest +=
            digest_share(path, digest_content(path, content->data), stat, content->owner);
        reading->has_unportable_path |= !path_is_ascii(path);
    } else {
        filter_follow_owner(reading->filter, path, content->owner);
    }
    return filter_send(reading->filter);
}

static int64_t reach_of(const struct snapshot_reading *reading,
                        const struct snapshot_report *report)
{
    return GREATER(GREATER(report->name_zxid, report->reach_zxid), reading->latest_zxid);
}

int filter_snapshot(struct subtree_filter *filter, struct fs *fs, const char *path,
                    int64_t *reach_zxid, struct error *error)
{
    struct snapshot_reading reading = {.filter = filter};
    struct snapshot_report report;
    int result = snapshot_visit(fs, path, visit_node, &reading, &report, error);
    *reach_zxid = reach_of(&reading, &report);
    return result;
}

static bool is_fuzzy(const struct snapshot_reading *reading, const struct snapshot_report *report)
{
    if (report->has_digest && !reading->has_unportable_path)
        return report->digest != reading->digest;
    return report->name_zxid >= 0 && reach_of(reading, report) > report->name_zxid;
}

void subtree_read_snapshot(struct fs *fs, const char *path, struct tree_options options,
                           bool allow_fuzzy, const struct subtree_query *query)
{
    struct subtree_filter filter = {.query = query, .options = options, .output = OUTPUT_STATE};
    struct snapshot_reading reading = {.filter = &filter, .stands_alone = true};
    struct snapshot_report report;
    struct error error;
    int result = snapshot_visit(fs, path, visit_node, &reading, &report, &error);
    bool fuzzy = result == 0 && is_fuzzy(&reading, &report);
    if (fuzzy && !allow_fuzzy)
        result = error_set(&error,
                           "%s: the tree changed while this snapshot was written, so without its "
                           "logs it is exact at no zxid; --allow-fuzzy accepts that",
                           path);
    struct subtree_record last = {.type = SUBTREE_END,
                                  .from = NO_MOMENT,
                                  .to = {fuzzy ? -1 : reach_of(&reading, &report), -1}};
    if (result < 0)
        last = (struct subtree_record){.type = SUBTREE_FAILURE, .text = slice_text(error.text)};
    filter_end(&filter, last);
}
