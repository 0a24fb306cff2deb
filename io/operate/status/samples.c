#include "io/operate/status/samples.h"

#include "io/operate/status/listings.h"

static void copy_sample(void *context, const struct path_sample *sample, double per_s)
{
    struct sample_list *list = context;
    struct weighed_sample *copy = &list->items[list->count++];
    *copy = (struct weighed_sample){*sample, per_s};
    copy->sample.path = (struct buffer){0};
    buffer_append(&copy->sample.path, buffer_slice(&sample->path));
}

static int compare_sampled_paths(const struct weighed_sample *a, const struct weighed_sample *b)
{
    uint64_t left = a->sample.cut_hash, right = b->sample.cut_hash;
    return compare_paths(sample_path(a), sample_path(b)) ?: (left > right) - (left < right);
}

static int compare_samples(const void *left, const void *right)
{
    const struct weighed_sample *a = left, *b = right;
    return compare_sampled_paths(a, b)
               ?: (a->sample.session > b->sample.session) - (a->sample.session < b->sample.session);
}

struct sample_list list_samples(const struct server_parts *server)
{
    size_t most = (size_t)reactor_group_size(server->reactor_group) * MOST_SAMPLES;
    struct sample_list list = {must_alloc(most * sizeof *list.items), 0};
    reactor_group_each_sample(server->reactor_group, SAMPLE_WINDOW_MS, copy_sample, &list);
    qsort(list.items, list.count, sizeof *list.items, compare_samples);
    return list;
}

size_t sample_list_path_end(const struct sample_list *list, size_t first)
{
    size_t end = first + 1;
    while (end < list->count && compare_sampled_paths(&list->items[first], &list->items[end]) == 0)
        end++;
    return end;
}

void sample_list_free(struct sample_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        buffer_free(&list->items[i].sample.path);
    free(list->items);
}
