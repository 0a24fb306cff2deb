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
        if (node->zxid > zxid)
            break;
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
}

void overlay_begin(struct overlay *overlay, int64_t zxid)
{
    overlay->zxid = zxid;
    if (list_is_empty(&overlay->by_age))
        overlay->digest = tree_digest(overlay->tree);
}

static struct pending_node *find_node(const struct overlay *overlay, struct slice path,
                                      uint64_t hash)
{
    for (struct table_link *link = table_find(&overlay->nodes, hash); link != NULL;
         link = table_find_next(link)) {
        struct pending_node *node = CONTAINER_OF(link, struct pending_node, by_path);
        if (slice_equal(pending_path(node), path))
            return node;
    }
    return NULL;
}

bool overlay_has(const struct overlay *overlay, struct slice path)
{
    return find_node(overlay, path, hash_bytes(path)) != NULL;
}

static struct node_facts facts_of(const struct node *node)
{
    if (node == NULL)
        return (struct node_facts){.exists = false};
    const struct node_version *version = node->newest;
    return (struct node_facts){.exists = true,
                               .stat = version->stat,
                               .next_suffix = version->stat.cversion,
                               .data_bytes = GREATER(version->data_bytes, 0),
                               .content_crc = version->content_crc,
                               .digest_share = version->digest_share,
                               .owner = node_owner(node),
                               .acl = acl_retain(version->acl)};
}

struct pending_node *overlay_at(struct overlay *overlay, struct slice path)
{
    path = path_as_stored(path);
    uint64_t hash = hash_bytes(path);
    struct pending_node *node = find_node(overlay, path, hash);
    if (node != NULL) {
        list_remove(&node->by_age);
    } else {
        node = must_alloc(sizeof *node + path.size);
        node->by_owner = (struct list){0};
        node->facts = facts_of(edit_find(overlay->tree, path));
        node->path_bytes = path.size;
        slice_copy(node->path, path);
        table_insert(&overlay->nodes, &node->by_path, hash);
    }
    node->zxid = overlay->zxid;
    list_append(&overlay->by_age, &node->by_age);
    return node;
}

/* Takes over the reference to the new facts' ACL, and leaves the old one's to the caller. */
static void replace_facts(struct overlay *overlay, struct pending_node *node,
                          const struct node_facts *facts)
{
    leave_owner(overlay, node);
    overlay->digest -= node->facts.digest_share;
    node->facts = *facts;
    overlay->digest += node->facts.digest_share;
    if (facts->exists && owner_kind_of(overlay->tree->options, facts->owner) == OWNER_SESSION)
        join_owner(overlay, node);
}

void overlay_set(struct overlay *overlay, struct pending_node *node, struct node_facts facts)
{
    struct undo_step step = {node, node->facts};
    buffer_append(&overlay->undo, slice_of(&step, sizeof step));
    facts.digest_share =
        facts.exists ? digest_share(pending_path(node), facts.content_crc, &facts.stat, facts.owner)
                     : 0;
    acl_retain(facts.acl);
    replace_facts(overlay, node, &facts);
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

void overlay_undo(struct overlay *overlay)
{
    for (const struct undo_step *step; (step = take_last_step(overlay)) != NULL;) {
        acl_release(overlay->tree, step->node->facts.acl);
        replace_facts(overlay, step->node, &step->facts);
    }
}

struct pending_node *overlay_any_owned(const struct overlay *overlay, int64_t session)
{
    struct pending_owner *owner = find_owner(overlay, session);
    return owner != NULL ? CONTAINER_OF(owner->nodes.next, struct pending_node, by_owner) : NULL;
}
