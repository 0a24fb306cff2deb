#include "core/tree/tree.h"

#include "core/acl/access.h"
#include "core/tree/acl_table.h"
#include "core/tree/edit.h"
#include "core/tree/node_list.h"
#include "core/tree/path.h"
#include "core/tree/quota.h"
#include "core/tree/version_index.h"
#include "core/wire/protocol.h"

/* Growth rehashes one segment: about ten thousand slots at ten million nodes. */
enum {
    NODE_SEGMENT_BITS = 10,
    SESSION_SEGMENT_BITS = 6
};

struct tree *edit_new_tree(struct tree_options options)
{
    struct tree *tree = must_zalloc_aligned(sizeof *tree);
    tree->options = options;
    tree->rcu = rcu_create();
    tree->nodes = index_create(tree->rcu, NODE_SEGMENT_BITS);
    tree->sessions = index_create(tree->rcu, SESSION_SEGMENT_BITS);
    tree->open_acl = acl_intern(tree, acl_open());
    list_init(&tree->pins);
    return tree;
}

static void add_system_node(struct tree *tree, const char *path_text, int32_t perms)
{
    struct slice path = slice_text(path_text);
    struct node_place place = edit_locate(tree, path);
    if (node_if_living(place.latest) != NULL)
        return;
    struct buffer acl = {0};
    put_world_acl(&acl, perms);
    struct node_content content = {.data = slice_text(""),
                                   .acl = acl_intern(tree, buffer_slice(&acl)),
                                   .stat.aversion = perms == PERM_ALL ? 0 : -1};
    struct node *parent = path.size > 0 ? edit_find(tree, path_parent(path)) : NULL;
    edit_insert(tree, parent, &place, &content);
    if (parent != NULL)
        edit_count_child(tree, parent);
    acl_release(tree, content.acl);
    buffer_free(&acl);
}

void edit_add_system_nodes(struct tree *tree)
{
    ASSERT(!tree->shared);
    add_system_node(tree, "", PERM_ALL);
    add_system_node(tree, SYSTEM_PATH, PERM_ALL);
    add_system_node(tree, QUOTA_PATH, PERM_ALL);
    add_system_node(tree, CONFIG_PATH, PERM_READ);
}

struct tree *tree_create(struct tree_options options)
{
    struct tree *tree = edit_new_tree(options);
    edit_add_system_nodes(tree);
    return tree;
}

static void free_every_life(struct node *node)
{
    for (struct node *predecessor; node != NULL; node = predecessor) {
        if (version_older(node->newest) != NULL)
            free(version_index_of(version_older(node->newest)));
        for (struct node_version *version = node->newest, *older; version != NULL;
             version = older) {
            older = version_older(version);
            struct shared_data *shared = version_shared_data(version);
            if (shared != NULL && --shared->references == 0)
                free(shared);
            free(version);
        }
        predecessor = node_predecessor(node);
        free(lifetime_in(node->life));
        free(node);
    }
}

bool edit_index_deferred(struct tree *tree)
{
    return index_add_deferred(tree->nodes, free_every_life);
}

static void free_acl(struct table_link *link)
{
    free(CONTAINER_OF(link, struct acl, by_content));
}

void tree_destroy(struct tree *tree)
{
    if (tree == NULL)
        return;
    ASSERT(!tree_is_pinned(tree));
    LIST_EACH (link, &tree->pins)
        free(CONTAINER_OF(link, struct tree_pin, link));
    edit_index_deferred(tree);
    index_destroy(tree->nodes, free_every_life);
    index_destroy(tree->sessions, free_every_life);
    node_list_free_runs(tree);
    table_drain(&tree->acls, free_acl);
    quota_free_refusals(tree);
    rcu_destroy(tree->rcu);
    buffer_free(&tree->fresh.items);
    buffer_free(&tree->held.items);
    buffer_free(&tree->released.items);
    buffer_free(&tree->scratch_path);
    prefetched_alloc_free(&tree->memory);
    free(tree);
}

uint64_t tree_view(const struct tree *tree)
{
    return tree->sequence;
}

int64_t tree_zxid(const struct tree *tree)
{
    return tree->zxid;
}

void tree_set_zxid(struct tree *tree, int64_t zxid)
{
    tree->zxid = zxid;
}

uint64_t tree_digest(const struct tree *tree)
{
    return tree->digest;
}

bool tree_digest_is_portable(const struct tree *tree)
{
    return tree->unportable_paths == 0;
}

struct tree_totals tree_totals(const struct tree *tree)
{
    return tree->totals;
}

void tree_set_config(struct tree *tree, struct slice membership_text, int64_t version)
{
    tree->sequence++;
    struct node *config = edit_find(tree, slice_text(CONFIG_PATH));
    ASSERT(config != NULL);
    struct stored_stat stat = node_stat(config);
    stat.version = -1;
    stat.mzxid = version;
    edit_update(tree, config, &stat, &membership_text, NULL, NULL);
}
