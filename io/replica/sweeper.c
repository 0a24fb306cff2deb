/* sweeper.c: frees old versions of nodes between turns, and replaced trees on another thread. */
#include "io/replica/state.h"

#include "core/gateway/gateway.h"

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

static void sweep_later(struct replica *r)
{
    if (!timer_is_armed(&r->sweeper.timer))
        loop_set_timer(r->loop, &r->sweeper.timer, loop_now_ms(r->loop) + SWEEP_DELAY_MS);
}

void sweeper_retire(void *context, struct tree *tree)
{
    struct replica *r = context;
    struct retired_tree *retired = must_zalloc(sizeof *retired);
    retired->task.run = destroy_tree;
    retired->tree = tree;
    retired->reports_made = r->gateway != NULL ? gateway_reports_made(r->gateway) : 0;
    list_append(&r->sweeper.retired, &retired->link);
    r->sweeper.due = true;
}

static void sweep_retired(struct replica *r)
{
    LIST_EACH (link, &r->sweeper.retired) {
        struct retired_tree *retired = CONTAINER_OF(link, struct retired_tree, link);
        if (gateway_reports_seen(r->gateway) < retired->reports_made)
            break;
        tree_collect(retired->tree, UINT64_MAX);
        if (tree_is_pinned(retired->tree))
            continue;
        list_remove(link);
        worker_submit(r->janitor, &retired->task);
    }
}

void sweeper_turn(struct replica *r)
{
    struct sweeper *sweeper = &r->sweeper;
    struct tree *tree = consensus_tree(r->consensus);
    uint64_t new_txns = tree_view(tree) - LESSER(sweeper->swept_view, tree_view(tree));
    if (!sweeper->due && new_txns < SWEEP_EVERY_TXNS) {
        if (new_txns > 0 || tree_is_pinned(tree))
            sweep_later(r);
        return;
    }
    sweeper->swept_view = tree_view(tree);
    /* A write that is queued should not wait for this. */
    loop_submit(r->loop);

    /* In step with the writes, or a busy server would make garbage faster than it frees it. */
    uint64_t oldest_view = gateway_oldest_view(r->gateway);
    int64_t extra_slices =
        (tree_totals(tree).retained_versions - sweeper->left_versions) / VERSIONS_PER_EXTRA_SLICE;
    enum collect_result result;
    while ((result = tree_collect(tree, oldest_view)) == COLLECT_MORE && extra_slices > 0)
        extra_slices--;
    sweeper->due = result == COLLECT_MORE;
    sweeper->left_versions = tree_totals(tree).retained_versions;

    sweep_retired(r);
    if (result == COLLECT_WAITING || tree_is_pinned(tree) || !list_is_empty(&sweeper->retired))
        sweep_later(r);
}

static void on_timer(struct timer *timer)
{
    CONTAINER_OF(timer, struct sweeper, timer)->due = true;
}

void sweeper_start(struct replica *r)
{
    list_init(&r->sweeper.retired);
    r->sweeper.timer.fire = on_timer;
}

void sweeper_finish(struct replica *r)
{
    for (struct list *link; (link = list_take_first(&r->sweeper.retired)) != NULL;) {
        struct retired_tree *retired = CONTAINER_OF(link, struct retired_tree, link);
        tree_collect(retired->tree, UINT64_MAX);
        destroy_tree(&retired->task);
    }
}
