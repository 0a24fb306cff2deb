#include "core/tree/node_list.h"

#include "core/tree/reclaim.h"

void node_list_add(struct node **first, struct node *node, enum node_list list)
{
    struct node_links *links = node_links_in(node, list);
    *links = (struct node_links){.next = *first, .previous = first};
    if (*first != NULL)
        node_links_in(*first, list)->previous = &links->next;
    STORE_RELEASE(*first, node);
}

static struct dead_run *run_ending_at(const struct tree *tree, struct node **end)
{
    struct table_link *link = table_find(&tree->dead_runs, hash_number((uintptr_t)end));
    return link != NULL ? CONTAINER_OF(link, struct dead_run, by_end) : NULL;
}

static struct node *marker_of_run(struct dead_run *run)
{
    return (struct node *)(run + 1);
}

static void set_end(struct tree *tree, struct dead_run *run, struct node **end)
{
    if (run->end != NULL)
        table_remove(&tree->dead_runs, &run->by_end);
    run->end = end;
    table_insert(&tree->dead_runs, &run->by_end, hash_number((uintptr_t)end));
    STORE_RELEASE(run->after, *end);
}

static void unlink_from(struct tree *tree, struct node *node, enum node_list list)
{
    struct node_links *links = node_links_in(node, list);
    if (links->next != NULL)
        node_links_in(links->next, list)->previous = links->previous;
    STORE_RELEASE(*links->previous, links->next);
    struct dead_run *before = run_ending_at(tree, links->previous);
    if (before != NULL)
        STORE_RELEASE(before->after, links->next);
}

static void remove_run(struct tree *tree, struct dead_run *run, enum node_list list)
{
    table_remove(&tree->dead_runs, &run->by_end);
    unlink_from(tree, marker_of_run(run), list);
    reclaim_memory(tree, run);
}

/* Until set_end, the run is empty. */
static struct dead_run *start_run(struct node *first, enum node_list list)
{
    static const struct lifetime never_lived = {0};
    struct dead_run *run =
        must_zalloc(sizeof *run + ownership_offset(0) + sizeof(struct ownership));
    run->after = first;
    struct node *marker = marker_of_run(run);
    marker->life = (uintptr_t)&never_lived;
    marker->has_owner = true;
    node_list_add(node_links_in(first, list)->previous, marker, list);
    return run;
}

void node_list_hide(struct tree *tree, struct node *node, enum node_list list)
{
    struct node_links *links = node_links_in(node, list);
    struct dead_run *run = run_ending_at(tree, links->previous);
    if (run == NULL)
        run = start_run(node, list);
    uint64_t died = GREATER(run->died, node_death(node));
    struct node **end = &links->next;
    if (links->next != NULL && node_is_marker(links->next)) {
        struct dead_run *next = run_of_marker(links->next);
        died = GREATER(died, next->died);
        end = next->end;
        remove_run(tree, next, list);
    }
    STORE_RELEASE(run->died, died);
    set_end(tree, run, end);
}

void node_list_remove(struct tree *tree, struct node *node, enum node_list list)
{
    struct node_links *links = node_links_in(node, list);
    unlink_from(tree, node, list);
    struct dead_run *run = run_ending_at(tree, &links->next);
    if (run == NULL)
        return;
    if (links->previous == &node_links_in(marker_of_run(run), list)->next)
        remove_run(tree, run, list);
    else
        set_end(tree, run, links->previous);
}

static void free_run(struct table_link *link)
{
    free(CONTAINER_OF(link, struct dead_run, by_end));
}

void node_list_free_runs(struct tree *tree)
{
    table_drain(&tree->dead_runs, free_run);
}
