#include "storage/snapshot_pipeline.h"

void pipeline_init(struct snapshot_pipeline *p)
{
    *p = (struct snapshot_pipeline){0};
    sem_init(&p->filled, 0, 0);
    /* The reader always holds one. */
    sem_init(&p->emptied, 0, PIPELINE_BATCHES - 1);
}

void pipeline_free(struct snapshot_pipeline *p)
{
    for (size_t i = 0; i < PIPELINE_BATCHES; i++) {
        buffer_free(&p->batches[i].bytes);
        buffer_free(&p->batches[i].nodes);
    }
    sem_destroy(&p->filled);
    sem_destroy(&p->emptied);
}

/* Only a signal fails it. */
static void await(sem_t *count)
{
    while (sem_wait(count) != 0)
        continue;
}

struct buffer *pipeline_nodes(struct snapshot_pipeline *p)
{
    return &p->batches[p->passed % PIPELINE_BATCHES].nodes;
}

void pipeline_pass(struct snapshot_pipeline *p, struct buffer *bytes, struct slice *left,
                   int64_t end_offset)
{
    struct pipeline_batch *batch = &p->batches[p->passed % PIPELINE_BATCHES];
    if (batch->nodes.size == 0)
        return;
    struct buffer spare = batch->bytes;
    spare.size = 0;
    buffer_append(&spare, *left);
    batch->bytes = *bytes;
    batch->end_offset = end_offset;
    *bytes = spare;
    *left = buffer_slice(bytes);

    p->passed++;
    sem_post(&p->filled);
    await(&p->emptied);
    pipeline_nodes(p)->size = 0;
}

void pipeline_end(struct snapshot_pipeline *p)
{
    ASSERT(pipeline_nodes(p)->size == 0);
    sem_post(&p->filled);
}

bool pipeline_build(struct snapshot_pipeline *p, struct image_loader *loader, int64_t *offset,
                    struct error *error)
{
    bool fits = true;
    for (size_t taken = 0;; taken++) {
        await(&p->filled);
        const struct pipeline_batch *batch = &p->batches[taken % PIPELINE_BATCHES];
        if (batch->nodes.size == 0)
            return fits;
        if (fits) {
            fits = image_loader_build(loader, &batch->nodes, error);
            *offset = batch->end_offset;
        }
        sem_post(&p->emptied);
    }
}
