/* samples.h: a private copy of the requests that the reactors have sampled lately.
 *
 * Thread: any that has no loop of its own; it waits for the reactors.
 * Memory: release a list with sample_list_free. */
#pragma once

#include "io/operate/status/stats.h"

enum {
    SAMPLE_WINDOW_MS = 5000 /* or less, under a load that overwrites samples sooner */
};

struct weighed_sample {
    struct path_sample sample;
    double per_s; /* the requests that it stands for */
};

/* By path, and then by session. */
struct sample_list {
    struct weighed_sample *items;
    size_t count;
};

struct sample_list list_samples(const struct server_parts *server);
/* The index after the last sample that has the same path as the one at `first`. */
size_t sample_list_path_end(const struct sample_list *list, size_t first);
void sample_list_free(struct sample_list *list);

static inline struct slice sample_path(const struct weighed_sample *weighed)
{
    return buffer_slice(&weighed->sample.path);
}

/* Only the start of its path was kept. */
static inline bool sample_is_cut(const struct weighed_sample *weighed)
{
    return weighed->sample.cut_hash != 0;
}
