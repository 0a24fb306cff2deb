/* effects.c: notes what each transaction did to the paths that clients read and watch. Replies and
 * events are checked against these notes, which no shard has a part in. */
#include "tests/simulator/client_path.h"

#include "core/tree/path.h"
#include "core/tree/view.h"

const char *const known_paths[KNOWN_PATHS] = {"/", "/a", "/b", "/a/x", "/b/y"};

enum known_path known_path_of(struct slice path)
{
    enum known_path known = PATH_ROOT;
    while (known < KNOWN_PATHS && !slice_is(path_as_shown(path), known_paths[known]))
        known++;
    return known;
}

enum known_path known_parent(enum known_path path)
{
    return path == PATH_A_X ? PATH_A : path == PATH_B_Y ? PATH_B : PATH_ROOT;
}

int64_t token_in(struct slice data)
{
    return data.size == sizeof(int64_t) ? load_i64(data.data) : 0;
}

static struct node_state state_at(const struct server *s, struct slice path)
{
    const struct tree *tree = consensus_tree(s->process.consensus);
    const struct node *node = view_find(tree, tree_view(tree), path);
    if (node == NULL)
        return (struct node_state){.exists = false};
    const struct node_version *version = view_version(node, tree_view(tree));
    struct zk_stat stat = view_stat(node, version);
    return (struct node_state){.exists = true,
                               .child_count = stat.child_count,
                               .token = token_in(version_data(version)),
                               .mzxid = stat.mzxid,
                               .pzxid = stat.pzxid};
}

int64_t token_at(const struct server *s, struct slice path)
{
    return state_at(s, path).token;
}

static void add_event(struct txn_effects *effects, enum watch_event type, enum known_path path)
{
    if (path == PATH_OTHER)
        return;
    ASSERT(effects->event_count < ARRAY_COUNT(effects->events));
    effects->events[effects->event_count++] = (struct path_event){(uint8_t)type, (uint8_t)path};
}

static void add_events(struct txn_effects *effects, const struct op_outcome *op)
{
    bool creates = op->type == OP_CREATE || op->type == OP_CREATE_CONTAINER;
    if (op->type == OP_SET_DATA) {
        add_event(effects, WATCH_EVENT_DATA_CHANGED, known_path_of(op->path));
    } else if (creates || op->type == OP_DELETE || op->type == OP_DELETE_CONTAINER) {
        enum known_path path = known_path_of(op->path);
        add_event(effects, creates ? WATCH_EVENT_CREATED : WATCH_EVENT_DELETED, path);
        add_event(effects, WATCH_EVENT_CHILDREN_CHANGED, known_parent(path));
    }
}

void effects_record(struct server *s, const struct txn_outcome *outcome)
{
    struct txn_effects *effects = record_effects(s->world, s->process.shown_zxid);
    for (size_t i = 0; !effects->has_nodes && i < KNOWN_PATHS; i++)
        effects->nodes[i] = state_at(s, slice_text(known_paths[i]));
    effects->has_nodes = true;
    if (outcome == NULL || effects->has_events)
        return;
    effects->has_events = true;
    for (size_t i = 0; i < outcome->op_count; i++)
        add_events(effects, &outcome->ops[i]);
}
