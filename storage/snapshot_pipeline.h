/* snapshot_pipeline.h: carries a snapshot's nodes from the thread that reads and checks them to the
 * one that builds the tree. Private to storage/.
 *
 * Thread: the reader passes and ends, and the builder builds. */
#pragma once

#include "core/tree/image.h"

#include <semaphore.h>

enum {
    PIPELINE_BATCHES = 8
};

struct pipeline_batch {
    CACHE_ALIGNED struct buffer bytes;
    struct buffer nodes; /* they point into `bytes`; none at the end */
    int64_t end_offset;
};

struct snapshot_pipeline {
    struct pipeline_batch batches[PIPELINE_BATCHES];
    sem_t filled;
    sem_t emptied;
    size_t passed;
};

void pipeline_init(struct snapshot_pipeline *p);
void pipeline_free(struct snapshot_pipeline *p);

/* Where image_loader_parse is to put the next nodes. */
struct buffer *pipeline_nodes(struct snapshot_pipeline *p);
/* Passes those on, if there are any, with the `bytes` that they point into. `*left` is the unread
 * end of `bytes`, and all that `bytes` holds afterwards. */
void pipeline_pass(struct snapshot_pipeline *p, struct buffer *bytes, struct slice *left,
                   int64_t end_offset);
void pipeline_end(struct snapshot_pipeline *p);

/* Returns once the reader has ended. False if a node does not fit the tree, at or before
 * `*offset`. */
bool pipeline_build(struct snapshot_pipeline *p, struct image_loader *loader, int64_t *offset,
                    struct error *error);
