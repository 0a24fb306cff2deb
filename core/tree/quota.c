#include "core/tree/quota.h"

#include "core/tree/edit.h"
#include "core/tree/path.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    NO_FIGURE = -1,
    LONGEST_FIGURES_BYTES = 255
};

struct refusal_count {
    struct table_link by_namespace;
    int64_t count;
};

/* The text reads like count=5,bytes=-1=;countHardLimit=9. What cannot be read is no limit. */
struct quota_figures quota_figures_parse(struct slice data)
{
    struct quota_figures figures = {NO_FIGURE, NO_FIGURE, NO_FIGURE, NO_FIGURE};
    const struct {
        const char *key;
        int64_t *value;
    } fields[] = {{"count=", &figures.nodes},
                  {"bytes=", &figures.bytes},
                  {"countHardLimit=", &figures.hard_nodes},
                  {"byteHardLimit=", &figures.hard_bytes}};

    char text[LONGEST_FIGURES_BYTES + 1];
    *slice_copy(text, slice_of(data.data, LESSER(data.size, sizeof text - 1))) = 0;
    char *rest = NULL;
    for (char *pair = strtok_r(text, ",;", &rest); pair; pair = strtok_r(NULL, ",;", &rest)) {
        for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
            if (!slice_starts_with(slice_text(pair), slice_text(fields[i].key)))
                continue;
            char *digits = pair + strlen(fields[i].key), *end = NULL;
            int64_t value = strtoll(digits, &end, 10);
            *fields[i].value = end != digits ? value : NO_FIGURE;
        }
    }
    return figures;
}

static struct quota_figures figures_of(const struct node *node)
{
    return quota_figures_parse(version_data(node->newest));
}

static int64_t wrapping_sum(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static void store_usage(struct tree *tree, struct node *usage, int64_t nodes, int64_t bytes)
{
    char text[LONGEST_FIGURES_BYTES];
    snprintf(text, sizeof text, "count=%" PRId64 ",bytes=%" PRId64, nodes, bytes);
    struct slice data = slice_text(text);
    struct stored_stat stat = node_stat(usage);
    edit_update(tree, usage, &stat, &data, NULL, NULL);
}

/* The quota's own node for `quota_path`, or with a name, that child of it. */
static struct node *find_quota_node(struct tree *tree, struct slice quota_path, const char *name)
{
    struct buffer *path = &tree->scratch_path;
    path->size = 0;
    buffer_append(path, slice_text(QUOTA_PATH));
    buffer_append(path, quota_path);
    if (name != NULL) {
        buffer_append(path, slice_text("/"));
        buffer_append(path, slice_text(name));
    }
    return edit_find(tree, buffer_slice(path));
}

/* Whether the quota node in `path`, which `hasher` has just hashed, has limits. */
static bool has_limits(struct tree *tree, struct buffer *path, struct prefix_hasher hasher)
{
    size_t size = path->size;
    buffer_append(path, slice_text("/" QUOTA_LIMITS_NAME));
    hasher.hashed_bytes = 0;
    uint64_t hash = index_hash_prefix(&hasher, buffer_slice(path));
    tree->quota_hashed_bytes += hasher.hashed_bytes;
    bool found = edit_find_hash(tree, buffer_slice(path), hash) != NULL;
    path->size = size;
    return found;
}

/* The longest prefix of the path that has limits; null if none has. */
static struct slice find_quota_path(struct tree *tree, struct slice path)
{
    struct slice quota_path = SLICE_NULL;
    if (tree->quota_count == 0)
        return quota_path;
    struct buffer *quota_node = &tree->scratch_path;
    quota_node->size = 0;
    buffer_append(quota_node, slice_text(QUOTA_PATH));
    struct prefix_hasher hasher = {0};
    for (size_t start = 0, end = 2; end <= path.size; end++) {
        if (end < path.size && path.data[end] != '/')
            continue;
        buffer_append(quota_node, slice_of(path.data + start, end - start));
        start = end;
        /* A guess, since to compare the paths would read each prefix again. */
        if (index_guess(tree->nodes, index_hash_prefix(&hasher, buffer_slice(quota_node))) == NULL)
            break;
        if (has_limits(tree, quota_node, hasher))
            quota_path = slice_of(path.data, end);
    }
    tree->quota_hashed_bytes += hasher.hashed_bytes;
    return quota_path;
}

static bool is_quota_path(struct slice path, const char *name)
{
    return slice_starts_with(path, slice_text(QUOTA_PATH "/")) && slice_is(path_name(path), name);
}

bool quota_is_limits_path(struct slice path)
{
    return is_quota_path(path, QUOTA_LIMITS_NAME);
}

/* `path` is that of either node of a quota. */
static void recount(struct tree *tree, struct slice path)
{
    struct slice quota_path = slice_from(path_parent(path), strlen(QUOTA_PATH));
    struct node *usage = find_quota_node(tree, quota_path, QUOTA_USAGE_NAME);
    if (usage == NULL)
        return;
    int64_t nodes = 0, bytes = 0;
    const struct node *top = edit_find(tree, quota_path);
    for (const struct node *node = top; node != NULL;
         node = view_next_below(tree, tree->sequence, top, node)) {
        nodes++;
        bytes += GREATER(node->newest->data_bytes, 0);
    }
    store_usage(tree, usage, nodes, bytes);
}

void quota_node_added(struct tree *tree, struct slice path)
{
    if (is_quota_path(path, QUOTA_USAGE_NAME))
        recount(tree, path);
}

void quota_recount_all(struct tree *tree)
{
    const struct node *top = edit_find(tree, slice_text(QUOTA_PATH));
    for (const struct node *node = top; node != NULL;
         node = view_next_below(tree, tree->sequence, top, node)) {
        if (quota_is_limits_path(node_path(node)))
            recount(tree, node_path(node));
    }
}

void quota_charge(struct tree *tree, struct slice path, int64_t nodes, int64_t bytes)
{
    struct slice quota_path = find_quota_path(tree, path);
    struct node *usage =
        slice_is_null(quota_path) ? NULL : find_quota_node(tree, quota_path, QUOTA_USAGE_NAME);
    if (usage == NULL)
        return;
    struct quota_figures used = figures_of(usage);
    store_usage(tree, usage, wrapping_sum(used.nodes, nodes), wrapping_sum(used.bytes, bytes));
}

static enum quota_verdict judge_figure(int64_t used, int64_t change, int64_t soft, int64_t hard)
{
    int64_t limit = hard > NO_FIGURE ? hard : soft;
    if (change == 0 || limit <= NO_FIGURE || wrapping_sum(used, change) <= limit)
        return QUOTA_FITS;
    return hard > NO_FIGURE ? QUOTA_PAST_HARD_LIMIT : QUOTA_PAST_SOFT_LIMIT;
}

enum quota_verdict quota_judge(struct tree *tree, struct slice path, int64_t nodes, int64_t bytes)
{
    struct slice quota_path = find_quota_path(tree, path);
    struct node *usage =
        slice_is_null(quota_path) ? NULL : find_quota_node(tree, quota_path, QUOTA_USAGE_NAME);
    if (usage == NULL)
        return QUOTA_FITS;
    struct quota_figures used = figures_of(usage);
    struct quota_figures limits = figures_of(find_quota_node(tree, quota_path, QUOTA_LIMITS_NAME));
    enum quota_verdict by_nodes = judge_figure(used.nodes, nodes, limits.nodes, limits.hard_nodes);
    enum quota_verdict by_bytes = judge_figure(used.bytes, bytes, limits.bytes, limits.hard_bytes);
    return GREATER(by_nodes, by_bytes);
}

void quota_count_refusal(struct tree *tree, struct slice path)
{
    size_t end = 1;
    while (end < path.size && path.data[end] != '/')
        end++;
    uint64_t hash = hash_bytes(slice_of(path.data + 1, end - 1));
    struct table_link *link = table_find(&tree->quota_refusals, hash);
    if (link == NULL) {
        link = &((struct refusal_count *)must_zalloc(sizeof(struct refusal_count)))->by_namespace;
        table_insert(&tree->quota_refusals, link, hash);
    }
    CONTAINER_OF(link, struct refusal_count, by_namespace)->count++;
}

int64_t quota_refusals(const struct tree *tree, struct slice name)
{
    struct table_link *link = table_find(&tree->quota_refusals, hash_bytes(name));
    return link != NULL ? CONTAINER_OF(link, struct refusal_count, by_namespace)->count : 0;
}

static void free_refusal_count(struct table_link *link)
{
    free(CONTAINER_OF(link, struct refusal_count, by_namespace));
}

void quota_free_refusals(struct tree *tree)
{
    table_drain(&tree->quota_refusals, free_refusal_count);
}
