#include "core/tree/image.h"

#include "core/acl/access.h"
#include "core/tree/acl_table.h"
#include "core/tree/digest.h"
#include "core/tree/edit.h"
#include "core/tree/path.h"
#include "core/tree/quota.h"

/* Far above any jute.maxbuffer in use. It keeps a damaged length from being waited for. */
#define LARGEST_ITEM_BYTES ((size_t)1 << 29)
#define LISTED_TWICE "a node is listed twice"

enum {
    PREFETCH_DISTANCE = 8,
    PREFETCHED_BYTES = 3 * CACHE_LINE_BYTES
};

enum stage {
    SESSION_COUNT,
    SESSIONS,
    ACL_COUNT,
    ACLS,
    NODES,
    COMPLETE,
    DAMAGED
};

struct keyed_acl {
    struct table_link by_key;
    struct acl *acl;
};

struct parsed_node {
    struct slice path; /* "/" ends the image, and then there is no more to it */
    struct node_content content;
    int64_t acl_key;
    struct node_sums sums;
    uint64_t path_hash;
};

struct image_loader {
    /* For parsing, which also puts sessions and ACLs into the tree: they come before any node. */
    enum stage stage;
    int32_t items_left;
    struct buffer *parsed; /* NULL to build at once */
    image_visitor *visit;  /* NULL to build the tree */
    void *context;

    /* For building. */
    CACHE_ALIGNED struct tree *tree;
    struct table acls;
    struct buffer ancestors; /* from the root down to the last node */
    bool is_built;
};

struct image_loader *image_loader_open(struct tree_options options)
{
    struct image_loader *loader = must_zalloc_aligned(sizeof *loader);
    loader->tree = edit_new_tree(options);
    loader->tree->defers_indexing = true;
    return loader;
}

struct image_loader *image_loader_open_visiting(image_visitor *visit, void *context)
{
    struct image_loader *loader = image_loader_open((struct tree_options){0});
    loader->visit = visit;
    loader->context = context;
    return loader;
}

static struct acl *add_acl(struct image_loader *loader, int64_t key, struct slice bytes)
{
    struct keyed_acl *entry = must_alloc(sizeof *entry);
    entry->acl = acl_intern(loader->tree, bytes);
    table_insert(&loader->acls, &entry->by_key, hash_number((uint64_t)key));
    return entry->acl;
}

static struct acl *find_acl(struct image_loader *loader, int64_t key)
{
    if (key == OPEN_ACL_KEY)
        return loader->tree->open_acl;
    struct table_link *link = table_find(&loader->acls, hash_number((uint64_t)key));
    if (link != NULL)
        return CONTAINER_OF(link, struct keyed_acl, by_key)->acl;

    /* A fuzzy image may name an ACL made after its table was written. The log supplies it, and
     * until then the node is closed to everyone. */
    struct buffer closed = {0};
    put_world_acl(&closed, 0);
    struct acl *acl = add_acl(loader, key, buffer_slice(&closed));
    buffer_free(&closed);
    return acl;
}

/* Each of these returns what is wrong, or NULL. A failed reader means that more bytes are due. */

static const char *load_count(struct image_loader *loader, struct reader *r)
{
    loader->items_left = reader_i32(r);
    if (r->failed)
        return NULL;
    loader->stage++;
    return loader->items_left < 0 ? "a count is negative" : NULL;
}

static const char *load_session(struct image_loader *loader, struct reader *r)
{
    int64_t id = reader_i64(r);
    int32_t timeout_ms = reader_i32(r);
    if (r->failed)
        return NULL;
    if (loader->visit == NULL)
        edit_open_session(loader->tree, id, timeout_ms);
    loader->items_left--;
    return NULL;
}

static const char *load_acl(struct image_loader *loader, struct reader *r)
{
    int64_t key = reader_i64(r);
    struct slice bytes = reader_acl(r);
    if (!r->failed) {
        add_acl(loader, key, bytes);
        loader->items_left--;
    }
    return NULL;
}

/* In an image written depth first, a node's parent is on the way down to the node before it. */
static struct node *find_ancestor(struct buffer *ancestors, struct slice path)
{
    for (; ancestors->size > 0; ancestors->size -= sizeof(struct node *)) {
        struct node *last = ((struct node **)(ancestors->data + ancestors->size))[-1];
        if (slice_equal(node_path(last), path))
            return last;
    }
    return NULL;
}

static const char *place_node(struct image_loader *loader, struct slice path, uint64_t hash,
                              const struct node_content *content)
{
    struct tree *tree = loader->tree;
    if (slice_is_null(path) || (path.size == 0) != (tree->root == NULL))
        return "the nodes do not start with the one root";
    struct node *parent = NULL;
    if (path.size > 0) {
        struct slice parent_path = path_parent(path);
        if (slice_is_null(parent_path) || parent_path.size == 1)
            return "a node's path is malformed";
        parent = find_ancestor(&loader->ancestors, parent_path);
        if (parent == NULL && !edit_index_deferred(tree))
            return LISTED_TWICE;
        if (parent == NULL && (parent = edit_find(tree, parent_path)) == NULL)
            return "a node comes before its parent";
        edit_count_child(tree, parent);
    }
    struct node_place place = {.path = path, .hash = hash};
    struct node *node = edit_insert(tree, parent, &place, content);
    buffer_append(&loader->ancestors, slice_of(&node, sizeof node));
    return NULL;
}

static const char *end_nodes(struct image_loader *loader)
{
    loader->tree->defers_indexing = false;
    if (!edit_index_deferred(loader->tree))
        return LISTED_TWICE;
    loader->is_built = loader->tree->root != NULL;
    return loader->is_built || loader->visit != NULL ? NULL : "there is no root node";
}

static inline const char *build_node(struct image_loader *loader, const struct parsed_node *node)
{
    if (slice_is(node->path, "/"))
        return end_nodes(loader);
    struct node_content content = node->content;
    content.acl = find_acl(loader, node->acl_key);
    if (loader->visit != NULL)
        return loader->visit(loader->context, node->path, &content) ? NULL : "its reader stopped";
    content.sums = &node->sums;
    return place_node(loader, node->path, node->path_hash, &content);
}

static void read_content(struct reader *r, struct parsed_node *node)
{
    struct node_content *content = &node->content;
    *content = (struct node_content){.data = reader_slice(r)};
    node->acl_key = reader_i64(r);
    content->stat.czxid = reader_i64(r);
    content->stat.mzxid = reader_i64(r);
    content->stat.ctime_ms = reader_i64(r);
    content->stat.mtime_ms = reader_i64(r);
    content->stat.version = reader_i32(r);
    content->stat.cversion = reader_i32(r);
    content->stat.aversion = reader_i32(r);
    content->owner = reader_i64(r);
    content->stat.pzxid = reader_i64(r);
}

static void sum_up(struct parsed_node *node)
{
    const struct node_content *content = &node->content;
    uint32_t content_crc = digest_content(node->path, content->data);
    node->sums = (struct node_sums){
        content_crc, digest_share(node->path, content_crc, &content->stat, content->owner)};
    node->path_hash = index_hash(node->path);
}

static const char *load_node(struct image_loader *loader, struct reader *r)
{
    struct parsed_node own = {0}, *node = &own;
    if (loader->parsed != NULL)
        node = (void *)buffer_reserve(loader->parsed, sizeof *node);
    node->path = reader_slice(r);
    if (slice_is(node->path, "/")) {
        loader->stage = COMPLETE;
    } else {
        read_content(r, node);
        if (r->failed)
            return NULL;
        if (loader->visit == NULL)
            sum_up(node);
    }
    if (loader->parsed == NULL)
        return build_node(loader, node);
    loader->parsed->size += sizeof *node;
    return NULL;
}

bool image_loader_build(struct image_loader *loader, const struct buffer *nodes,
                        struct error *error)
{
    const struct parsed_node *node = (const struct parsed_node *)nodes->data;
    for (size_t left = nodes->size / sizeof *node; left > 0; left--, node++) {
        /* They were written on another core. */
        if (left > PREFETCH_DISTANCE) {
            prefetch_to_read(node + 2 * PREFETCH_DISTANCE, sizeof *node);
            prefetch_to_read(node[PREFETCH_DISTANCE].path.data, PREFETCHED_BYTES);
        }
        const char *problem = build_node(loader, node);
        if (problem != NULL) {
            error_set(error, "%s", problem);
            return false;
        }
    }
    return true;
}

enum image_status image_loader_parse(struct image_loader *loader, struct slice *bytes,
                                     struct buffer *nodes, struct error *error)
{
    loader->parsed = nodes;
    enum image_status status = image_loader_feed(loader, bytes, error);
    loader->parsed = NULL;
    return status;
}

enum image_status image_loader_feed(struct image_loader *loader, struct slice *bytes,
                                    struct error *error)
{
    static const char *(*const load[])(struct image_loader *, struct reader *) = {
        [SESSION_COUNT] = load_count, [SESSIONS] = load_session,
        [ACL_COUNT] = load_count,     [ACLS] = load_acl,
        [NODES] = load_node,
    };
    while (loader->stage < COMPLETE) {
        if ((loader->stage == SESSIONS || loader->stage == ACLS) && loader->items_left == 0)
            loader->stage++;
        struct reader r = reader_of(slice_of(bytes->data, LESSER(bytes->size, LARGEST_ITEM_BYTES)));
        const char *problem = load[loader->stage](loader, &r);
        if (r.failed && bytes->size < LARGEST_ITEM_BYTES)
            return IMAGE_INCOMPLETE;
        if (r.failed || problem != NULL) {
            error_set(error, "%s", problem != NULL ? problem : "a length is absurd");
            loader->stage = DAMAGED;
        } else {
            *bytes = slice_from(*bytes, (size_t)(r.next - bytes->data));
        }
    }
    return loader->stage == COMPLETE ? IMAGE_COMPLETE : IMAGE_DAMAGED;
}

struct tree *image_loader_close(struct image_loader *loader)
{
    struct tree *tree = loader->tree;
    for (size_t i = 0; i < loader->acls.bucket_count; i++) {
        for (struct table_link *link = loader->acls.buckets[i], *next; link != NULL; link = next) {
            next = link->next;
            struct keyed_acl *entry = CONTAINER_OF(link, struct keyed_acl, by_key);
            acl_release(tree, entry->acl);
            free(entry);
        }
    }
    table_free(&loader->acls);
    buffer_free(&loader->ancestors);
    bool complete = loader->is_built;
    free(loader);
    if (!complete) {
        tree_destroy(tree);
        return NULL;
    }
    edit_add_system_nodes(tree);
    quota_recount_all(tree);
    /* Frees the slots that the indexes have outgrown. */
    while (tree_collect(tree, tree_view(tree)) == COLLECT_MORE)
        continue;
    return tree;
}
