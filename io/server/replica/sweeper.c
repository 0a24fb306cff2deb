#include "io/server/replica/sweeper.h"

#include "core/gateway/gateway.h"

struct sweeper {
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
    uint64_t reports_made; /* a reactor that has seen these has let go of it */
};

static void destroy_tree(struct task *task)
{
    struct retired_tree *retired = CONTAINER_OF(task, struct retired_tree, task);
    tree_destroy(retired->tree);
    free(retired);
}

static void sweep_later(struct sweeper *sweeper)
{
    if (!timer_is_armed(&sweeper->timer))
        loop_set_timer(sweeper->env->loop, &sweeper->timer,
                       loop_now_ms(sweeper->env->loop) + SWEEP_DELAY_MS);
}

void sweeper_retire(struct sweeper *sweeper, struct tree *tree)
{
    struct retired_tree *retired = must_zalloc(sizeof *retired);
    retired->task.run = destroy_tree;
    retired->tree = tree;
    retired->reports_made =
        sweeper->env->gateway != NULL ? gateway_reports_made(sweeper->env->gateway) : 0;
    list_append(&sweeper->retired, &retired->link);
    sweeper->due = true;
}

static void sweep_retired(struct sweeper *sweeper)
{
    LIST_EACH (link, &sweeper->retired) {
        struct retired_tree *retired = CONTAINER_OF(link, struct retired_tree, link);
        if (gateway_reports_seen(sweeper->env->gateway) < retired->reports_made)
            break;
        tree_collect(retired->tree, UINT64_MAX);
        if (tree_is_pinned(retired->tree))
            continue;
        list_remove(link);
        worker_submit(sweeper->worker, &retired->task);
    }
}

void sweeper_turn(struct sweeper *sweeper)
{
    struct tree *tree = consensus_tree(sweeper->env->consensus);
    uint64_t new_txns = tree_view(tree) - LESSER(sweeper->swept_view, tree_view(tree));
    if (!sweeper->due && new_txns < SWEEP_EVERY_TXNS) {
        if (new_txns > 0 || tree_is_pinned(tree))
            sweep_later(sweeper);
        return;
    }
    sweeper->swept_view = tree_view(tree);
    /* A write that is queued should not wait for this. */
    loop_submit(sweeper->env->loop);

    /* In step with the writes, or a busy server would make garbage faster than it frees it. */
    uint64_t oldest_view = gateway_oldest_view(sweeper->env->gateway);
    int64_t extra_slices =
        (tree_totals(tree).retained_versions - sweeper->left_versions) / VERSIONS_PER_EXTRA_SLICE;
    enum collect_result result;
    while ((result = tree_collect(tree, oldest_view)) == COLLECT_MORE && extra_slices > 0)
        extra_slices--;
    sweeper->due = result == COLLECT_MORE;
    sweeper->left_versions = tree_totals(tree).retained_versions;

    sweep_retired(sweeper);
    if (result == COLLECT_WAITING || tree_is_pinned(tree) || !list_is_empty(&sweeper->retired))
        sweep_later(sweeper);
}

static void on_timer(struct timer *timer)
{
    CONTAINER_OF(timer, struct sweeper, timer)->due = true;
}

static void destroy_retired(struct sweeper *sweeper)
{
    for (struct list *link; (link = list_take_first(&sweeper->retired)) != NULL;) {
        struct retired_tree *retired = CONTAINER_OF(link, struct retired_tree, link);
        tree_collect(retired->tree, UINT64_MAX);
        destroy_tree(&retired->task);
    }
}

bool sweeper_is_due(const struct sweeper *sweeper)
{
    return sweeper->due;
}

struct sweeper *sweeper_create(struct replica_env *env, struct worker *worker)
{
    struct sweeper *sweeper = must_alloc(sizeof *sweeper);
    *sweeper = (struct sweeper){.env = env, .worker = worker};
    list_init(&sweeper->retired);
    sweeper->timer.fire = on_timer;
    return sweeper;
}

void sweeper_destroy(struct sweeper *sweeper)
{
    destroy_retired(sweeper);
    free(sweeper);
}
