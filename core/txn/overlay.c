#include "core/txn/overlay.h"

#include "core/tree/acl_table.h"
#include "core/tree/digest.h"
#include "core/tree/edit.h"

struct pending_owner {
    struct table_link by_session;
    struct list nodes;
};

struct undo_step {
    struct pending_node *node;
    struct node_facts facts;
};

void overlay_init(struct overlay *overlay, struct tree *tree)
{
    *overlay = (struct overlay){.tree = tree};
    list_init(&overlay->by_age);
    table_spread(&overlay->nodes);
}

static struct pending_owner *find_owner(const struct overlay *overlay, int64_t session)
{
    struct table_link *link = table_find(&overlay->owners, hash_number((uint64_t)session));
    return link != NULL ? CONTAINER_OF(link, struct pending_owner, by_session) : NULL;
}

static void join_owner(struct overlay *overlay, struct pending_node *node)
{
    struct pending_owner *owner = find_owner(overlay, node->facts.owner);
    if (owner == NULL) {
        owner = must_alloc(sizeof *owner);
        list_init(&owner->nodes);
        table_insert(&overlay->owners, &owner->by_session,
                     hash_number((uint64_t)node->facts.owner));
    }
    list_append(&owner->nodes, &node->by_owner);
}

static void leave_owner(struct overlay *overlay, struct pending_node *node)
{
    if (!list_is_linked(&node->by_owner))
        return;
    list_remove(&node->by_owner);
    struct pending_owner *owner = find_owner(overlay, node->facts.owner);
    if (list_is_empty(&owner->nodes)) {
        table_remove(&overlay->owners, &owner->by_session);
        free(owner);
    }
}

void overlay_applied(struct overlay *overlay, int64_t zxid)
{
    LIST_EACH (link, &overlay->by_age) {
        struct pending_node *node = CONTAINER_OF(link, struct pending_node, by_age);
        if (node->zxid > zxid) {
            /* The next call needs these, and they have had a whole sync in which to go cold. */
            prefetch_to_read(&node->facts.acl, sizeof(void *));
            prefetch_to_read(link->next, CACHE_LINE_BYTES + 1);
            break;
        }
        list_remove(link);
        leave_owner(overlay, node);
        table_remove(&overlay->nodes, &node->by_path);
        acl_release(overlay->tree, node->facts.acl);
        free(node);
    }
}

void overlay_free(struct overlay *overlay)
{
    overlay_applied(overlay, INT64_MAX);
    table_free(&overlay->nodes);
    table_free(&overlay->owners);
    buffer_free(&overlay->undo);
    fifo_free(&overlay->changes);
}

void overlay_begin(struct overlay *overlay, int64_t zxid)
{
    overlay->zxid = zxid;
    overlay->changes_bytes_before = overlay->changes.bytes.size;
    if (list_is_empty(&overlay->by_age))
        overlay->digest = tree_digest(overlay->tree);
}

/* Numbered siblings get neighbouring buckets, which share cache lines and do not collide. */
static uint64_t key_of(struct slice path, uint64_t hash)
{
    return path.size < 2 ? hash : hash + 10U * path.data[path.size - 2] + path.data[path.size - 1];
}

static struct pending_node *find_node(const struct overlay *overlay, struct slice path,
                                      uint64_t hash)
{
    for (struct table_link *link = table_find(&overlay->nodes, key_of(path, hash)); link != NULL;
         link = table_find_next(link)) {
        struct pending_node *node = CONTAINER_OF(link, struct pending_node, by_path);
        if (slice_equal(pending_path(node), path))
            return node;
    }
    return NULL;
}

bool overlay_has(const struct overlay *overlay, struct slice path)
{
    return find_node(overlay, path, index_hash(path)) != NULL;
}

static void copy_facts(struct node_facts *facts, struct node *node)
{
    if (node == NULL) {
        *facts = (struct node_facts){.exists = false};
        return;
    }
    const struct node_version *version = node->newest;
    facts->exists = true;
    facts->stat = node_stat(node);
    facts->data_bytes = GREATER(version->data_bytes, 0);
    facts->sums = version->sums;
    facts->in_tree = node;
    facts->owner = node_owner(node);
    facts->acl = acl_retain(version->acl);
}

struct pending_node *overlay_at_hash(struct overlay *overlay, struct slice path, uint64_t hash)
{
    struct pending_node *node = find_node(overlay, path, hash);
    if (node != NULL) {
        list_remove(&node->by_age);
    } else {
        node = prefetched_alloc(&overlay->tree->memory, sizeof *node + path.size);
        node->by_owner = (struct list){0};
        copy_facts(&node->facts, edit_find_hash(overlay->tree, path, hash));
        node->path_hash = hash;
        node->path_bytes = path.size;
        slice_copy(node->path, path);
        table_insert(&overlay->nodes, &node->by_path, key_of(path, hash));
    }
    node->zxid = overlay->zxid;
    list_append(&overlay->by_age, &node->by_age);
    return node;
}

struct pending_node *overlay_at(struct overlay *overlay, struct slice path)
{
    path = path_as_stored(path);
    return overlay_at_hash(overlay, path, index_hash(path));
}

static void uncount(struct overlay *overlay, struct pending_node *node)
{
    leave_owner(overlay, node);
    overlay->digest -= node->facts.sums.digest_share;
}

static void count(struct overlay *overlay, struct pending_node *node)
{
    overlay->digest += node->facts.sums.digest_share;
    if (owner_kind_of(overlay->tree->options, node->facts.owner) == OWNER_SESSION)
        join_owner(overlay, node);
}

struct node_facts *overlay_open(struct overlay *overlay, struct pending_node *node)
{
    struct undo_step *step = (void *)buffer_extend(&overlay->undo, sizeof *step);
    step->node = node;
    step->facts = node->facts;
    acl_retain(node->facts.acl);
    uncount(overlay, node);
    return &node->facts;
}

void overlay_close(struct overlay *overlay, struct pending_node *node)
{
    struct node_facts *facts = &node->facts;
    facts->sums.digest_share =
        facts->exists
            ? digest_share(pending_path(node), facts->sums.content_crc, &facts->stat, facts->owner)
            : 0;
    count(overlay, node);

    const struct undo_step *before =
        (const struct undo_step *)(overlay->undo.data + overlay->undo.size) - 1;
    ASSERT(before->node == node);
    struct prepared_change *change = (void *)buffer_extend(&overlay->changes.bytes, sizeof *change);
    *change = (struct prepared_change){overlay->zxid, before->facts.in_tree, node->path_hash,
                                       facts->sums};
}

static const struct undo_step *take_last_step(struct overlay *overlay)
{
    if (overlay->undo.size == 0)
        return NULL;
    overlay->undo.size -= sizeof(struct undo_step);
    return (const struct undo_step *)(overlay->undo.data + overlay->undo.size);
}

void overlay_keep(struct overlay *overlay)
{
    for (const struct undo_step *step; (step = take_last_step(overlay)) != NULL;)
        acl_release(overlay->tree, step->facts.acl);
}

void overlay_forget_changes(struct overlay *overlay)
{
    overlay->changes.bytes.size = overlay->changes_bytes_before;
}

void overlay_undo(struct overlay *overlay)
{
    overlay_forget_changes(overlay);
    for (const struct undo_step *step; (step = take_last_step(overlay)) != NULL;) {
        acl_release(overlay->tree, step->node->facts.acl);
        uncount(overlay, step->node);
        step->node->facts = step->facts;
        count(overlay, step->node);
    }
}

struct pending_node *overlay_any_owned(const struct overlay *overlay, int64_t session)
{
    struct pending_owner *owner = find_owner(overlay, session);
    return owner != NULL ? CONTAINER_OF(owner->nodes.next, struct pending_node, by_owner) : NULL;
}
