#include "core/tree/reclaim.h"

#include "core/tree/acl_table.h"
#include "core/tree/node_list.h"
#include "core/tree/version_index.h"

/* Garbage is judged in the order it was made. So a node's old versions go before the node,
 * children before their parent, and owned nodes before their session. A pin that holds back the
 * first of such a pair also sees the second, and so holds that back too. */

enum {
    GARBAGE_PER_COLLECT = 8192,
    PREFETCH_DISTANCE = 12,
    KEPT_QUEUE_BYTES = 1 << 20
};

static const struct garbage *queue_first(const struct garbage_queue *queue)
{
    if (queue->taken_bytes == queue->items.size)
        return NULL;
    return (const struct garbage *)(queue->items.data + queue->taken_bytes);
}

static void queue_add(struct garbage_queue *queue, struct garbage garbage)
{
    *(struct garbage *)buffer_extend(&queue->items, sizeof garbage) = garbage;
}

static struct garbage queue_take(struct garbage_queue *queue)
{
    struct garbage garbage = *queue_first(queue);
    queue->taken_bytes += sizeof garbage;
    size_t ahead = queue->taken_bytes + PREFETCH_DISTANCE * sizeof garbage;
    if (ahead < queue->items.size) {
        const struct garbage *coming = (const struct garbage *)(queue->items.data + ahead);
        if (coming->version != NULL)
            version_prefetch(coming->version);
        __builtin_prefetch(coming->successor != NULL ? (void *)coming->successor : coming->node);
    }
    return garbage;
}

static void queue_trim(struct garbage_queue *queue)
{
    if (queue->taken_bytes < queue->items.size / 2)
        return;
    buffer_consume(&queue->items, queue->taken_bytes);
    queue->taken_bytes = 0;
    if (queue->items.size == 0 && queue->items.capacity > KEPT_QUEUE_BYTES)
        buffer_free(&queue->items);
}

void reclaim_memory(struct tree *tree, void *memory)
{
    if (tree->shared)
        rcu_retire(tree->rcu, memory);
    else
        free(memory);
}

static void drop_version(struct tree *tree, struct node_version *version)
{
    struct shared_data *shared = version_shared_data(version);
    if (shared != NULL && --shared->references == 0)
        reclaim_memory(tree, shared);
    acl_release(tree, version->acl);
    /* Every view stops short of this version, except a pin's on its way to an older one. */
    if (list_is_empty(&tree->pins))
        free(version);
    else
        reclaim_memory(tree, version);
}

static void unlink_version(struct tree *tree, struct garbage garbage)
{
    struct node_version *successor = garbage.successor;
    if (successor == NULL) {
        successor = garbage.node->newest;
        while (version_older(successor) != garbage.version)
            successor = version_older(successor);
    }
    STORE_RELEASE(version_changes(successor)->older, version_older(garbage.version));
    drop_version(tree, garbage.version);
}

static void unlink_from_index(struct index *index, struct node *node)
{
    uint64_t hash = index_hash(node_path(node));
    struct node *predecessor = node_predecessor(node);
    if (index_find(index, node_path(node), hash) != node) {
        struct node *next_life = node->newest->next_life;
        ASSERT(node_predecessor(next_life) == node);
        if (predecessor != NULL)
            predecessor->newest->next_life = next_life;
        STORE_RELEASE(lifetime_in(next_life->life)->predecessor, predecessor);
    } else if (predecessor != NULL) {
        index_set(index, predecessor, hash);
    } else {
        index_remove(index, node, hash);
    }
}

static void unlink_node(struct tree *tree, struct node *node)
{
    ASSERT(node->first_child == NULL && version_older(node->newest) == NULL);
    unlink_from_index(node->is_session ? tree->sessions : tree->nodes, node);

    node_list_remove(tree, node, NODE_LIST_SIBLINGS);
    if (node->has_owner)
        node_list_remove(tree, node, NODE_LIST_OWNED);
    drop_version(tree, node->newest);
    reclaim_memory(tree, lifetime_in(node->life));
    reclaim_memory(tree, node);
}

static bool is_pinned(const struct tree *tree, struct garbage garbage)
{
    uint64_t since = garbage.version != NULL ? garbage.version->sequence : node_birth(garbage.node);
    LIST_EACH (link, &tree->pins) {
        uint64_t view = CONTAINER_OF(link, struct tree_pin, link)->state.view;
        if (since <= view && view < garbage.sequence)
            return true;
    }
    return false;
}

static void judge(struct tree *tree, struct garbage garbage)
{
    if (is_pinned(tree, garbage)) {
        garbage.successor = NULL;
        queue_add(&tree->held, garbage);
        return;
    }
    tree->totals.retained_versions--;
    if (garbage.version != NULL)
        unlink_version(tree, garbage);
    else
        unlink_node(tree, garbage.node);
}

/* For garbage that the last view other than a pin's has just passed. */
static void judge_fresh(struct tree *tree, struct garbage garbage)
{
    if (garbage.version != NULL) {
        version_index_release(tree, garbage);
    } else if (is_pinned(tree, garbage)) {
        node_list_hide(tree, garbage.node, NODE_LIST_SIBLINGS);
        if (garbage.node->has_owner)
            node_list_hide(tree, garbage.node, NODE_LIST_OWNED);
    }
    judge(tree, garbage);
}

void reclaim_later(struct tree *tree, struct garbage garbage)
{
    tree->totals.retained_versions++;
    if (tree->shared)
        queue_add(&tree->fresh, garbage);
    else
        judge(tree, garbage);
}

/* Only between passes over the released garbage, so that the order of judging holds. */
static void drop_released_pins(struct tree *tree)
{
    bool dropped = false;
    LIST_EACH (link, &tree->pins) {
        struct tree_pin *pin = CONTAINER_OF(link, struct tree_pin, link);
        if (LOAD_ACQUIRE(pin->released)) {
            list_remove(link);
            free(pin);
            dropped = true;
        }
    }
    if (!dropped)
        return;
    buffer_free(&tree->released.items);
    tree->released = tree->held;
    tree->held = (struct garbage_queue){0};
}

enum collect_result tree_collect(struct tree *tree, uint64_t oldest_view)
{
    bool was_busy = queue_first(&tree->released) != NULL;
    if (!was_busy)
        drop_released_pins(tree);

    int budget = GARBAGE_PER_COLLECT;
    for (; budget > 0 && queue_first(&tree->released) != NULL; budget--)
        judge(tree, queue_take(&tree->released));
    for (const struct garbage *first; budget > 0 && (first = queue_first(&tree->fresh)) != NULL &&
                                      first->sequence <= oldest_view;
         budget--)
        judge_fresh(tree, queue_take(&tree->fresh));
    queue_trim(&tree->released);
    queue_trim(&tree->fresh);

    enum rcu_state retired = rcu_poll(tree->rcu);
    if (budget == 0 || was_busy || retired == RCU_RECLAIMABLE)
        return COLLECT_MORE;
    bool waiting = retired == RCU_WAITING || queue_first(&tree->fresh) != NULL ||
                   queue_first(&tree->held) != NULL;
    return waiting ? COLLECT_WAITING : COLLECT_DONE;
}

void tree_share(struct tree *tree)
{
    tree->shared = true;
}

struct tree_pin *tree_pin(struct tree *tree)
{
    tree_share(tree);
    struct tree_pin *pin = must_zalloc(sizeof *pin);
    pin->state =
        (struct pinned_state){tree, tree->sequence, tree->zxid, tree->digest, tree->totals};
    list_append(&tree->pins, &pin->link);
    return pin;
}

void tree_unpin(struct tree_pin *pin)
{
    STORE_RELEASE(pin->released, true);
}

bool tree_is_pinned(const struct tree *tree)
{
    LIST_EACH (link, &tree->pins) {
        if (!LOAD_ACQUIRE(CONTAINER_OF(link, struct tree_pin, link)->released))
            return true;
    }
    return false;
}

const struct pinned_state *tree_pin_state(const struct tree_pin *pin)
{
    return &pin->state;
}
