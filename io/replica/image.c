/* image.c: builds the tree that a leader sends, on a worker, as its pieces arrive. */
#include "io/replica/state.h"

#include "core/tree/image.h"

struct piece {
    struct task task;
    struct replica *replica;
    size_t size;
    uint8_t bytes[];
};

struct image_result {
    struct errand errand;
    struct tree *tree;
};

static void load_piece(struct task *task)
{
    struct piece *piece = CONTAINER_OF(task, struct piece, task);
    struct incoming_image *image = &piece->replica->image;
    if (image->loader == NULL)
        image->loader = image_loader_open(piece->replica->options.settings->tree);
    if (!image->over) {
        buffer_append(&image->rest, slice_of(piece->bytes, piece->size));
        struct slice rest = buffer_slice(&image->rest);
        struct error error;
        enum image_status status = image_loader_feed(image->loader, &rest, &error);
        if (status == IMAGE_DAMAGED)
            log_error("the leader's snapshot is damaged: %s", error.text);
        image->over = status != IMAGE_INCOMPLETE;
        buffer_consume(&image->rest, image->rest.size - rest.size);
    }
    free(piece);
}

void incoming_image_piece(void *context, struct slice bytes)
{
    struct replica *r = context;
    struct piece *piece = must_alloc(sizeof *piece + bytes.size);
    *piece = (struct piece){.task.run = load_piece, .replica = r, .size = bytes.size};
    slice_copy(piece->bytes, bytes);
    worker_submit(r->images, &piece->task);
}

static struct tree *close_image(struct incoming_image *image)
{
    struct tree *tree = image->loader != NULL ? image_loader_close(image->loader) : NULL;
    buffer_free(&image->rest);
    *image = (struct incoming_image){0};
    return tree;
}

static void finish_loading(struct errand *errand)
{
    CONTAINER_OF(errand, struct image_result, errand)->tree = close_image(&errand->replica->image);
}

static void on_loaded(struct errand *errand)
{
    struct image_result *result = CONTAINER_OF(errand, struct image_result, errand);
    consensus_job_done(host_consensus(errand->replica), result->tree);
    free(result);
}

void incoming_image_end(void *context)
{
    struct replica *r = context;
    struct image_result *result = must_zalloc(sizeof *result);
    errand_send(r, r->images, &result->errand, finish_loading, on_loaded);
}

void incoming_image_drop(struct replica *r)
{
    tree_destroy(close_image(&r->image));
}
