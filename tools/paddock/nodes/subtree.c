/* Commands that walk a subtree. A node that may not be read is reported, and the walk goes on. */
#include "io/client/walk.h"
#include "tools/paddock/cli/commands.h"

struct walker {
    const struct call *call;
    void (*visit)(struct walker *walker, const struct walk_node *node);
    int status;
    bool broken;          /* it ended early */
    struct buffer levels; /* what a visitor keeps for each ancestor */
    struct names *paths;
};

static bool visit_readable(void *context, const struct walk_node *node)
{
    struct walker *walker = context;
    walker->visit(walker, node);
    if (node->result != ZK_OK)
        walker->status = call_failed(walker->call, node->path, node->result);
    return true;
}

static int walk_subtree(struct walker *walker, int64_t depth_limit)
{
    const struct call *call = walker->call;
    struct walk walk = {call->path, (int)LESSER(depth_limit, INT32_MAX), false, visit_readable,
                        walker};
    int32_t result = client_walk(call->client, &walk);
    walker->broken = result != ZK_OK;
    return result == ZK_OK ? walker->status : call_failed(call, call->path, result);
}

static const char *name_of(const struct walk_node *node)
{
    return node->depth == 0 ? node->path : strrchr(node->path, '/') + 1;
}

static void print_node_json(const struct walk_node *node)
{
    print_json(node_json(slice_text(node->path), node->result == ZK_OK ? &node->stat : NULL));
}

static void collect_path(struct walker *walker, const struct walk_node *node)
{
    names_add(walker->paths, slice_text(node->path));
}

int list_subtree(const struct call *call, struct names *paths)
{
    return walk_subtree(&(struct walker){.call = call, .visit = collect_path, .paths = paths}, -1);
}

static void list_node(struct walker *walker, const struct walk_node *node)
{
    const struct call *call = walker->call;
    bool recursive = option_given(call, "recursive");
    if (option_given(call, "watch") && (recursive || node->depth == 0))
        client_children(call->client, node->path, true, NULL, NULL);
    if (!recursive && node->depth == 0)
        return;

    const char *name = recursive ? node->path : name_of(node);
    if (call->json)
        print_node_json(node);
    else if (option_given(call, "long") && node->result != ZK_OK)
        print_line("- %8s %7s %-24s %s", "-", "-", "-", name);
    else if (option_given(call, "long"))
        print_line("%c %8d %7d %s %s", node->stat.ephemeral_owner != 0 ? 'e' : '-',
                   node->stat.data_bytes, node->stat.child_count,
                   format_time(node->stat.mtime_ms).text, name);
    else
        print_line("%s", name);
}

int list_by_walking(struct call *call)
{
    return walk_subtree(&(struct walker){.call = call, .visit = list_node},
                        option_given(call, "recursive") ? -1 : 1);
}

/* `levels` holds a byte for each ancestor: whether it was the last of its siblings. */
static void draw_node(struct walker *walker, const struct walk_node *node)
{
    if (walker->call->json) {
        print_node_json(node);
        return;
    }
    walker->levels.size = (size_t)node->depth;
    *buffer_extend(&walker->levels, 1) = node->last_sibling;

    struct buffer line = {0};
    for (int level = 1; level < node->depth; level++)
        buffer_printf(&line, "%s", walker->levels.data[level] ? "    " : "│   ");
    if (node->depth > 0)
        buffer_printf(&line, "%s", node->last_sibling ? "└── " : "├── ");
    buffer_printf(&line, "%s", name_of(node));
    if (node->stat.data_bytes > 0)
        buffer_printf(&line, "  [%d B]", node->stat.data_bytes);
    if (node->stat.ephemeral_owner != 0)
        buffer_printf(&line, "  [ephemeral]");
    print_line("%s", (const char *)line.data);
    buffer_free(&line);
}

static int run_tree(struct call *call)
{
    struct walker walker = {.call = call, .visit = draw_node};
    int status = walk_subtree(&walker, option_number(call, "depth", -1));
    buffer_free(&walker.levels);
    return status;
}

static const struct option_spec tree_options[] = {
    {"depth", 'd', VALUE_COUNT, "N", "go no more than N levels down"},
    {0},
};

const struct command tree_command = {
    "tree",       "[PATH]", 0, 1, TAKES_NODE, "Draw a subtree", "tree --depth 2 /services",
    tree_options, run_tree,
};

struct usage {
    char *path;
    int64_t bytes;
    int64_t nodes;
};

static struct usage *innermost(const struct walker *walker)
{
    return (struct usage *)(walker->levels.data + walker->levels.size) - 1;
}

/* Finishes the subtrees at `depth` and below, adding each to its parent. */
static void close_levels(struct walker *walker, size_t depth, bool print)
{
    while (walker->levels.size > depth * sizeof(struct usage)) {
        struct usage done = *innermost(walker);
        walker->levels.size -= sizeof done;
        if (walker->levels.size > 0) {
            innermost(walker)->bytes += done.bytes;
            innermost(walker)->nodes += done.nodes;
        }
        if (print && walker->call->json)
            print_json(json_pack("{so sI sI}", "path", text_json(slice_text(done.path)), "bytes",
                                 (json_int_t)done.bytes, "nodes", (json_int_t)done.nodes));
        else if (print)
            print_line("%12ld %9ld  %s", done.bytes, done.nodes, done.path);
        free(done.path);
    }
}

static void count_node(struct walker *walker, const struct walk_node *node)
{
    if (node->depth == 0 && !walker->call->json && output_is_terminal())
        print_line("%12s %9s  %s", "BYTES", "NODES", "PATH");
    if (node->depth <= option_number(walker->call, "depth", 1)) {
        close_levels(walker, (size_t)node->depth, true);
        struct usage fresh = {.path = must_strdup(node->path)};
        buffer_append(&walker->levels, slice_of(&fresh, sizeof fresh));
    }
    innermost(walker)->bytes += node->stat.data_bytes;
    innermost(walker)->nodes++;
}

static int run_du(struct call *call)
{
    struct walker walker = {.call = call, .visit = count_node};
    int status = walk_subtree(&walker, -1);
    /* Totals that lack unreadable nodes are still of use; those of a broken walk are not. */
    close_levels(&walker, 0, !walker.broken);
    buffer_free(&walker.levels);
    return status;
}

static const struct option_spec du_options[] = {
    {"depth", 'd', VALUE_COUNT, "N", "give totals N levels down; default 1"},
    {0},
};

const struct command du_command = {
    "du",
    "[PATH]",
    0,
    1,
    TAKES_NODE,
    "Add up data bytes and nodes by subtree",
    "du /\ndu --depth 2 /app",
    du_options,
    run_du,
};
