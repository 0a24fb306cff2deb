#include "io/server/replica/tree_gc.h"

#include "core/gateway/gateway.h"

struct tree_gc {
    struct replica_env *env;
    struct worker *worker;

    uint64_t swept_view;
    int64_t left_versions;
    bool due;
    struct timer timer;
    struct list retired;
};

enum {
    /* Asking for the oldest view wakes idle reactors, which a lone write should not pay for. */
    SWEEP_EVERY_TXNS = 128,
    SWEEP_DELAY_MS = 50,
    VERSIONS_PER_EXTRA_SLICE = 4096,
};

struct retired_tree {
    struct list link;
    struct task task;
    struct tree *tree;
    uint64_t entries_made; /* a reactor that has seen these has let go of it */
};

static void destroy_tree(struct task *task)
{
    struct retired_tree *retired = CONTAINER_OF(task, struct retired_tree, task);
    tree_destroy(retired->tree);
    free(retired);
}

static void sweep_later(struct tree_gc *tree_gc)
{
    if (!timer_is_armed(&tree_gc->timer))
        loop_set_timer(tree_gc->env->loop, &tree_gc->timer,
                       loop_now_ms(tree_gc->env->loop) + SWEEP_DELAY_MS);
}

void tree_gc_retire(struct tree_gc *tree_gc, struct tree *tree)
{
    struct retired_tree *retired = must_zalloc(sizeof *retired);
    retired->task.run = destroy_tree;
    retired->tree = tree;
    retired->entries_made =
        tree_gc->env->gateway != NULL ? gateway_entries_made(tree_gc->env->gateway) : 0;
    list_append(&tree_gc->retired, &retired->link);
    tree_gc->due = true;
}

static void sweep_retired(struct tree_gc *tree_gc)
{
    LIST_EACH (link, &tree_gc->retired) {
        struct retired_tree *retired = CONTAINER_OF(link, struct retired_tree, link);
        if (gateway_entries_seen(tree_gc->env->gateway) < retired->entries_made)
            break;
        tree_collect(retired->tree, UINT64_MAX);
        if (tree_is_pinned(retired->tree))
            continue;
        list_remove(link);
        worker_submit(tree_gc->worker, &retired->task);
    }
}

void tree_gc_turn(struct tree_gc *tree_gc)
{
    struct tree *tree = consensus_tree(tree_gc->env->consensus);
    uint64_t new_txns = tree_view(tree) - LESSER(tree_gc->swept_view, tree_view(tree));
    if (!tree_gc->due && new_txns < SWEEP_EVERY_TXNS) {
        if (new_txns > 0 || tree_is_pinned(tree))
            sweep_later(tree_gc);
        return;
    }
    tree_gc->swept_view = tree_view(tree);
    /* A write that is queued should not wait for this. */
    loop_submit(tree_gc->env->loop);

    /* In step with the writes, or a busy server would make garbage faster than it frees it. */
    uint64_t oldest_view = gateway_oldest_view(tree_gc->env->gateway);
    int64_t extra_slices =
        (tree_totals(tree).retained_versions - tree_gc->left_versions) / VERSIONS_PER_EXTRA_SLICE;
    enum collect_result result;
    while ((result = tree_collect(tree, oldest_view)) == COLLECT_MORE && extra_slices > 0)
        extra_slices--;
    tree_gc->due = result == COLLECT_MORE;
    tree_gc->left_versions = tree_totals(tree).retained_versions;

    sweep_retired(tree_gc);
    if (result == COLLECT_WAITING || tree_is_pinned(tree) || !list_is_empty(&tree_gc->retired))
        sweep_later(tree_gc);
}

static void on_timer(struct timer *timer)
{
    CONTAINER_OF(timer, struct tree_gc, timer)->due = true;
}

static void destroy_retired(struct tree_gc *tree_gc)
{
    for (struct list *link; (link = list_take_first(&tree_gc->retired)) != NULL;) {
        struct retired_tree *retired = CONTAINER_OF(link, struct retired_tree, link);
        tree_collect(retired->tree, UINT64_MAX);
        destroy_tree(&retired->task);
    }
}

bool tree_gc_is_due(const struct tree_gc *tree_gc)
{
    return tree_gc->due;
}

struct tree_gc *tree_gc_create(struct replica_env *env, struct worker *worker)
{
    struct tree_gc *tree_gc = must_alloc(sizeof *tree_gc);
    *tree_gc = (struct tree_gc){.env = env, .worker = worker};
    list_init(&tree_gc->retired);
    tree_gc->timer.fire = on_timer;
    return tree_gc;
}

void tree_gc_destroy(struct tree_gc *tree_gc)
{
    destroy_retired(tree_gc);
    free(tree_gc);
}
