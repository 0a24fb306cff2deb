#include "io/server/replica/image.h"

#include "core/tree/image.h"
#include "io/server/replica/worker_job.h"

struct incoming_image {
    struct replica_env *env;
    struct worker *worker;

    /* Only the worker touches the rest. */
    struct image_loader *loader;
    struct buffer rest; /* the start of an item */
    bool over;
};

struct piece {
    struct task task;
    struct incoming_image *image;
    size_t size;
    uint8_t bytes[];
};

struct image_result {
    struct worker_job worker_job;
    struct incoming_image *image;
    struct tree *tree;
};

static void load_piece(struct task *task)
{
    struct piece *piece = CONTAINER_OF(task, struct piece, task);
    struct incoming_image *image = piece->image;
    if (image->loader == NULL)
        image->loader = image_loader_open(image->env->settings->tree);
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

void incoming_image_piece(struct incoming_image *image, struct slice bytes)
{
    struct piece *piece = must_alloc(sizeof *piece + bytes.size);
    *piece = (struct piece){.task.run = load_piece, .image = image, .size = bytes.size};
    slice_copy(piece->bytes, bytes);
    worker_submit(image->worker, &piece->task);
}

static struct tree *close_image(struct incoming_image *image)
{
    struct tree *tree = image->loader != NULL ? image_loader_close(image->loader) : NULL;
    buffer_free(&image->rest);
    image->rest = (struct buffer){0};
    image->loader = NULL;
    image->over = false;
    return tree;
}

static void finish_loading(struct worker_job *worker_job)
{
    struct image_result *result = CONTAINER_OF(worker_job, struct image_result, worker_job);
    result->tree = close_image(result->image);
}

static void on_loaded(struct worker_job *worker_job)
{
    struct image_result *result = CONTAINER_OF(worker_job, struct image_result, worker_job);
    consensus_job_done(env_consensus(worker_job->env), result->tree);
    free(result);
}

void incoming_image_end(struct incoming_image *image)
{
    struct image_result *result = must_zalloc(sizeof *result);
    result->image = image;
    worker_job_submit(image->env, image->worker, &result->worker_job, finish_loading, on_loaded);
}

struct incoming_image *incoming_image_create(struct replica_env *env, struct worker *worker)
{
    struct incoming_image *image = must_alloc(sizeof *image);
    *image = (struct incoming_image){.env = env, .worker = worker};
    return image;
}

void incoming_image_destroy(struct incoming_image *image)
{
    tree_destroy(close_image(image));
    free(image);
}
