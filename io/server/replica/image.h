/* image.h: builds the tree that a leader sends, on a worker, as its pieces arrive.
 *
 * Thread: the consensus thread, unless a function says otherwise. */
#pragma once

#include "io/server/replica/env.h"

struct incoming_image;

struct incoming_image *incoming_image_create(struct replica_env *env, struct worker *worker);
/* Once the worker has ended. */
void incoming_image_destroy(struct incoming_image *image);

void incoming_image_piece(struct incoming_image *image, struct slice bytes);
void incoming_image_end(struct incoming_image *image);
