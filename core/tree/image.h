/* image.h: a whole tree as bytes: sessions, ACLs, nodes and the closing "/". A snapshot file and
 * a SNAP stream each wrap one. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/tree/tree.h"

/* Thread: any one. Memory: borrows the pin; close the writer before unpinning. */
struct image_writer;

struct image_writer *image_writer_open(struct tree_pin *pin);
/* Appends about `bytes`, more if a node is large. Returns false once the image is complete. */
bool image_writer_next(struct image_writer *writer, struct buffer *out, size_t bytes);
void image_writer_close(struct image_writer *writer);

/* Thread: any one. Builds a tree that nobody else sees. */
struct image_loader;

enum image_status {
    IMAGE_INCOMPLETE,
    IMAGE_COMPLETE,
    IMAGE_DAMAGED
};

struct node_content;

/* Takes a node, whose path is as it is stored. Returns false to stop, which counts as damage. */
typedef bool image_visitor(void *context, struct slice path, const struct node_content *content);

struct image_loader *image_loader_open(struct tree_options options);
/* Passes each node on and builds no tree, so only the image's ACLs take memory. */
struct image_loader *image_loader_open_visiting(image_visitor *visit, void *context);
/* Takes whole items off the front of `*bytes`. On IMAGE_INCOMPLETE offer what is left again, with
 * more behind it; on IMAGE_COMPLETE what is left follows the image. */
enum image_status image_loader_feed(struct image_loader *loader, struct slice *bytes,
                                    struct error *error);
/* The two halves of image_loader_feed, which two threads may run at once. The first appends the
 * nodes that it has read and checksummed to `nodes`, and they point into `bytes`. The second takes
 * each such buffer in turn, and returns false for damage. */
enum image_status image_loader_parse(struct image_loader *loader, struct slice *bytes,
                                     struct buffer *nodes, struct error *error);
bool image_loader_build(struct image_loader *loader, const struct buffer *nodes,
                        struct error *error);
/* Frees the loader. Returns the tree, at zxid 0, if the image was complete, and otherwise NULL. */
struct tree *image_loader_close(struct image_loader *loader);
